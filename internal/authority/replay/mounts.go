package replay

import (
	"reflect"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// privatePolicyName is the name under which `writ run` stores its policy.
const privatePolicyName = "writ-run"

// withMounts adds to a policy what `writ run --mount` added to the run's: the fs entries that end all three lists.
func withMounts(changed, own policy.Policy) (_ policy.Policy, mounts []policy.Entry) {
	for n := 1; n <= min(len(own.Scope), len(own.Standing), len(own.EveryStep)); n++ {
		e := own.Scope[len(own.Scope)-n]
		if e.Type != capability.FS || !reflect.DeepEqual(e, own.Standing[len(own.Standing)-n]) || !reflect.DeepEqual(e, own.EveryStep[len(own.EveryStep)-n]) {
			break
		}
		mounts = append(mounts, e)
	}
	changed.Scope, changed.Standing, changed.EveryStep = slices.Concat(changed.Scope, mounts), slices.Concat(changed.Standing, mounts), slices.Concat(changed.EveryStep, mounts)
	return changed, mounts
}
