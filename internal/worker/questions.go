//go:build linux

package worker

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// maxQuestions is how many of one host's are with the control plane at once. The rest wait their turn.
const maxQuestions = 128

// carryQuestions takes a host's questions to the control plane, and the answers back, until ctx ends or the worker is closed.
func (w *Worker) carryQuestions(ctx context.Context, e *execution) {
	for ; ctx.Err() == nil && w.carrying.TryRLock(); pause(ctx, retryPause) {
		w.carryUntilBroken(ctx, e)
		w.carrying.RUnlock()
	}
}

// finishQuestions answers those that hosts have handed over, and leaves the others to the next worker. A held request's is given up.
func (w *Worker) finishQuestions() {
	const patience = 10 * time.Second
	defer time.AfterFunc(patience, w.end).Stop()
	w.askNoMore()
	w.carrying.Lock()
}

func (w *Worker) carryUntilBroken(ctx context.Context, e *execution) {
	var asking errgroup.Group
	asking.SetLimit(maxQuestions)
	defer asking.Wait() //nolint:errcheck // none fails
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A host's first question begins the stream, so this must not wait for that.
	defer context.AfterFunc(w.asking, func() { _, _ = e.host.EndAsks(ctx, &pb.EndAsksRequest{}) })() // otherwise patience ends it
	questions, err := e.host.Asks(ctx, &pb.AsksRequest{})
	if err != nil {
		return
	}
	defer questions.Close()
	for questions.Receive() {
		question := questions.Msg()
		asking.Go(func() error {
			_, _ = e.host.Reply(ctx, w.consult(ctx, e, question)) // a host that gets no answer refuses
			return nil
		})
	}
	if questions.Err() == nil {
		_ = asking.Wait()
	}
}

func (w *Worker) consult(ctx context.Context, e *execution, question *pb.Ask) *pb.Answer {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if question.GetHeld() != nil {
		defer context.AfterFunc(w.asking, cancel)()
	}
	answer, err := w.config.Control.Consult(ctx, &pb.ConsultRequest{Execution: e.journal.execution, Ask: question})
	if err != nil {
		answer = &pb.Answer{Code: "unavailable", Detail: "the control plane did not answer"}
	}
	answer.Id = question.GetId()
	return answer
}
