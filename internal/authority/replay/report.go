// Package replay puts what a ledger records to another policy.
package replay

// The verdicts on a run, a step or an action.
const (
	Allowed = "allowed"
	Asked   = "asked" // of a person
	Denied  = "denied"
	Unclear = "unclear"
)

// MaxFindings bounds each list of a Report, so that memory does not grow with a ledger.
const MaxFindings = 1000

// Report is how one run would have gone.
type Report struct {
	Run     string `json:"run"`
	Steps   int64  `json:"steps"`   // requests and renewals replayed
	Actions int64  `json:"actions"` // uses and denials replayed
	// Differences would have been decided otherwise. Unknowns turn on something that the ledger lacks.
	Differences Findings `json:"differences"`
	Unknowns    Findings `json:"unknowns"`
	Notes       []string `json:"notes,omitempty"`
}

// Findings are grouped: the same thing decided the same way is one item.
type Findings struct {
	Total int64     `json:"total"` // with repeats, and with those past MaxFindings
	Items []Finding `json:"items"`

	positions map[Finding]int
}

// Finding is one decision.
type Finding struct {
	Seq     int64  `json:"seq"` // of the first such entry
	Count   int64  `json:"count"`
	Subject string `json:"subject"`
	Was     string `json:"was"`
	Now     string `json:"now"`
	Why     string `json:"why,omitempty"`
}

func (f *Findings) add(seq int64, finding Finding) {
	f.Total++
	if i, seen := f.positions[finding]; seen {
		f.Items[i].Count++
	} else if len(f.Items) < MaxFindings {
		f.positions[finding] = len(f.Items)
		finding.Seq, finding.Count = seq, 1
		f.Items = append(f.Items, finding)
	}
}

func noFindings() Findings { return Findings{Items: []Finding{}, positions: map[Finding]int{}} }
