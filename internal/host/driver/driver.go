// Package driver is the boundary between a host and the drivers that perform a step's actions in an annex:
// a second guest, which shares nothing with the sandbox but its template and its gateway.
package driver

import (
	"context"
	"net/http"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

// Driver checks and performs the actions of the step that holds it. Hold and Release are never called at once.
type Driver interface {
	// Handler gets only the holder's requests. Their contexts end, and their connections close, before Release.
	http.Handler
	// Hold gives the driver to a step or, for its holder, replaces the authority. It does not wait for the annex.
	Hold(step string, authority capability.Authority)
	// Release returns when the holder has left nothing that another could use. After an error the sandbox is ended.
	Release(ctx context.Context) error
}

// A Watcher is a Driver whose programs outlive its steps, and send traffic that it does not see.
type Watcher interface {
	// IsOnline is false while what runs in the annex may still be an earlier holder's. The gateway then resets its connections.
	IsOnline(step string) bool
	// Witness is told what the gateway has denied the holder, before that is recorded. It returns when ctx ends.
	Witness(ctx context.Context, denied ledger.Action) ledger.Evidence
}

// A Sorter is a Driver whose annex also runs programs that its holder was not granted.
type Sorter interface {
	// ActsFor reports whether what runs in a scope of the annex may use the step's network capabilities.
	ActsFor(step, scope string) bool
}

// New makes a driver. It does not wait for the annex.
type New func(Surroundings) Driver

// Surroundings are all that a driver can reach. Both guests are hostile.
type Surroundings struct {
	// Annex has been configured, and has no scope.
	Annex Guest
	// Sandbox is the agent's guest, whose scopes are its steps.
	Sandbox Guest
	// Record journals a use or a denial. After an error the action must not happen.
	Record func(ledger.Observation) error
	// RootCertificate is what the gateway's certificates lead to, in PEM.
	RootCertificate []byte
}

type commandKey struct{}

// Command returns the ID of the command that made a request, or "" for a caller with a key.
func Command(ctx context.Context) string {
	command, _ := ctx.Value(commandKey{}).(string)
	return command
}
