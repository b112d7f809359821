// Package identity names one execution of one sandbox. An address only
// locates a receiver; comparing routes decides whether it may answer.
package identity

import (
	"errors"
	"fmt"
)

// The two verdicts against a request that reached the wrong receiver.
var (
	// ErrRefreshRoute means the right sandbox in another incarnation. It alone may start a route repair.
	ErrRefreshRoute = errors.New("the route is stale")
	// ErrDeny is final, and says nothing about the receiver's sandbox.
	ErrDeny = errors.New("the grant was denied")
)

// The substrates that a guest can run under.
const (
	GVisor      = "gvisor"
	Firecracker = "firecracker"
)

// Gate stands in the place of a substrate for the member of a fleet that guards an arm, and runs no guest.
const Gate = "gate"

// CheckSubstrate refuses any other name.
func CheckSubstrate(name string) error {
	if name != GVisor && name != Firecracker {
		return fmt.Errorf("%.40q is neither %s nor %s", name, GVisor, Firecracker)
	}
	return nil
}

// Route is the whole identity of an execution.
type Route struct {
	Sandbox    string `json:"sandbox"`
	Generation int64  `json:"generation"`
	Worker     string `json:"worker"`
	Substrate  string `json:"substrate"`
	Attempt    int64  `json:"attempt"`
	// Pod is the UID of the worker's pod, on Kubernetes.
	Pod string `json:"pod,omitempty"`
}

// Complete reports whether every field that all routes have is set.
func (r Route) Complete() bool {
	return r.Sandbox != "" && r.Generation > 0 && r.Worker != "" && r.Substrate != "" && r.Attempt > 0
}

// Admit compares a granted route with the receiver's own, and returns nil or a verdict.
func (r Route) Admit(granted Route) error {
	switch {
	case !r.Complete() || granted.Sandbox != r.Sandbox:
		return ErrDeny
	case granted != r:
		return ErrRefreshRoute
	}
	return nil
}

// Epoch is the route without its attempt. Streams are bound to it.
func (r Route) Epoch() Route {
	r.Attempt = 0
	return r
}

// Continues reports whether r is the same execution as earlier, at that attempt or a later one.
func (r Route) Continues(earlier Route) bool {
	return r.Epoch() == earlier.Epoch() && r.Attempt >= earlier.Attempt
}

func (r Route) String() string {
	text := fmt.Sprintf("%s/%d.%d@%s/%s", r.Sandbox, r.Generation, r.Attempt, r.Worker, r.Substrate)
	if r.Pod != "" {
		text += "/" + r.Pod
	}
	return text
}
