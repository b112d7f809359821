package review

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/store"
)

const (
	sliceCount    = 160
	maxResidences = 200
	stepsBefore   = 5
)

// Activity counts uses and denials: in all, and in equal slices of a window.
type Activity struct {
	Uses, Denials               int64
	UsesBySlice, DenialsBySlice []int64
}

func (a *Activity) count(r row) {
	switch r.class {
	case use:
		a.Uses++
	case denial:
		a.Denials++
	}
}

func (a *Activity) place(r row, w Window) {
	from, to := w.From.UnixNano(), w.To.UnixNano()
	if r.class == decision || r.nanos < from || r.nanos > to {
		return
	}
	counts := &a.UsesBySlice
	if r.class == denial {
		counts = &a.DenialsBySlice
	}
	if *counts == nil {
		*counts = make([]int64, sliceCount)
	}
	(*counts)[min(int(float64(r.nanos-from)/float64(max(to-from, 1))*sliceCount), sliceCount-1)]++
}

// Window is a span of time, with both of its ends.
type Window struct{ From, To time.Time }

// meets takes a zero end for one that has yet to come.
func (w Window) meets(start, end time.Time) bool {
	return !start.After(w.To) && (end.IsZero() || !end.Before(w.From))
}

func (w Window) clamp(t time.Time) time.Time {
	switch {
	case t.Before(w.From):
		return w.From
	case t.After(w.To):
		return w.To
	}
	return t
}

// within cuts the window to another, whose ends stand in for those that are zero.
func (w Window) within(outer Window) Window {
	from := outer.clamp(w.From)
	return Window{from, Window{from, outer.To}.clamp(cmp.Or(w.To, outer.To))}
}

// Paging picks a page. A negative Offset means the last.
type Paging struct{ Offset, Limit int }

// Position places a page in all that matched.
type Position struct{ Offset, Matched int }

// pageOf turns to the page that has the wanted item, if that is there and no offset was given.
func pageOf[T comparable](matched []T, p Paging, wanted T) ([]T, Position) {
	last := max(len(matched)-p.Limit, 0)
	if p.Offset < 0 {
		if p.Offset = last; slices.Contains(matched[:last], wanted) {
			p.Offset = max(slices.Index(matched, wanted)-p.Limit/2, 0)
		}
	}
	if p.Offset >= len(matched) {
		p.Offset = last
	}
	return matched[p.Offset:min(p.Offset+p.Limit, len(matched))], Position{p.Offset, len(matched)}
}

// TimelineQuery selects steps.
type TimelineQuery struct {
	Window
	Paging
	// Name is a part of theirs, and Around the ID of one whose page is wanted.
	Name, Around string
	// Trouble leaves out those that were granted without escalation, had no denial and were not revoked.
	Trouble bool
}

// Timeline is a ledger, summed up for drawing.
type Timeline struct {
	Entries, Gaps, Screenshots int64
	Run, Window                Window
	Whole, Standing            Activity
	Residences                 []Residence
	Bars                       []Bar
	Position
}

// Timeline returns a page of a run's steps, and what happened around them.
func (r *Reviewer) Timeline(ctx context.Context, caller access.Caller, run string, q TimelineQuery) (t Timeline, err error) {
	err = r.withIndex(ctx, caller, run, func(x *index) error {
		t = x.timeline(q, store.Now())
		return nil
	})
	return t, err
}

func (x *index) timeline(q TimelineQuery, now time.Time) Timeline {
	t := Timeline{Entries: x.length(), Gaps: x.gaps, Screenshots: x.screenshots, Run: Window{x.started, x.latest}, Whole: x.whole, Standing: x.standing}
	if now.After(x.latest) && slices.ContainsFunc(x.bars, func(b Bar) bool { return b.State.Live() }) {
		t.Run.To = now
	}
	t.Window = q.within(t.Run)

	around, known := x.barOf[q.Around]
	if !known {
		around = inNoStep
	}
	var page []int32
	page, t.Position = pageOf(x.barsMatching(q, t.Window), q.Paging, around)
	t.Bars = make([]Bar, len(page))
	shown := map[int32]*Activity{inStanding: &t.Standing}
	var end time.Time
	for i, at := range page {
		t.Bars[i], shown[at] = x.bars[at], &t.Bars[i].Activity
		if ended := cmp.Or(t.Bars[i].EndedAt, t.Run.To); ended.After(end) {
			end = ended
		}
	}
	if t.Matched > len(page) {
		t.Window = Window{t.Bars[0].AskedAt, end}.within(t.Window)
	}

	for _, r := range x.rows {
		t.Whole.place(r, t.Run)
		if activity := shown[r.bar]; activity != nil {
			activity.place(r, t.Window)
		}
	}
	t.Residences = x.latestResidences(func(r Residence) bool { return t.Window.meets(r.StartedAt, r.EndedAt) })
	return t
}

func (x *index) barsMatching(q TimelineQuery, w Window) (matched []int32) {
	name := strings.ToLower(q.Name)
	for i, b := range x.bars {
		troubled := b.Escalated || b.Denials > 0 || b.State == refused || b.State == store.StepRevoked
		if w.meets(b.AskedAt, b.EndedAt) && (troubled || !q.Trouble) && (name == "" || b.ID == q.Name || strings.Contains(strings.ToLower(b.Name), name)) {
			matched = append(matched, int32(i))
		}
	}
	return matched
}

func (x *index) latestResidences(wanted func(Residence) bool) (found []Residence) {
	for _, r := range slices.Backward(x.residences) {
		if len(found) < maxResidences && wanted(r) {
			found = append(found, r)
		}
	}
	slices.Reverse(found)
	return found
}

// Residences returns a sandbox's latest executions, oldest first.
func (r *Reviewer) Residences(ctx context.Context, caller access.Caller, id string) (found []Residence, err error) {
	sandbox, err := caller.FindSandbox(ctx, r.db(), id, access.ToRead)
	if err != nil {
		return nil, err
	}
	err = r.withIndex(ctx, caller, sandbox.Run, func(x *index) error {
		found = x.latestResidences(func(r Residence) bool { return r.Sandbox == id })
		return nil
	})
	return found, err
}

// Before returns a step, with the few that its run asked for before it.
// Those are nil if they cannot be told at once.
func (r *Reviewer) Before(ctx context.Context, caller access.Caller, id string) (step store.Step, before []Bar, err error) {
	if step, _, err = caller.FindStep(ctx, r.db(), id, access.ToRead); err != nil {
		return step, nil, err
	}
	// An agent can make its ledger slow to read, which must not keep its request from being shown. What has been read is kept.
	const patience = 3 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = r.withIndex(ctx, caller, step.Run, func(x *index) error {
		at := x.barOf[id]
		before = append([]Bar{}, x.bars[max(at-stepsBefore, 0):at]...)
		return nil
	})
	return step, before, nil
}
