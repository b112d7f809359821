package policy

import (
	"fmt"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// The codes of a Refusal.
const (
	CodeForbidden          = "forbidden"           // a capability is wholly inside forbid
	CodeEscalationRequired = "escalation_required" // beyond the scope
	CodeBudgetExhausted    = "budget_exhausted"    // no room in the budget, or a TTL over max_ttl
	CodeEscalationDenied   = "escalation_denied"   // a rule denies a hold, or an approval no longer fits
	CodeTooComplex         = "too_complex"         // the comparison was given up
	CodeInvalid            = "invalid_request"     // built in code, and would not have parsed
)

// Refusal is the type of every error from Narrow and from an Engine.
type Refusal struct {
	Code   string `json:"code"`
	Reason string `json:"reason"`
	// Beyond holds, with CodeEscalationRequired, exactly the parts that are out of scope.
	Beyond []capability.Capability `json:"beyond,omitempty"`
}

func (r *Refusal) Error() string { return r.Reason }

func refusef(code, format string, args ...any) error {
	return &Refusal{Code: code, Reason: fmt.Sprintf(format, args...)}
}

func tooComplex(err error) error { return refusef(CodeTooComplex, "%v", err) }

// summarize names the first few capabilities, to keep a reason short.
func summarize(list []capability.Capability) string {
	const shown = 3
	var names []string
	for _, c := range list[:min(len(list), shown)] {
		names = append(names, fmt.Sprintf("%.300s", c))
	}
	if len(list) > shown {
		names = append(names, fmt.Sprintf("and %d more", len(list)-shown))
	}
	return strings.Join(names, "; ")
}
