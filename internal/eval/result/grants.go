package result

import (
	"cmp"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

// Grant is a capability that a step or standing held.
type Grant struct {
	Capability string `json:"capability"`
	// Uses is nil for files and root, whose use no ledger records.
	Uses *int `json:"uses"`
}

// grants sets each use beside the capabilities that allowed it.
type grants struct {
	known history.Grants
	words []string
	uses  [maxListed]int
	// held has, for each open step and each sandbox's standing, positions in known.
	held     map[string][]int
	overflow bool
}

func (g *grants) add(e ledger.Entry) {
	holder := cmp.Or(e.Step, e.Sandbox)
	switch e.Kind {
	case ledger.ExecutionStarted, ledger.StepGranted, ledger.StepRenewed:
		g.hold(holder, e.Capabilities)
	case ledger.StepClosed, ledger.StepExpired, ledger.StepRevoked:
		delete(g.held, holder)
	case ledger.Use:
		allowing := g.allowing(e.Action)
		// A use under a loan or an adoption may name another holder than the one that had the capability.
		if own := slices.DeleteFunc(slices.Clone(allowing), func(at int) bool { return !slices.Contains(g.held[holder], at) }); len(own) > 0 {
			allowing = own
		}
		for _, at := range allowing {
			g.uses[at]++
		}
	default:
	}
}

func (g *grants) hold(holder string, capabilities []capability.Capability) {
	if g.held == nil {
		g.held = map[string][]int{}
	}
	g.held[holder] = nil
	for _, c := range capabilities {
		at := slices.Index(g.words, c.String())
		if at < 0 && len(g.words) == maxListed {
			g.overflow = true
			continue
		}
		if at < 0 {
			at, g.words, g.known.List = len(g.words), append(g.words, c.String()), append(g.known.List, c)
		}
		g.held[holder] = append(g.held[holder], at)
	}
}

// allowing gives what a driver did or sent to that driver's capabilities, since one step at a time holds it.
func (g *grants) allowing(a ledger.Action) []int {
	if !a.IsDriven() && a.Driver == "" {
		return g.known.Allowing(a)
	}
	var found []int
	for at, c := range g.known.List {
		if string(c.Type) == cmp.Or(a.Driver, a.Protocol) {
			found = append(found, at)
		}
	}
	return found
}

func (g *grants) list() []Grant {
	var list []Grant
	for at, c := range g.known.List {
		grant := Grant{Capability: clip(g.words[at])}
		if history.IsRecorded(c) || c.Type.IsDriver() {
			grant.Uses = new(g.uses[at])
		}
		list = append(list, grant)
	}
	if g.overflow {
		list = append(list, Grant{Capability: others})
	}
	return list
}
