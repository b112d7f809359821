package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
)

// The decisions of a Rule, and the verdicts of an Escalation.
const (
	Allow = "allow"
	Ask   = "ask"
	Deny  = "deny"
)

// DefaultPendingTimeout is how long a request waits for a person if its rule does not say.
const DefaultPendingTimeout = 15 * time.Minute

const (
	maxApprovers     = 64
	maxApproverBytes = 200
)

// Rule decides escalations.
type Rule struct {
	Name     string                  `json:"name"`
	Within   []capability.Capability `json:"within,omitempty"`
	Decision string                  `json:"decision"`
	When     string                  `json:"when,omitempty"`
	MaxTTL   Duration                `json:"max_ttl,omitzero"` // zero means the budget's
	Budget   budget.Amounts          `json:"budget,omitzero"`  // the most that one escalation may add
	// Approvers are the names of the keys that may decide. If there is none, any approver may.
	Approvers      []string `json:"approvers,omitempty"`
	PendingTimeout Duration `json:"pending_timeout,omitzero"`
	Hold           bool     `json:"hold,omitempty"` // the gateway escalates for a process that does not ask
}

func decodeRules(n *document.Node, b Budget, compiled conditions) []Rule {
	var rules []Rule
	named := map[string]bool{}
	for _, item := range n.Items(MaxRules) {
		rule := decodeRule(item.Required(), b, compiled)
		if named[rule.Name] {
			item.Get("name").Failf("an earlier rule has this name")
		}
		named[rule.Name] = true
		rules = append(rules, rule)
	}
	return rules
}

func decodeRule(n *document.Node, b Budget, compiled conditions) Rule {
	n.OnlyFields([]string{"name", "within", "decision", "when", "max_ttl", "budget", "approvers", "pending_timeout", "hold"})
	rule := Rule{
		Name:           decodeMatching(n.Get("name").Required(), plainName, plainNameForm),
		Within:         decodeGrants(n.Get("within"), MaxRules),
		Decision:       strings.ToLower(n.Get("decision").Required().Text()),
		When:           compiled.decode(n.Get("when")),
		MaxTTL:         decodeDuration(n.Get("max_ttl")),
		Budget:         decodeRaise(n.Get("budget"), &b),
		Approvers:      decodeApprovers(n.Get("approvers")),
		PendingTimeout: decodeDuration(n.Get("pending_timeout")),
		Hold:           n.Get("hold").Bool(),
	}
	switch rule.Decision {
	case Allow, Ask:
		rule.PendingTimeout = cmp.Or(rule.PendingTimeout, Duration(DefaultPendingTimeout))
	case Deny:
		checkDenyRule(n, rule)
	default:
		n.Get("decision").Failf("%.40q is not one of allow, ask, deny", rule.Decision)
	}
	if rule.Hold && (len(rule.Within) == 0 || len(rule.Within) > MaxCapabilities || slices.ContainsFunc(rule.Within, isLocal)) {
		n.Get("hold").Failf("needs a within of 1 to %d http, tcp and mcp capabilities, and no other: only those can be lent to a running process", MaxCapabilities)
	}
	return rule
}

func checkDenyRule(n *document.Node, rule Rule) {
	for _, field := range []string{"max_ttl", "budget", "approvers", "pending_timeout"} {
		if n.Get(field).Given() {
			n.Get(field).Failf("has no effect in a rule that denies")
		}
	}
	for _, item := range n.Get("within").Items(MaxRules) {
		for _, field := range []string{"query", "form", "json", "args", "max_requests", "max_bytes_out", "region", "keep_out"} {
			if item.Get(field).Given() {
				item.Get(field).Failf("has no effect in a rule that denies, which goes by any overlap, whatever this says: use forbid")
			}
		}
	}
	if rule.Hold {
		n.Get("hold").Failf("needs decision ask or allow")
	}
	if within := n.Get("within"); within.Given() && len(rule.Within) == 0 {
		within.Failf("an empty list is ambiguous in a rule that denies: leave it out to deny everything, or remove the rule")
	}
}

func decodeApprovers(n *document.Node) []string {
	names := decodeList(n, maxApprovers, func(name *document.Node) string {
		name.Name()
		return decodeShortText(name, maxApproverBytes)
	})
	if n.Given() && len(names) == 0 {
		n.Failf("an empty list is ambiguous: leave it out to let any approver decide")
	}
	return SortedSet(names)
}
