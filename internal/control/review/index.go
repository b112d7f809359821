package review

import (
	"cmp"
	"fmt"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// Standing names, in place of a step, what was done outside any.
const Standing = "standing"

// refused is the state of a request that never became a step.
const refused store.StepState = "refused"

// Bar is the course of one capability request.
type Bar struct {
	ID, Name, Sandbox           string
	State                       store.StepState
	AskedAt, GrantedAt, EndedAt time.Time
	Seq, Number                 int64
	Escalated                   bool
	DecidedBy                   string
	Activity
}

// Residence is the course of one execution.
type Residence struct {
	identity.Route
	StartedAt, EndedAt         time.Time
	Origin, By, Ending, Reason string
}

// class is what a row keeps of its entry's kind.
type class uint8

const (
	decision class = iota
	use
	denial
)

// The values of row.bar that are no position.
const (
	inStanding = -1
	inNoStep   = -2
)

// row is what is kept of each entry. Rows never change.
type row struct {
	nanos, bytesOut int64
	bar             int32
	class           class
	screenshot      bool
	// costsRequest and hasSums say what a use has spent.
	costsRequest, hasSums bool
}

// index is a ledger's outline. It only grows, as the ledger does.
type index struct {
	rows       []row
	bars       []Bar
	barOf      map[string]int32
	residences []Residence
	// resident is the position of each sandbox's latest execution.
	resident                   map[string]int
	standing, whole            Activity
	granted, gaps, screenshots int64
	started, latest            time.Time
}

func newIndex() *index { return &index{barOf: map[string]int32{}, resident: map[string]int{}} }

func (x *index) length() int64 { return int64(len(x.rows)) }

// weight counts a bar or an execution as the rows that would take its room, and a share for the index itself.
func (x *index) weight() int { return 2000 + len(x.rows) + 16*(len(x.bars)+len(x.residences)) }

func (x *index) add(e ledger.Entry) error {
	if len(x.rows) == 0 {
		x.started = e.Time
	}
	if e.Time.After(x.latest) {
		x.latest = e.Time
	}
	cost := history.Cost(e)
	r := row{
		nanos: e.Time.UnixNano(), bar: x.barFor(e), screenshot: len(e.Screenshot) > 0,
		bytesOut: cost.BytesOut, costsRequest: cost.Requests > 0, hasSums: len(cost.Sums) > 0,
	}
	switch e.Kind {
	case ledger.Use:
		r.class = use
	case ledger.Denial:
		r.class = denial
	case ledger.ExecutionStarted, ledger.ExecutionEnded:
		x.reside(e)
	case ledger.StepGranted:
		x.granted++
		x.bars[r.bar].Number = x.granted
	case ledger.Gap, ledger.Throttled:
		x.gaps++
	}
	if r.screenshot {
		x.screenshots++
	}
	x.whole.count(r)
	if r.bar >= 0 {
		x.bars[r.bar].count(r)
		x.bars[r.bar].follow(e)
	} else if r.class != decision {
		r.bar = inStanding
		x.standing.count(r)
	}
	x.rows = append(x.rows, r)
	return nil
}

// barFor begins a bar only at an entry of the control plane's own, since a host may name any step.
func (x *index) barFor(e ledger.Entry) int32 {
	if at, known := x.barOf[e.Step]; known {
		return at
	}
	if e.Kind != ledger.StepGranted && e.Kind != ledger.StepRefused && e.Kind != ledger.EscalationRequested {
		return inNoStep
	}
	id := cmp.Or(e.Step, fmt.Sprint("#", e.Seq))
	x.barOf[id] = int32(len(x.bars))
	x.bars = append(x.bars, Bar{ID: id, Name: e.Name, Sandbox: e.Sandbox, State: store.StepPending, AskedAt: e.Time, Seq: e.Seq})
	return x.barOf[id]
}

// follow leaves an open step open when its renewal is refused.
func (b *Bar) follow(e ledger.Entry) {
	waits := b.State == store.StepPending
	switch e.Kind {
	case ledger.EscalationRequested:
		b.Escalated = true
	case ledger.EscalationDecided:
		if b.DecidedBy = e.By; waits && e.Decision == ledger.Denied {
			b.State, b.EndedAt = store.StepDenied, e.Time
		}
	case ledger.StepRefused:
		if waits {
			b.State, b.EndedAt = refused, e.Time
		}
	case ledger.StepGranted:
		b.State, b.GrantedAt = store.StepOpen, e.Time
	case ledger.StepClosed:
		b.State, b.EndedAt = store.StepClosed, e.Time
	case ledger.StepRevoked:
		b.State, b.EndedAt = store.StepRevoked, e.Time
	case ledger.StepExpired:
		if b.State, b.EndedAt = store.StepExpired, e.Time; !e.ExpiresAt.IsZero() && e.ExpiresAt.Before(e.Time) {
			b.EndedAt = e.ExpiresAt
		}
	}
}

func (x *index) reside(e ledger.Entry) {
	var last *Residence
	if at, known := x.resident[e.Sandbox]; known {
		last = &x.residences[at]
	}
	if e.Kind == ledger.ExecutionEnded {
		// A paused sandbox that is deleted ends a second time.
		if last != nil && last.EndedAt.IsZero() {
			last.EndedAt, last.Ending, last.Reason = e.Time, e.Code, e.Reason
		}
		return
	}
	if last != nil && e.Reason == ledger.Moved {
		last.Ending = ledger.Moved
	}
	next := Residence{Route: *cmp.Or(e.Execution, &identity.Route{}), StartedAt: e.Time, Origin: cmp.Or(e.Reason, "started"), By: e.By}
	next.Sandbox, x.resident[e.Sandbox] = e.Sandbox, len(x.residences)
	x.residences = append(x.residences, next)
}
