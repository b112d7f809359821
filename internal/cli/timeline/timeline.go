package timeline

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/cli/display"
)

const (
	clock = "15:04:05.000"
	// margin is the width of an entry's time and number.
	margin = len(clock + "  #1234 ")
)

// Show prints an export as it is read, with times in a zone.
func Show(out *display.Printer, export io.Reader, zone *time.Location) error {
	t := &timeline{out: out, zone: zone, names: map[string]string{}}
	err := t.read(export)
	if err == nil && t.day == "" {
		return errors.New("the ledger is empty")
	}
	if err == nil && !t.sawHead {
		out.Linef("The export has no signed head: it was cut off.")
	}
	return cmp.Or(err, out.Err())
}

// Follow is Show for a stream of entries, which has no head.
func Follow(out *display.Printer, entries io.Reader, zone *time.Location) error {
	return (&timeline{out: out, zone: zone, names: map[string]string{}}).read(entries)
}

type timeline struct {
	out  *display.Printer
	zone *time.Location
	// names are of steps, by ID.
	names   map[string]string
	granted int
	day     string
	// heading is whose actions may follow without saying so again.
	heading string
	sawHead bool
}

func (t *timeline) read(entries io.Reader) error {
	return Read(entries, func(entry ledger.Entry, _ []byte) error {
		t.show(entry)
		return t.out.Err()
	})
}

func (t *timeline) show(e ledger.Entry) {
	if day := e.Time.In(t.zone).Format("2006-01-02 MST"); day != t.day {
		t.day = day
		t.out.Linef("%s", day)
	}
	switch e.Kind {
	case ledger.Use, ledger.Denial, ledger.Throttled, ledger.ArmStopped:
		t.action(e)
	default:
		t.heading = ""
		t.event(e)
	}
}

func (t *timeline) event(e ledger.Entry) {
	switch e.Kind {
	case ledger.RunStarted:
		t.runStarted(e)
	case ledger.ExecutionStarted:
		t.executionStarted(e)
	case ledger.ExecutionEnded:
		t.executionEnded(e)
	case ledger.ExecutionActivated:
		t.line(e, "sandbox %s reactivated%s, as attempt %d%s", e.Sandbox, labelled(" by ", e.By), routeOf(e).Attempt, explain(e.Action))
	case ledger.SnapshotTaken:
		t.line(e, "sandbox %s saved%s as snapshot %s", e.Sandbox, labelled(" by ", e.By), e.Snapshot)
	case ledger.EgressChanged:
		t.line(e, "the network settings of sandbox %s changed%s", e.Sandbox, labelled(" by ", e.By))
		if !t.egress(e.Egress) {
			t.detail("they deny nothing")
		}
	case ledger.PortShared:
		t.portShared(e)
	case ledger.StepRegranted:
		t.line(e, "step %q carries on until %s", t.name(e), t.deadline(e))
		t.heading = t.owner(e)
	case ledger.StepGranted:
		t.names[e.Step] = e.Name
		t.granted++
		t.line(e, "step %q granted%s until %s (step:%d, %s)", e.Name, labelled(" to ", e.By), t.deadline(e), t.granted, e.Step)
		t.capabilities("may", e.Capabilities)
		if e.Command != "" {
			t.detail("lent to the command %s", e.Command)
		}
		if e.Adopt != 0 {
			t.detail("adopts process %d", e.Adopt)
		}
		t.heading = t.owner(e)
	case ledger.StepRefused:
		t.line(e, "step %q REFUSED%s", t.name(e), explain(e.Action))
		t.capabilities("asked for", e.Capabilities)
	case ledger.StepRenewed:
		t.line(e, "step %q renewed until %s", t.name(e), t.deadline(e))
		t.heading = t.owner(e)
	case ledger.StepAdopted:
		if t.heading = t.owner(e); e.Adopt == 0 {
			t.line(e, "step %q gives its process back", t.name(e))
		} else {
			t.line(e, "step %q adopts process %d", t.name(e), e.Adopt)
		}
	case ledger.StepClosed:
		t.line(e, "step %q closed%s", t.name(e), explain(e.Action))
	case ledger.StepExpired:
		t.line(e, "step %q expired%s", t.name(e), explain(e.Action))
	case ledger.StepRevoked:
		t.line(e, "step %q REVOKED%s%s", t.name(e), labelled(" by ", e.By), explain(e.Action))
	case ledger.RunRevoked:
		t.line(e, "the run was REVOKED%s%s", labelled(" by ", e.By), explain(e.Action))
	case ledger.EscalationRequested:
		t.escalationRequested(e)
	case ledger.EscalationDecided:
		t.escalationDecided(e)
	case ledger.RunLabelled:
		t.line(e, "the run is now labelled %s%s", strings.Join(e.Labels, ", "), labelled(", after snapshot ", e.Snapshot))
	case ledger.StepNarrowed:
		t.line(e, "step %q narrowed%s", t.name(e), explain(e.Action))
		t.keeps(e.Capabilities)
	case ledger.StandingChanged:
		t.line(e, "standing changed%s", explain(e.Action))
		t.keeps(e.Capabilities)
	case ledger.Gap:
		t.line(e, "GAP: uses and denials of sandbox %s may be missing%s", e.Sandbox, explain(e.Action))
	case ledger.Head:
		t.sawHead = true
		t.out.Linef("A signed head follows these %d entries; writ ledger verify checks it.", e.Seq-1)
	default:
		t.line(e, "%s%s", e.Kind, explain(e.Action))
	}
}

