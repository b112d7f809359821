package suite

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// Source is a policy: one from a file, or the name of a stored or built-in one.
type Source struct {
	Name string
	// Document and Dir are set for a file.
	Document *policy.Policy
	Dir      string
}

// LoadPolicy takes a reference with a slash, or the ending of YAML or JSON, for a file.
func LoadPolicy(dir, reference string) (Source, error) {
	if !strings.Contains(reference, "/") && !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(reference))) {
		return Source{Name: reference}, nil
	}
	file := reader{dir: dir}.path(reference)
	text, err := readAtMost(file, policy.MaxPolicyBytes)
	if err != nil {
		return Source{}, err
	}
	parsed, err := policy.Parse(text)
	if err != nil {
		return Source{}, fmt.Errorf("%s: %w", reference, err)
	}
	return Source{Name: filepath.Base(file), Document: &parsed, Dir: filepath.Dir(file)}, nil
}

// CheckApprovals refuses an approval that the policy would never ask for, or would not accept from the suite's approver.
// A policy that stands in for the suite's own need not have all of the rules.
func (s Suite) CheckApprovals(p policy.Policy, standsIn bool) error {
	for _, task := range s.Tasks {
		for _, approval := range task.Approve {
			var asking []string
			var rule policy.Rule
			for _, candidate := range p.Escalation {
				if candidate.Decision != policy.Ask {
					continue
				}
				if asking = append(asking, candidate.Name); candidate.Name == approval.Rule {
					rule = candidate
				}
			}
			switch {
			case rule.Name == "" && !standsIn:
				return fmt.Errorf("task %s: approve: the policy has no rule %.80q that asks a person; it has %s", task.Name, approval.Rule, cmp.Or(strings.Join(asking, ", "), "none"))
			case len(rule.Approvers) > 0 && !slices.Contains(rule.Approvers, s.Approver):
				return fmt.Errorf("task %s: approve: only %s may decide under the rule %s, so set the suite's approver to that", task.Name, strings.Join(rule.Approvers, " or "), rule.Name)
			}
		}
	}
	return nil
}
