package learn

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// maxUses is how many different uses of one capability are listed before it is kept whole.
const maxUses = 256

const keptForNoName = "kept whole, since a use of it has no narrower name"

// usage is a capability that was held, and the parts of it that were used.
type usage struct {
	entry      policy.Entry
	uses       map[string]capability.Capability
	isAsked    bool   // by a step
	keptFor    string // why it stays whole
	refusal    string // set if it was never held
	hadSession bool   // with an MCP server, which needs some tool
	exactWeb   bool   // whether a use on 443 leaves out 80
}

// section is one list of the policy.
type section struct {
	list  []*usage
	byKey map[string]*usage
}

func key(value any) string {
	text, _ := json.Marshal(value) // it came from JSON
	return string(text)
}

func (s *section) has(entry policy.Entry) bool { return s.byKey[key(entry)] != nil }

func (s *section) add(entry policy.Entry) *usage {
	if s.byKey == nil {
		s.byKey = map[string]*usage{}
	}
	k := key(entry)
	if s.byKey[k] == nil {
		s.byKey[k] = &usage{entry: entry, uses: map[string]capability.Capability{}}
		s.list = append(s.list, s.byKey[k])
	}
	return s.byKey[k]
}

func (u *usage) keep(why string) { u.keptFor, u.uses = why, nil }

// holder is a step, or a sandbox's standing: all that it has ever held.
type holder struct {
	grants history.Grants
	usages []*usage
}

func (s *lesson) ask(c capability.Capability) (parts []*usage) {
	for _, entry := range withTerms(c, s.run.Policy.Scope, s.run.Policy) {
		u := s.scope.add(entry)
		u.isAsked, parts = true, append(parts, u)
	}
	return parts
}

// hold adds to what was held before, since uses reach the ledger late.
func (s *lesson) hold(before *holder, asked, automatic []capability.Capability, isStanding bool) *holder {
	k := fmt.Sprintf("%p %t %s %s", before, isStanding, key(asked), key(automatic))
	if known := s.holders[k]; known != nil {
		return known
	}
	h := &holder{}
	if before != nil {
		h.grants.List, h.usages = slices.Clone(before.grants.List), slices.Clone(before.usages)
	}
	add := func(u *usage) {
		if !slices.Contains(h.usages, u) {
			h.grants.List, h.usages = append(h.grants.List, u.entry.Capability), append(h.usages, u)
		}
	}
	for _, c := range asked {
		for _, u := range s.ask(c) {
			add(u)
		}
	}
	list, entries := &s.everyStep, s.run.Policy.EveryStep
	if isStanding {
		list, entries = &s.Learner.standing, s.run.Policy.Standing
	}
	for _, c := range automatic {
		if slices.ContainsFunc(s.added.Mounts, func(mount policy.Entry) bool { return reflect.DeepEqual(mount.Capability, c) }) {
			continue
		}
		for _, entry := range withTerms(c, entries, s.run.Policy) {
			u := list.add(entry)
			u.exactWeb = true
			add(u)
		}
	}
	if before != nil && len(h.usages) == len(before.usages) {
		h = before
	}
	s.holders[k] = h
	return h
}

// use credits the first capability that certainly allowed the action, or else all that can have.
func (h *holder) use(a ledger.Action, wildcards bool) {
	switch driven, isDriven := history.AsDriven(a); {
	case driven.Protocol == string(capability.Robot):
		return
	case isDriven || history.IsBrowsing(a):
		h.drive(capability.Type(cmp.Or(a.Driver, a.Protocol)), a, wildcards)
		return
	}
	candidates := h.grants.Allowing(a)
	if i := slices.IndexFunc(candidates, func(i int) bool {
		e := h.usages[i].entry
		return !history.HasMatchers(e.Capability) && !e.IsLimited() && e.When == ""
	}); i >= 0 {
		candidates = candidates[i : i+1]
	}
	for _, i := range candidates {
		h.usages[i].use(a, wildcards)
	}
}

func (u *usage) use(a ledger.Action, wildcards bool) {
	whole := u.entry.Capability
	a.Query = a.Query && whole.Query == nil
	if whole.Type != capability.MCP {
		a.MCP, a.Tool = "", ""
	}
	needs := history.Needs(a)
	switch {
	case u.keptFor != "":
		return
	case whole.IsLimited():
		u.keep("kept whole, since its parts share one cap")
		return
	case whole.Type == capability.MCP && a.Tool == "":
		u.hadSession = true
		return
	case needs == nil:
		u.keep(keptForNoName)
		return
	}
	part := whole
	part.Host, part.Methods, part.Tools = needs.Host, needs.Methods, needs.Tools
	// The session may have used another of an mcp capability's endpoints.
	if whole.Type != capability.MCP {
		part.Paths = needs.Paths
	}
	if u.exactWeb || whole.Ports != nil || needs.Ports != nil {
		part.Ports = capability.Ports{a.Port}
	}
	if _, seen := u.uses[part.String()]; seen {
		return
	}
	if general := generalize(part); wildcards && isInside(general, whole) {
		part = general
	}
	if !isInside(part, whole) {
		part.Paths = whole.Paths
	}
	u.add(part)
}

func (u *usage) add(part capability.Capability) {
	if u.uses[part.String()] = part; len(u.uses) > maxUses {
		u.keep(fmt.Sprintf("kept whole, since it was used in over %d ways", maxUses))
	}
}

var identifier = regexp.MustCompile(`^(\d+|[0-9a-fA-F]{16,}|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})$`)

func generalize(c capability.Capability) capability.Capability {
	if c.Type == capability.MCP {
		return c
	}
	for _, list := range []*[]string{&c.Paths, &c.URLs, &c.Subresources} {
		*list = slices.Clone(*list)
		for i, path := range *list {
			segments := strings.Split(path, "/")
			for j := 1; j < len(segments); j++ { // A URL's first is its host.
				segments[j] = identifier.ReplaceAllLiteralString(segments[j], "*")
			}
			(*list)[i] = strings.Join(segments, "/")
		}
	}
	return c
}

func appendNew(list []capability.Capability, c capability.Capability) []capability.Capability {
	if slices.ContainsFunc(list, func(other capability.Capability) bool { return reflect.DeepEqual(c, other) }) {
		return list
	}
	return append(list, c)
}
