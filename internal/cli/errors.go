package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/cli/relay"
)

// Commands that pass on another's exit status fail with one that programs seldom use.
const (
	failed       = 1
	relayFailed  = 125
	relaysStatus = "relays-status"
)

// exitStatus ends the program with nothing more to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// hinted is an error with its remedy.
type hinted struct {
	error
	hint string
}

func (h hinted) Unwrap() error { return h.error }

func withHint(err error, format string, args ...any) error {
	return hinted{err, fmt.Sprintf(format, args...)}
}

func usageError(command *cobra.Command, err error) error {
	return withHint(err, "see %s --help", command.CommandPath())
}

// conclude reports how a command ended.
func (a *app) conclude(command *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if interruption, ok := errors.AsType[relay.Interrupted](err); ok {
		return interruption.ExitCode()
	}
	a.report(err)
	if problem, ok := errors.AsType[*client.Error](err); ok && a.asJSON {
		a.out.JSON(client.StreamFailure{Error: problem})
	}
	if command.Annotations[relaysStatus] != "" {
		return relayFailed
	}
	return failed
}

func (a *app) report(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, one := range joined.Unwrap() {
			a.report(one)
		}
		return
	}
	err = explainConnection(err)
	lines := []string{err.Error()}
	problem, isProblem := errors.AsType[*client.Error](err)
	switch {
	case !isProblem:
	case problem.Code == "unavailable": // it may quote a host's log
		lines = strings.Split(lines[0], "\n")
	case problem.Code == "unauthenticated":
		lines = append(lines, "check that WRIT_KEY is a key of the server at "+serverURL())
	case problem.Code == "file_denied":
		for _, needed := range problem.Needs {
			lines = append(lines, "it needs a step with "+fromAPI(needed).AllowFlag())
		}
	}
	if remedy, ok := errors.AsType[hinted](err); ok {
		lines = append(lines, remedy.hint)
	}
	a.notes.Linef("writ: %s", lines[0])
	for _, line := range lines[1:] {
		a.notes.Linef("      %s", line)
	}
}

func explainConnection(err error) error {
	call, ok := errors.AsType[*url.Error](err)
	if !ok {
		return err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return withHint(fmt.Errorf("cannot trust %s: %w", serverURL(), call.Err), "set WRIT_CA_FILE to the file that writ serve names")
	}
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Op == "dial" {
		return withHint(fmt.Errorf("no server answers at %s: %w", serverURL(), network.Err), "start one with writ serve, or set WRIT_URL")
	}
	return err
}
