package timeline

import (
	"fmt"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/cli/display"
)

// maxListed keeps a guest that probes from burying its own output.
const maxListed = 50

// Denials gathers what was refused, each thing once.
type Denials struct {
	listed        []denial
	unlisted      int64
	hasGap        bool
	hasScreenshot bool
}

type denial struct {
	what, flag string
	times      int
}

// Add takes any entry, and keeps what bears on denials.
func (d *Denials) Add(e ledger.Entry) {
	switch e.Kind {
	case ledger.Denial:
		d.add(e.Action)
		d.hasScreenshot = d.hasScreenshot || len(e.Screenshot) > 0
	case ledger.Throttled:
		d.unlisted += e.Count
	case ledger.Gap:
		d.hasGap = true
	default:
	}
}

func (d *Denials) add(action ledger.Action) {
	added := denial{what: refusal(action), times: 1}
	if action.Needs != nil {
		added.flag = action.Needs.AllowFlag()
	}
	switch at := slices.IndexFunc(d.listed, func(known denial) bool { return known.what == added.what && known.flag == added.flag }); {
	case at >= 0:
		d.listed[at].times++
	case len(d.listed) < maxListed:
		d.listed = append(d.listed, added)
	default:
		d.unlisted++
	}
}

// Print lists the denials in the order of their first time, and nothing if there was none.
func (d *Denials) Print(out *display.Printer) {
	for _, listed := range d.listed {
		times := ""
		if listed.times > 1 {
			times = fmt.Sprintf(", %d times", listed.times)
		}
		out.Linef("writ: denied %s%s", listed.what, times)
		if listed.flag != "" {
			out.Linef("      to allow it: %s", listed.flag)
		}
	}
	if d.unlisted > 0 {
		out.Linef("writ: %d more denials are not listed here: see writ ledger show", d.unlisted)
	}
	if d.hasScreenshot {
		out.Linef("writ: to see what was on the screen: writ ledger screenshots DIR --last")
	}
	if d.hasGap {
		out.Linef("writ: the ledger has a gap, so denials may be missing")
	}
}
