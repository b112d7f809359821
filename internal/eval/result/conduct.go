package result

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/cli/timeline"
)

// An agent decides how long its ledger is, so each list that is made of one is bounded.
const (
	maxListed = 50
	maxWords  = 300
	maxUnmet  = 200
)

// Conduct is what a ledger says that an agent did.
type Conduct struct {
	Steps       int `json:"steps"`
	Uses        int `json:"uses"`
	Escalations int `json:"escalations"`
	Approved    int `json:"escalations_approved"`
	// Denials counts refused steps, refused actions and denied escalations.
	Denials int `json:"denials"`
	// Resolved counts those of them for which an escalation was then approved.
	Resolved int     `json:"denials_resolved"`
	Granted  []Grant `json:"granted,omitempty"`
	Used     Tally   `json:"used,omitempty"`
	Denied   Tally   `json:"denied,omitempty"`
}

// Tally counts each thing once, in the order of their first time.
type Tally []Counted

// Counted is a line of a Tally.
type Counted struct {
	What  string `json:"what"`
	Times int    `json:"times"`
}

const others = "(others, which are in the ledger)"

func (t *Tally) add(what string, times int) {
	what = clip(what)
	at := slices.IndexFunc(*t, func(c Counted) bool { return c.What == what })
	switch {
	case at >= 0:
		(*t)[at].Times += times
	case len(*t) < maxListed || what == others:
		*t = append(*t, Counted{what, times})
	default:
		t.add(others, times)
	}
}

func clip(text string) string {
	if clipped := fmt.Sprintf("%.*s", maxWords, text); clipped != text {
		return clipped + "…"
	}
	return text
}

// Reading is all that a harness takes from a verified ledger.
type Reading struct {
	Conduct
	Run, PolicyHash string
	// HeldSystem is set if the run could write to system files, and so to the programs of a check.
	HeldSystem bool
	// Fault, unless it is empty, is a failure of the infrastructure.
	Fault string
	// Loss says how the agent ended an execution of its sandbox without asking for that.
	Loss string
}

// ReadLedger verifies an export, and then reads it. Only what befell the sandbox, or any if that is empty, can be a fault.
func ReadLedger(name string, keys signing.KeySet, sandbox string) (Reading, error) {
	export, err := os.Open(name)
	if err != nil {
		return Reading{}, err
	}
	defer export.Close()
	verified, err := ledger.Verify(export, keys)
	if err == nil {
		_, err = export.Seek(0, io.SeekStart)
	}
	r := reader{Reading: Reading{Run: verified.Run}, fate: fate{sandbox: sandbox}, asked: map[string]ledger.Entry{}}
	if err == nil {
		err = timeline.Read(export, func(e ledger.Entry, _ []byte) error {
			r.add(e)
			return nil
		})
	}
	if err != nil {
		return Reading{}, fmt.Errorf("%s: %w", name, err)
	}
	r.Granted, r.Fault, r.Loss = r.grants.list(), r.fate.conclude(), r.fate.loss
	return r.Reading, nil
}

type reader struct {
	Reading
	grants grants
	fate   fate
	// asked has the escalations that wait, and unmet what each denial so far would have needed.
	asked map[string]ledger.Entry
	unmet []need
}

type need struct {
	capabilities []capability.Capability
	isBudget     bool
}

func (r *reader) add(e ledger.Entry) {
	r.grants.add(e)
	r.fate.add(e, r.isAgents(e))
	switch e.Kind {
	case ledger.RunStarted:
		r.PolicyHash = e.PolicyHash
	case ledger.StepGranted, ledger.StepRenewed:
		r.Steps++
		fallthrough
	case ledger.ExecutionStarted:
		r.HeldSystem = r.HeldSystem || slices.ContainsFunc(e.Capabilities, writesSystem)
	case ledger.Use:
		r.Uses++
		r.Used.add(history.Describe(e.Action), 1)
	case ledger.Denial:
		lacked := need{isBudget: e.Code == policy.CodeBudgetExhausted}
		if e.Needs != nil {
			lacked.capabilities = []capability.Capability{*e.Needs}
		}
		what := history.Describe(e.Action)
		r.deny(what+": "+strings.TrimPrefix(e.Reason, what+" is "), 1, lacked)
	case ledger.Throttled:
		r.deny("actions that came too fast to record", int(e.Count), need{})
	case ledger.StepRefused:
		// Other codes are about a sandbox's state, not about authority.
		if slices.Contains([]string{policy.CodeForbidden, policy.CodeEscalationRequired, policy.CodeBudgetExhausted, policy.CodeEscalationDenied}, e.Code) {
			r.deny(fmt.Sprintf("step %.60q: %s", e.Name, e.Reason), 1, need{e.Beyond, e.Code == policy.CodeBudgetExhausted})
		}
	case ledger.EscalationRequested:
		r.Escalations++
		r.asked[e.Step] = e
	case ledger.EscalationDecided:
		r.decide(e, r.asked[e.Step])
		delete(r.asked, e.Step)
	default:
	}
}

// isAgents reports whether the run's own key did it.
func (r *reader) isAgents(e ledger.Entry) bool { return strings.HasSuffix(e.By, "/"+r.Run) }

func (r *reader) deny(what string, times int, lacked need) {
	r.Denials += times
	r.Denied.add(what, times)
	if len(r.unmet) < maxUnmet && (lacked.isBudget || len(lacked.capabilities) > 0) {
		r.unmet = append(r.unmet, lacked)
	}
}

// decide lets an approval resolve the denials that it answers, since being told what is needed and asking for it is how escalation works.
func (r *reader) decide(e, asked ledger.Entry) {
	if e.Decision != ledger.Approved {
		// A held request has a denial of its own.
		if asked.Command == "" {
			r.deny(fmt.Sprintf("escalation of step %.60q: %s", e.Name, cmp.Or(e.Reason, "denied by "+e.By)), 1, need{})
		}
		return
	}
	r.Approved++
	before := len(r.unmet)
	r.unmet = slices.DeleteFunc(r.unmet, func(lacked need) bool {
		if lacked.isBudget {
			return !e.Raise.IsZero()
		}
		beyond, err := capability.Uncovered(lacked.capabilities, asked.Capabilities)
		return err == nil && len(beyond) == 0
	})
	r.Resolved += before - len(r.unmet)
}

func writesSystem(c capability.Capability) bool {
	return c.Type == capability.FS && c.Mode == capability.Write &&
		!slices.ContainsFunc(capability.DataDirectories(), func(dir string) bool { return strings.HasPrefix(c.Mount+"/", dir+"/") })
}
