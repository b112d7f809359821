package history

import (
	"slices"
	"strconv"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// PrivatePolicyName is the name under which `writ run` stores its policy.
const PrivatePolicyName = "writ-run"

const (
	mountsKey = "mounts"
	guardsKey = "git_guards"
)

// Added is what `writ run` appends to the user's policy for --mount and --tool. The same flags append it to any policy.
type Added struct {
	Mounts []policy.Entry          // they end scope, standing and every_step
	Guards []capability.Capability // they end forbid
}

// To returns the policy with the additions.
func (a Added) To(p policy.Policy) policy.Policy {
	// The scope has the mounts too, so that a step may ask for what it gets anyway.
	p.Scope, p.Standing, p.EveryStep = slices.Concat(p.Scope, a.Mounts), slices.Concat(p.Standing, a.Mounts), slices.Concat(p.EveryStep, a.Mounts)
	p.Forbid = slices.Concat(p.Forbid, a.Guards)
	return p
}

// Record counts the additions in a run's metadata, so that its ledger tells them from what the user wrote.
func (a Added) Record(metadata map[string]string) {
	for key, n := range map[string]int{mountsKey: len(a.Mounts), guardsKey: len(a.Guards)} {
		if n > 0 {
			metadata[key] = strconv.Itoa(n)
		}
	}
}

// Added returns nothing for a run that `writ run` did not start.
func (r Run) Added() Added {
	if r.PolicyName != PrivatePolicyName {
		return Added{}
	}
	return Added{last(r.Policy.Standing, r.Request.Metadata[mountsKey]), last(r.Policy.Forbid, r.Request.Metadata[guardsKey])}
}

func last[T any](list []T, count string) []T {
	n, err := strconv.Atoi(count)
	if err != nil || n < 0 || n > len(list) {
		return nil
	}
	return list[len(list)-n:]
}
