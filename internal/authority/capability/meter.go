package capability

import "errors"

// ErrTooComplex means that comparing capabilities was given up, so the request
// must be refused.
var ErrTooComplex = errors.New("the capabilities are too complex to compare with the policy: " +
	"ask for fewer methods, ports and paths at once, or use fewer wildcards in a path")

// Work is counted in units of about one comparison.
const (
	workLimit = 20_000_000
	stateCost = 16 // keeping one set of positions
	byteCost  = 8  // parsing one byte of a pattern
)

// meter bounds the work of one comparison of lists of capabilities.
type meter struct{ left int }

func newMeter() *meter { return &meter{left: workLimit} }

// spend reports whether the work may be done.
func (m *meter) spend(units int) bool {
	m.left -= units
	return m.left >= 0
}

func (m *meter) err() error {
	if m.left < 0 {
		return ErrTooComplex
	}
	return nil
}
