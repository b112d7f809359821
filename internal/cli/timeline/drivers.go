package timeline

import (
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

// driven shows what a driver did.
func (t *timeline) driven(e ledger.Entry) {
	switch m := e.Motion; {
	case e.Kind == ledger.ArmStopped:
		t.line(e, "  arm %s STOPPED%s", e.Arm, explain(e.Action))
		if m != nil {
			t.detail("from %v m/s, in %v s and %v m, with a peak force of %v N", m.Speed, m.Seconds, m.Metres, m.PeakForce)
		}
	case m != nil:
		t.line(e, "  did %s, for up to %v s", history.Describe(e.Action), m.Seconds)
	default:
		t.line(e, "  did %s%s", history.Describe(e.Action), labelled(", by ", e.Tool))
	}
}
