package silence

import (
	"cmp"
	"slices"
	"time"
)

// Timeline is for marks that all come from one rising counter. It notes when the counter was seen at each value,
// so it need not be shown the marks that are new. It is for one goroutine, and its zero value has seen nothing.
type Timeline struct {
	sightings []sighting
	looked    time.Time
}

type sighting struct {
	count int64
	at    time.Time
}

// Look takes the counter as it has just been read. The reading began at began.
func (t *Timeline) Look(began time.Time, count int64) {
	now := time.Now()
	// A database that has gone back to a backup has an earlier count.
	if last := len(t.sightings) - 1; now.Sub(t.looked) > maxGap || t.sightings[last].count > count {
		t.sightings = nil
	}
	if last := len(t.sightings) - 1; last < 0 || t.sightings[last].count < count {
		t.sightings = append(t.sightings, sighting{count, now})
	}
	t.looked = began
}

// Before returns the highest mark that is known to have been there for so long, or else -1.
func (t *Timeline) Before(age time.Duration) int64 {
	mark := int64(-1)
	for _, seen := range t.sightings {
		if t.looked.Sub(seen.at) < age {
			break
		}
		mark = seen.count
	}
	return mark
}

// Age is the least time that a mark had been there when the latest reading began.
func (t *Timeline) Age(mark int64) time.Duration {
	if at := t.find(mark); at < len(t.sightings) {
		return max(t.looked.Sub(t.sightings[at].at), 0)
	}
	return 0
}

// Forget drops what only marks below this one need. Those then look younger than they are.
func (t *Timeline) Forget(mark int64) { t.sightings = t.sightings[t.find(mark):] }

func (t *Timeline) find(mark int64) int {
	at, _ := slices.BinarySearchFunc(t.sightings, mark, func(s sighting, mark int64) int { return cmp.Compare(s.count, mark) })
	return at
}
