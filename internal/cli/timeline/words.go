package timeline

import (
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

// Words tells of a use or a denial as a timeline does, with the reason of a denial.
func Words(e ledger.Entry) string {
	if e.Kind == ledger.Denial {
		return refusal(e.Action)
	}
	return history.Describe(e.Action)
}
