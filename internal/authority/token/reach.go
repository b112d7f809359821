package token

import (
	"errors"
	"fmt"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// A token names no port, so checks use one that every rule takes.
const anyWebPort = 443

// Reach is the methods and paths that a step can use at one host, with some
// port and some arguments. Ports, tools, arguments and budgets are the gateway's to check.
type Reach struct {
	Host  string `json:"host"`
	Allow []Rule `json:"allow"`
	// Within, unless it is left out, must match as well as Allow.
	Within []Rule `json:"within,omitzero"`
	Forbid []Rule `json:"forbid,omitempty"`
}

// Rule matches a request with one of its methods and one of its paths.
type Rule struct {
	Methods []string `json:"methods"`
	Paths   []string `json:"paths"`
}

func reachOf(a capability.Authority, host string) (Reach, error) {
	host, err := capability.CanonicalHost(host)
	if err != nil {
		return Reach{}, err
	}
	reach := Reach{Host: host, Allow: []Rule{}}
	var held []capability.Capability
	for _, c := range a.Allow {
		if c = c.Transport(); grantsAt(c, host) {
			c.Host = host
			held, reach.Allow = append(held, c), withRule(reach.Allow, c)
		}
	}
	bearsOnHeld := func(c capability.Capability) bool {
		return slices.ContainsFunc(held, func(h capability.Capability) bool { return capability.Overlaps(h, c) })
	}
	if a.Within != nil {
		reach.Within = []Rule{}
		for _, c := range *a.Within {
			if c = c.Transport(); grantsAt(c, host) && bearsOnHeld(c) {
				reach.Within = withRule(reach.Within, c)
			}
		}
	}
	for _, c := range a.Forbid {
		if c.Type != capability.HTTP || len(c.Query) > 0 || len(c.Form) > 0 || len(c.JSON) > 0 {
			continue
		}
		reach.forbid(c, held)
	}
	return reach, nil
}

// withRule joins paths that have the same methods. A browser has a capability for each URL and action, and a header has little room.
func withRule(rules []Rule, c capability.Capability) []Rule {
	i := slices.IndexFunc(rules, func(r Rule) bool { return slices.Equal(r.Methods, c.Methods) })
	if i < 0 {
		return append(rules, Rule{c.Methods, c.Paths})
	}
	rules[i].Paths = slices.Compact(slices.Sorted(slices.Values(slices.Concat(rules[i].Paths, c.Paths))))
	return rules
}

// forbid carries an entry over, unless all that it touches can still be reached at another port.
func (r *Reach) forbid(c capability.Capability, held []capability.Capability) {
	rule := Rule{orElse(c.Methods, capability.AnyMethod), orElse(c.Paths, "/**")}
	ports := orElse(c.Ports, capability.AnyPort)
	c.Methods, c.Paths, c.Ports = rule.Methods, rule.Paths, ports
	if c.Host == "" {
		c.Host = "*"
	}
	if slices.Contains(c.Methods, "GET") {
		c.Methods = append(slices.Clone(c.Methods), "HEAD")
	}
	closes := func(h capability.Capability) bool {
		spared := slices.ContainsFunc(orElse(h.Ports, 80, 443), func(port int) bool { return !slices.Contains(ports, port) })
		return capability.Overlaps(h, c) && (!spared || slices.Contains(ports, capability.AnyPort))
	}
	if slices.ContainsFunc(held, closes) {
		r.Forbid = append(r.Forbid, rule)
	}
}

func grantsAt(c capability.Capability, host string) bool {
	return c.Type == capability.HTTP && capability.MatchHost(c.Host, host) &&
		len(c.Methods) > 0 && len(c.Paths) > 0 && (c.Ports == nil || len(c.Ports) > 0)
}

func orElse[S ~[]T, T any](list S, fallback ...T) S {
	if len(list) == 0 {
		return fallback
	}
	return list
}

// check uses the gateway's own parser and matcher, so that the two cannot disagree.
func (r Reach) check(request Request) error {
	if host, err := capability.CanonicalHost(request.Host); err != nil || host != r.Host {
		return fmt.Errorf("it is for the host %s", r.Host)
	}
	path, err := capability.ParsePath(request.Path)
	if err != nil {
		return err
	}
	authority := capability.Authority{Allow: r.capabilities(r.Allow), Forbid: r.capabilities(r.Forbid)}
	if r.Within != nil {
		authority.Within = new(r.capabilities(r.Within))
	}
	if denial := authority.CheckHTTP(capability.HTTPRequest{Host: r.Host, Port: anyWebPort, Method: request.Method, Path: path}); denial != nil {
		return errors.New(denial.Reason)
	}
	return nil
}

func (r Reach) capabilities(rules []Rule) []capability.Capability {
	list := make([]capability.Capability, len(rules))
	for i, rule := range rules {
		list[i] = capability.Capability{Type: capability.HTTP, Host: r.Host, Methods: rule.Methods, Paths: rule.Paths}
	}
	return list
}
