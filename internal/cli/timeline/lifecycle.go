package timeline

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/egress"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

// codeLost ends an execution that no snapshot has all of. A later one may go back to an earlier snapshot.
const codeLost = "lost"

func routeOf(e ledger.Entry) identity.Route { return *cmp.Or(e.Execution, &identity.Route{}) }

func (t *timeline) executionStarted(e ledger.Entry) {
	verb, route := "started", routeOf(e)
	place := labelled(" on worker ", route.Worker)
	switch e.Reason {
	case ledger.Moved:
		verb, place = e.Reason, labelled(" to worker ", route.Worker)
	case ledger.Resumed:
		verb = e.Reason
	case ledger.Restored:
		verb = "WENT BACK to snapshot " + e.Snapshot
	case ledger.Forked:
		verb = "started from snapshot " + e.Snapshot
	}
	if route.Generation > 1 {
		place += fmt.Sprintf("%s, as generation %d", labelled(" by ", e.By), route.Generation)
	}
	t.line(e, "sandbox %s %s%s", e.Sandbox, verb, place)
	t.egress(e.Egress)
}

// egress shows a sandbox's own filter, and reports whether it denies anything.
func (t *timeline) egress(f egress.Filter) bool {
	if len(f.Deny) == 0 {
		return false
	}
	texts := func(ranges []netip.Prefix) (all []string) {
		for _, one := range ranges {
			all = append(all, one.String())
		}
		return all
	}
	t.detail("denies %s%s", strings.Join(texts(f.Deny), ", "), labelled("; but for ", strings.Join(slices.Concat(f.Names, texts(f.Allow)), ", ")))
	return true
}

func (t *timeline) executionEnded(e ledger.Entry) {
	switch e.Code {
	case ledger.CodePaused:
		t.line(e, "sandbox %s paused%s%s", e.Sandbox, labelled(" by ", e.By), labelled(": ", e.Reason))
	case codeLost:
		t.line(e, "sandbox %s was LOST%s%s", e.Sandbox, labelled(" on worker ", routeOf(e).Worker), labelled(": ", e.Reason))
	default:
		t.line(e, "sandbox %s ended%s", e.Sandbox, explain(e.Action))
	}
}

func (t *timeline) portShared(e ledger.Entry) {
	port, by := fmt.Sprintf("port %d of sandbox %s", e.Port, e.Sandbox), labelled(" by ", e.By)
	if e.Port == 0 {
		port = "every granted port of sandbox " + e.Sandbox
	}
	switch e.Code {
	case ledger.SharedToken:
		t.line(e, "a token for %s made%s, good until %s", port, by, t.deadline(e))
	case ledger.SharedPublic:
		t.line(e, "%s made PUBLIC%s", port, by)
	default:
		t.line(e, "%s made %s%s", port, e.Code, by)
	}
}
