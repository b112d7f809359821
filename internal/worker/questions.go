//go:build linux

package worker

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// maxQuestions is how many of one host's are with the control plane at once. The rest wait their turn.
const maxQuestions = 128

// carryQuestions takes a host's questions to the control plane, and the answers back, until ctx ends.
func (w *Worker) carryQuestions(ctx context.Context, e *execution) {
	for ; ctx.Err() == nil; pause(ctx, retryPause) {
		w.carryUntilBroken(ctx, e)
	}
}

func (w *Worker) carryUntilBroken(ctx context.Context, e *execution) {
	var asking errgroup.Group
	asking.SetLimit(maxQuestions)
	defer asking.Wait() //nolint:errcheck // none fails
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	questions, err := e.host.Asks(ctx, &pb.AsksRequest{})
	if err != nil {
		return
	}
	defer questions.Close()
	for questions.Receive() {
		question := questions.Msg()
		asking.Go(func() error {
			answer, err := w.config.Control.Consult(ctx, &pb.ConsultRequest{Execution: e.journal.execution, Ask: question})
			if err != nil {
				answer = &pb.Answer{Code: "unavailable", Detail: "the control plane did not answer"}
			}
			answer.Id = question.GetId()
			_, _ = e.host.Reply(ctx, answer) // a host that gets no answer refuses
			return nil
		})
	}
}
