package advice

import (
	"maps"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

func (r *review) hosts() []string { return slices.Sorted(maps.Keys(r.Policy.Upstreams)) }

func (r *review) credentials() {
	reachable := capability.Authority{Allow: r.obtainable, Forbid: r.Policy.Forbid}.Prepare()
	for _, host := range r.hosts() {
		if r.Policy.Upstreams[host].Credential == nil || !reachable.ReachesHTTP(host, capability.AnyPort) {
			continue
		}
		for _, e := range slices.Concat(r.standing, r.everyStep) {
			if r.writesSystemFiles(e.Capability) {
				r.warnf(e.place, "system_write_with_credential",
					"%s lets a process replace the programs that a later step runs with the credential for %s", e.Capability, host)
			}
		}
		for _, e := range r.standing {
			if capability.MatchHost(e.Host, host) && (capability.Authority{Allow: only(e.Capability), Forbid: r.Policy.Forbid}).ReachesHTTP(host) {
				r.warnf(e.place, "standing_credential", "every process outside a step can use the credential for %s, with no deadline: move this to scope", host)
			}
		}
		tunnel := func(place Place, c capability.Capability) {
			if isTCPTo(c, host) && !r.forbidsAll(only(c)) {
				r.warnf(place, "tcp_with_credential", "%s reaches %s unread: that gets no credential, but passes none of the host's http rules", c, host)
			}
		}
		for _, e := range r.entries() {
			tunnel(e.place, e.Capability)
		}
		for i, rule := range r.Policy.Escalation {
			for _, c := range rule.Within {
				if rule.Decision == policy.Allow {
					tunnel(r.rulePlace(i), c)
				}
			}
		}
	}
}

func (r *review) writesSystemFiles(c capability.Capability) bool {
	isData := slices.ContainsFunc(capability.DataDirectories(), func(dir string) bool { return strings.HasPrefix(c.Mount+"/", dir+"/") })
	return c.Type == capability.FS && c.Mode == capability.Write && !isData && !r.forbidsAll(only(c))
}

func (r *review) leaks() {
	entries := r.entries()
	source := slices.IndexFunc(entries, func(e entry) bool { return len(e.Labels) > 0 && !strings.HasPrefix(e.Host, "*") })
	if source < 0 {
		return
	}
	check := func(place Place, c capability.Capability, when string) {
		// A server's answers leave the sandbox unread.
		isServed := c.Type == capability.ServicePort && place != entries[source].place
		if when == "" && (isServed || strings.HasPrefix(c.Host, "*")) && !r.forbidsAll(only(c)) {
			label := entries[source].Labels[0]
			r.warnf(place, "labelled_data_with_egress", `%s stays open after %s labels the run %s: add when: '!(%q in run.labels)'`, c, entries[source].place, label, label)
		}
	}
	for _, e := range entries {
		check(e.place, e.Capability, e.When)
	}
	for i, rule := range r.Policy.Escalation {
		for _, c := range rule.Within {
			if rule.Decision == policy.Allow {
				check(r.rulePlace(i), c, rule.When)
			}
		}
	}
}

// selfExtension is about requests with nothing beyond the scope, which every within covers.
func (r *review) selfExtension() {
	for i, rule := range r.Policy.Escalation {
		switch {
		case rule.Decision != policy.Allow:
		case rule.MaxTTL > r.Policy.Budget.MaxTTL:
			r.warnf(r.rulePlace(i), "self_extension", "any step can get %s from the rule %s in place of the budget's %s, whatever its within", rule.MaxTTL, rule.Name, r.Policy.Budget.MaxTTL)
		case rule.Budget.IsZero():
		case r.Policy.Budget.Escalations == nil:
			r.warnf(r.rulePlace(i), "self_extension", "any step can raise the budget through the rule %s, again and again: set budget.escalations", rule.Name)
		case len(rule.Within) > 0:
			r.warnf(r.rulePlace(i), "self_extension", "any step can raise the budget through the rule %s, whatever its within", rule.Name)
		}
	}
}
