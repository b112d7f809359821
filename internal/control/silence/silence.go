// Package silence measures how long counters have stood still, on this replica's own monotonic clock.
// No clock of another machine's thus decides that a worker or a replica has gone.
package silence

import (
	"cmp"
	"time"
)

// maxGap is the longest pause between two looks. After a longer one, the silence may have been this replica's own.
const maxGap = 5 * time.Second

// Watch is for one goroutine. Its zero value has seen nothing.
type Watch[Mark comparable] struct {
	since  map[Mark]time.Time
	looked time.Time
}

// Look takes the marks as they have just been read, and returns how long each has been there. The reading began at began.
func (w *Watch[Mark]) Look(began time.Time, marks []Mark) map[Mark]time.Duration {
	now := time.Now()
	if now.Sub(w.looked) > maxGap {
		w.since = nil
	}
	since, silent := map[Mark]time.Time{}, map[Mark]time.Duration{}
	for _, mark := range marks {
		since[mark] = cmp.Or(w.since[mark], now)
		silent[mark] = max(began.Sub(since[mark]), 0)
	}
	w.since, w.looked = since, now
	return silent
}
