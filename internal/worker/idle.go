//go:build linux

package worker

import (
	"sync/atomic"
	"time"

	"github.com/writ-sandbox/writ/internal/wire/lease"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// activity is what keeps an execution from being idle: calls, and what its journal records.
type activity struct {
	calls atomic.Int64
	// latest is on the lease's clock.
	latest atomic.Int64
}

func (a *activity) touch() { a.latest.Store(int64(lease.Now())) }

func (a *activity) begin() (end func()) {
	a.calls.Add(1)
	return func() {
		a.touch()
		a.calls.Add(-1)
	}
}

func (w *Worker) idle() (all []*pb.Idle) {
	for _, e := range w.all() {
		if !e.serving() || e.activity.calls.Load() > 0 {
			continue
		}
		if quiet := lease.Now() - time.Duration(e.activity.latest.Load()); quiet >= time.Second {
			all = append(all, &pb.Idle{Execution: e.journal.execution, Seconds: int64(quiet.Seconds())})
		}
	}
	return all
}
