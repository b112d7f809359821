package replay

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

// holding is an authority, from a moment on.
type holding struct {
	since     time.Time
	authority capability.Authority
	used      map[string]budget.Amounts // of capped capabilities
	prepared  *prepared
}

// holdings keeps earlier authorities, since a use can reach the ledger after a narrowing that followed it.
type holdings []*holding

func (list holdings) latest() *holding { return list[len(list)-1] }

func (list holdings) then(since time.Time, authority capability.Authority) holdings {
	next := &holding{since: since, authority: authority, used: map[string]budget.Amounts{}}
	if len(list) > 0 {
		next.used, list.latest().prepared = list.latest().used, nil
	}
	return append(list, next)
}

func (list holdings) at(t time.Time) *holding {
	for _, h := range slices.Backward(list) {
		if !h.since.After(t) {
			return h
		}
	}
	return list[0]
}

type prepared struct {
	whole, forbid        *capability.Checker // forbid has only the entries without matchers
	allow, within, holds history.Grants
	watchers             []watcher
	driving              history.Driving
	browsing             *holding // what its browser may send, once that is asked
}

// watcher is an entry of forbid with matchers, or a sum: it can refuse a request for its arguments.
type watcher struct {
	name    string
	pattern *capability.Checker
}

func (h *holding) prepare() *prepared {
	if h.prepared != nil {
		return h.prepared
	}
	a := h.authority
	forbidding := func(list ...capability.Capability) *capability.Checker {
		return capability.Authority{Forbid: list}.Prepare()
	}
	p := &prepared{
		whole: a.Prepare(), forbid: forbidding(slices.DeleteFunc(slices.Clone(a.Forbid), history.HasMatchers)...),
		allow: history.Grants{List: a.Allow}, holds: history.Grants{List: a.Holds}, driving: history.Driving{Authority: a},
	}
	if a.Within != nil {
		p.within.List = *a.Within
	}
	for _, c := range a.Forbid {
		if history.HasMatchers(c) {
			p.watchers = append(p.watchers, watcher{"forbid " + c.String(), forbidding(history.WithoutMatchers(c))})
		}
	}
	for _, sum := range a.Metering.Sums {
		argument, _ := json.Marshal(capability.Sum{Name: sum.Name, JSON: sum.JSON, Form: sum.Form, Query: sum.Query}) // strings always marshal
		p.watchers = append(p.watchers, watcher{"the sum " + string(argument), forbidding(sum.Pattern())})
	}
	h.prepared = p
	return p
}

// ruling is a verdict on an action, whose arguments are taken to be acceptable.
type ruling struct {
	outcome
	// The arguments must satisfy one of grantedBy, if it has any, and all of checkedBy.
	grantedBy, checkedBy []string
	heldBy               *capability.Capability
	capped               string // the capability that it counts against
	holding              *holding
}

func (h *holding) rule(a ledger.Action) ruling {
	if a.Protocol == string(capability.FS) {
		return h.ruleOnFile(a)
	}
	if driven, isDriven := history.AsDriven(a); isDriven {
		return h.ruleOnDriven(driven)
	}
	if history.IsBrowsing(a) {
		return h.browsing().ruleOnTraffic(a)
	}
	return h.ruleOnTraffic(a)
}

func (h *holding) browsing() *holding {
	p := h.prepare()
	if p.browsing == nil {
		p.browsing = &holding{authority: h.authority.Browsing()}
	}
	return p.browsing
}

func (h *holding) ruleOnDriven(a ledger.Action) ruling {
	switch bounds, denial := h.prepare().driving.Check(a); {
	case denial == nil:
		return ruling{outcome: outcome{verdict: Allowed}, grantedBy: bounds}
	case denial.Code == capability.CodeForbidden:
		return ruling{outcome: outcome{Denied, denial.Reason}}
	}
	return ruling{outcome: outcome{Denied, "it is not granted"}}
}

func (h *holding) ruleOnTraffic(a ledger.Action) ruling {
	p, isHTTP := h.prepare(), a.Protocol == string(capability.HTTP)
	restricting := p.forbid
	if !isHTTP {
		restricting = p.whole
	}
	if denial := history.Check(restricting, a); denial != nil && denial.Code != capability.CodeNotGranted {
		return ruling{outcome: outcome{Denied, denial.Reason}}
	}
	r := ruling{outcome: outcome{verdict: Allowed}, holding: h}
	granting := p.allow.Allowing(a)
	if len(granting) == 0 || h.authority.Within != nil && len(p.within.Allowing(a)) == 0 {
		r.outcome = outcome{Denied, "it is not granted"}
		if held := p.holds.Allowing(a); len(held) > 0 {
			r.heldBy = &p.holds.List[held[0]]
		}
		return r
	}
	if r.capped, granting = h.withRoom(granting, a); len(granting) == 0 {
		return ruling{outcome: outcome{Denied, "its capability's max_requests or max_bytes_out is used up"}}
	}
	for _, i := range granting {
		c := h.authority.Allow[i]
		if !history.HasMatchers(c) || c.Type == capability.MCP && a.Tool == "" {
			r.grantedBy = nil
			break
		}
		matchers, _ := json.Marshal(capability.Capability{Type: c.Type, Query: c.Query, Form: c.Form, JSON: c.JSON, Args: c.Args}) // they were parsed
		r.grantedBy = append(r.grantedBy, string(matchers))
	}
	for _, w := range p.watchers {
		if isHTTP && history.Check(w.pattern, a).Code == capability.CodeForbidden {
			r.checkedBy = append(r.checkedBy, w.name)
		}
	}
	return r
}

// withRoom drops the capabilities whose caps are used up. One without a cap makes the action free.
func (h *holding) withRoom(granting []int, a ledger.Action) (capped string, left []int) {
	fits := func(limit *int64, amount int64) bool { return limit == nil || amount <= *limit }
	isFree := false
	for _, i := range granting {
		c := h.authority.Allow[i]
		if !c.IsLimited() {
			isFree, left = true, append(left, i)
		} else if used := h.used[c.String()]; fits(c.MaxRequests, used.Requests+1) && fits(c.MaxBytesOut, used.BytesOut+a.BytesOut) {
			left = append(left, i)
		}
	}
	if isFree || len(left) == 0 {
		return "", left
	}
	return h.authority.Allow[left[0]].String(), left
}

func (h *holding) ruleOnFile(a ledger.Action) ruling {
	needed := capability.AccessRead
	if a.Method == string(capability.Write) {
		needed = capability.AccessWrite
	}
	if capability.AccessTo(h.authority.Files(), a.Path) < needed {
		return ruling{outcome: outcome{Denied, "it is not granted"}}
	}
	return ruling{outcome: outcome{verdict: Allowed}}
}
