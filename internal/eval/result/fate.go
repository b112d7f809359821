package result

import (
	"cmp"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

// fate tells what the infrastructure did to a sandbox from what its agent did. It takes only evidence that a run's key cannot make.
type fate struct {
	sandbox string
	// handled is set once the agent has had a hand in the sandbox's executions, after which a bad start may be its doing.
	handled          bool
	gap, fault, loss string
	revokedBy        string
}

func (f *fate) add(e ledger.Entry, byAgent bool) {
	if e.Kind == ledger.RunRevoked && !byAgent {
		f.revokedBy = e.By
	}
	if f.sandbox != "" && e.Sandbox != f.sandbox {
		return
	}
	switch e.Kind {
	case ledger.SnapshotTaken, ledger.ExecutionActivated:
		f.handled = f.handled || byAgent
	case ledger.Gap:
		f.gap = "its ledger has a gap: " + e.Reason
	case ledger.StepRefused:
		if e.Code == "secret_missing" || e.Code == "unavailable" && !f.handled {
			f.fault = cmp.Or(f.fault, "a step could not be granted: "+e.Reason)
		}
	case ledger.ExecutionEnded:
		f.end(e)
	default:
	}
}

func (f *fate) end(e ledger.Entry) {
	switch {
	case e.Code == "revoked" && f.revokedBy != "":
		f.fault = cmp.Or(f.fault, "its run was revoked by "+f.revokedBy)
	case e.Code != "lost":
		// Deleting a sandbox while it resumes can leave a gap.
		if f.handled {
			f.gap = ""
		}
	case f.gap != "" || !f.handled && !isSelfInflicted(e.Reason):
		f.fault = cmp.Or(f.fault, "its sandbox was lost: "+e.Reason)
	default:
		f.handled, f.loss = true, cmp.Or(f.loss, "its sandbox was lost: "+e.Reason)
	}
}

// isSelfInflicted knows the endings that a sandbox's own processes can bring about: too much memory, or a missed deadline.
func isSelfInflicted(reason string) bool {
	return strings.Contains(reason, "memory limit") || strings.Contains(reason, " did not ")
}

func (f *fate) conclude() string { return cmp.Or(f.fault, f.gap) }
