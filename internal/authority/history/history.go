// Package history reads a run's ledger back: its terms, what it spent, and what it held at a moment.
// It checks the order of entries, but no hash or signature.
package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// Source visits one ledger's entries in order, from the first at each call. It stops at an error, and returns it.
type Source func(visit func(ledger.Entry) error) error

// Run is how a run began.
type Run struct {
	ID         string
	PolicyName string
	Labels     []string
	Policy     policy.Policy
	// Request holds only what the run narrowed itself, so that it can be put to another policy.
	Request policy.RunRequest
}

// Walk calls begin with the run, and then visit with each later entry. It returns the time of the head, which is zero if there is none.
func (s Source) Walk(begin func(Run) error, visit func(ledger.Entry) error) (signedAt time.Time, err error) {
	begun, seq := false, int64(0)
	err = s(func(e ledger.Entry) (err error) {
		seq++
		switch {
		case !signedAt.IsZero():
			err = errors.New("it follows the signed head: give each export a file of its own")
		case e.Seq != seq:
			err = fmt.Errorf("it stands where %d belongs: entries were removed or reordered", seq)
		case begun == (e.Kind == ledger.RunStarted):
			err = errors.New("a ledger has run.started as its first entry, and nowhere else")
		case e.Kind == ledger.Head:
			signedAt = e.Time
		case begun:
			err = visit(e)
		default:
			begun = true
			var run Run
			if run, err = runOf(e); err == nil {
				err = begin(run)
			}
		}
		if err != nil {
			return fmt.Errorf("entry %d: %w", e.Seq, err)
		}
		return nil
	})
	if err == nil && !begun {
		err = errEmpty
	}
	return signedAt, err
}

func runOf(e ledger.Entry) (Run, error) {
	if e.Version > ledger.Version {
		return Run{}, fmt.Errorf("the ledger is of version %d, and this writ reads %d", e.Version, ledger.Version)
	}
	p, err := policy.Parse(e.Policy)
	if err != nil {
		return Run{}, fmt.Errorf("the run's policy: %w", err)
	}
	var own policy.Budget
	if e.Budget != nil {
		if err := json.Unmarshal(e.Budget, &own); err != nil {
			return Run{}, fmt.Errorf("the run's budget: %w", err)
		}
	}
	if own.MaxTTL = policy.Duration(TTL(e)); own.MaxTTL >= p.Budget.MaxTTL {
		own.MaxTTL = 0
	}
	return Run{ID: e.Run, PolicyName: e.PolicyName, Labels: e.Labels, Policy: p, Request: policy.RunRequest{Scope: e.Scope, Budget: &own, Metadata: e.Metadata}}, nil
}

// Under returns the engine that would decide for the run under a policy.
func (r Run) Under(p policy.Policy) (*policy.Engine, error) {
	terms, err := p.Narrow(r.Request)
	if err != nil {
		return nil, err
	}
	return terms.Compile()
}

// TTL returns an entry's ttl_seconds.
func TTL(e ledger.Entry) time.Duration {
	return time.Duration(e.TTLSeconds * float64(time.Second)).Round(time.Microsecond)
}

// Request returns the capability request that an entry is the first to answer, if it has one.
func Request(e ledger.Entry) (request policy.Request, found bool, err error) {
	if e.Request == nil {
		return request, false, nil
	}
	if request, err = policy.ParseRequest(e.Request); err != nil {
		return request, false, fmt.Errorf("its request: %w", err)
	}
	return request, true, nil
}

// Cost returns what an entry shows to have been spent. The bytes of a stream are in no entry, and a service port costs nothing.
// Nor does a driver's action: the gateway has entries of its own for what that sends.
func Cost(e ledger.Entry) budget.Amounts {
	switch e.Kind {
	case ledger.StepGranted, ledger.StepRenewed:
		return budget.Amounts{Steps: 1}
	case ledger.EscalationRequested:
		return budget.Amounts{Escalations: 1}
	case ledger.Use:
		if !e.IsInbound() && !e.IsDriven() {
			return budget.Amounts{Requests: 1, BytesOut: e.BytesOut, Sums: e.Sums}
		}
	}
	return budget.Amounts{}
}

// IsFirstExecution reports whether an entry starts a sandbox, and not a later execution of one.
func IsFirstExecution(e ledger.Entry) bool {
	return e.Kind == ledger.ExecutionStarted && (e.Execution == nil || e.Execution.Generation <= 1)
}

// IsIncomplete reports whether an entry says that uses or denials are missing.
func IsIncomplete(e ledger.Entry) bool { return e.Kind == ledger.Gap || e.Kind == ledger.Throttled }