func (t *timeline) runStarted(e ledger.Entry) {
	t.line(e, "run %s started under policy %s", e.Run, e.PolicyName)
	for _, name := range slices.Sorted(maps.Keys(e.Metadata)) {
		t.detail("%s: %s", name, e.Metadata[name])
	}
	if len(e.Labels) > 0 {
		t.detail("labelled %s", strings.Join(e.Labels, ", "))
	}
	if e.Scope != nil {
		t.capabilities("narrowed to", *e.Scope)
	}
	var policy struct{ Standing, Forbid []capability.Capability }
	if json.Unmarshal(e.Policy, &policy) == nil {
		t.capabilities("standing", policy.Standing)
		t.capabilities("forbid", policy.Forbid)
	}
}

func (t *timeline) action(e ledger.Entry) {
	if owner := t.owner(e); owner != t.heading {
		t.heading = owner
		t.out.Linef("%*s%s", margin, "", owner)
	}
	switch {
	case e.Kind == ledger.Throttled:
		t.line(e, "  DENIED %d actions that came too fast to record", e.Count)
	case e.Kind == ledger.Denial:
		t.line(e, "  DENIED %s", refusal(e.Action))
	case e.IsInbound():
		t.line(e, "  served %s, over %s", history.Describe(e.Action), e.Method)
	case e.IsDriven():
		t.driven(e)
	case e.Credential:
		t.line(e, "  used %s, with a credential", history.Describe(e.Action))
	default:
		t.line(e, "  used %s", history.Describe(e.Action))
	}
	if len(e.Screenshot) > 0 {
		t.detail("with a screenshot, which writ ledger screenshots saves as %d.jpg", e.Seq)
	}
	if e.Kind == ledger.Use && len(e.Sums) > 0 {
		t.detail("spent %s", strings.Join(sums(e.Sums), ","))
	}
}

func (t *timeline) owner(e ledger.Entry) string {
	if e.Step == "" {
		return fmt.Sprintf("outside any step of sandbox %s", e.Sandbox)
	}
	return fmt.Sprintf("in step %q (%s)", t.name(e), e.Step)
}

func (t *timeline) name(e ledger.Entry) string { return cmp.Or(e.Name, t.names[e.Step], e.Step) }

func (t *timeline) deadline(e ledger.Entry) string {
	return e.ExpiresAt.In(t.zone).Format(time.TimeOnly)
}

func (t *timeline) capabilities(verb string, list []capability.Capability) {
	for _, c := range list {
		t.detail("%s %s", verb, c)
	}
}

func (t *timeline) line(e ledger.Entry, format string, args ...any) {
	t.out.Linef("%s  #%-4d %s", e.Time.In(t.zone).Format(clock), e.Seq, fmt.Sprintf(format, args...))
}

func (t *timeline) detail(format string, args ...any) {
	t.out.Linef("%*s  %s", margin, "", fmt.Sprintf(format, args...))
}

func labelled(label, value string) string {
	if value == "" {
		return ""
	}
	return label + value
}
