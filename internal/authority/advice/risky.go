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
		for _, e := range r.unasked() {
			if isTCPTo(e.Capability, host) && !r.forbidsAll(only(e.Capability)) {
				r.warnf(e.place, "tcp_with_credential", "%s reaches %s unread: that gets no credential, but passes none of the host's http rules", e.Capability, host)
			}
			if browsesByWildcard(e.Capability, host) {
				r.warnf(e.place, "browser_with_credential", "%s lets a step that is on any of those sites reach %s with its credential", e.Capability, host)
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
	source := slices.IndexFunc(entries, func(e entry) bool { return len(e.Labels) > 0 && !hasWildcardHost(e.Capability) })
	if source < 0 {
		return
	}
	for _, e := range r.unasked() {
		// A server's answers leave the sandbox unread.
		isServed := e.Type == capability.ServicePort && e.place != entries[source].place
		if e.When == "" && (isServed || hasWildcardHost(e.Capability)) && !r.forbidsAll(only(e.Capability)) {
			label := entries[source].Labels[0]
			r.warnf(e.place, "labelled_data_with_egress", `%s stays open after %s labels the run %s: add when: '!(%q in run.labels)'`, e.Capability, entries[source].place, label, label)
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
