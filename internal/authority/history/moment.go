package history

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

// Moment names a point in a run.
type Moment struct {
	seq, step int64
	time      time.Time
	isClock   bool // time has no date
}

// ParseMoment reads RFC 3339, a date and time or a time of day in a zone, #SEQ, or step:N.
func ParseMoment(text string, zone *time.Location) (Moment, error) {
	number := func(prefix string) int64 {
		digits, found := strings.CutPrefix(text, prefix)
		if n, err := strconv.ParseInt(digits, 10, 64); found && err == nil && n > 0 {
			return n
		}
		return 0
	}
	if m := (Moment{seq: number("#"), step: number("step:")}); m.seq+m.step > 0 {
		return m, nil
	}
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return Moment{time: t}, nil
	}
	for _, layout := range []string{time.TimeOnly, time.DateTime, "2006-01-02T15:04:05"} {
		if t, err := time.ParseInLocation(layout, text, zone); err == nil {
			return Moment{time: t.Add(lastDigit(text) - 1), isClock: layout == time.TimeOnly}, nil
		}
	}
	if t, err := time.ParseInLocation("15:04", text, zone); err == nil {
		return Moment{time: t, isClock: true}, nil
	}
	return Moment{}, fmt.Errorf("%.80q is not a moment: write 2026-03-01T14:05:09Z, 14:05:09.250, '#40' for an entry, or step:40", text)
}

// lastDigit is the unit that a time was cut to. Going to its end takes in the entry that it was copied from.
func lastDigit(text string) time.Duration {
	unit := time.Second
	_, fraction, _ := strings.Cut(text, ".")
	for range fraction {
		unit = max(unit/10, 1)
	}
	return unit
}

// cut divides a ledger into before and after.
type cut struct {
	time time.Time
	seq  int64 // if not zero, decisions go by their order, since several can share a time
}

func isObserved(e ledger.Entry) bool {
	return e.Kind == ledger.Use || e.Kind == ledger.Denial || e.Kind == ledger.Throttled || e.Kind == ledger.ArmStopped
}

// follows goes by time for what a host observed, which reaches the ledger late.
func (c cut) follows(e ledger.Entry) bool {
	if c.seq != 0 && !isObserved(e) {
		return e.Seq <= c.seq
	}
	return !e.Time.After(c.time)
}

var (
	errLocated = errors.New("located")
	errEmpty   = errors.New("the ledger is empty")
)

// isLoss reports whether an entry is a loss that new labels caused. Those are recorded after the grant, but take effect before it.
func isLoss(e ledger.Entry) bool {
	return e.Kind == ledger.StandingChanged || e.Kind == ledger.StepNarrowed || e.Kind == ledger.StepRevoked && e.By == ledger.ByPolicy
}

func (m Moment) locate(source Source) (at cut, err error) {
	var entries, steps int64
	err = source(func(e ledger.Entry) error {
		if e.Kind == ledger.Head {
			return nil
		}
		entries++
		switch {
		case m.seq+m.step == 0:
			if at.time = m.from(e.Time); at.time.Before(e.Time) {
				return fmt.Errorf("the run had not begun: it started at %s", e.Time.In(m.time.Location()).Format(time.RFC3339Nano))
			}
			return errLocated
		case m.seq == e.Seq && m.seq != 0:
			if at.time = e.Time; !isObserved(e) {
				at.seq = e.Seq
			}
			return errLocated
		case at.seq == 0:
			if e.Kind == ledger.StepGranted {
				if steps++; steps == m.step {
					at = cut{e.Time, e.Seq}
				}
			}
		case isLoss(e):
			at = cut{e.Time, e.Seq}
		case !isObserved(e):
			return errLocated
		}
		return nil
	})
	switch {
	case errors.Is(err, errLocated), err == nil && at.seq != 0:
		return at, nil
	case err != nil:
		return at, err
	case entries == 0:
		return at, errEmpty
	case m.step > 0:
		return at, fmt.Errorf("there is no step %d: the run was granted %d", m.step, steps)
	}
	return at, fmt.Errorf("there is no such entry: the ledger has %d", entries)
}

// from gives a time of day its date: the first on which it is not before the start.
// One that is shortly before the start is likelier a slip than a moment of the next day, so it keeps the start's date.
func (m Moment) from(start time.Time) time.Time {
	if !m.isClock {
		return m.time
	}
	year, month, day := start.In(m.time.Location()).Date()
	on := func(day int) time.Time {
		return time.Date(year, month, day, m.time.Hour(), m.time.Minute(), m.time.Second(), m.time.Nanosecond(), m.time.Location())
	}
	if on(day).Before(start.Add(-time.Hour)) {
		return on(day + 1)
	}
	return on(day)
}
