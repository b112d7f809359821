package bridge

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/host/gateway"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// patience is how long a question waits for a worker to take it, which covers a restart.
const patience = 25 * time.Second

var errUnreachable = errors.New("the control plane cannot be reached")

// questions are those for the control plane. The worker fetches them, since a host has no way out.
type questions struct {
	outbox chan *pb.Ask
	enough chan struct{}

	mu      sync.Mutex
	asked   uint64
	waiting map[uint64]*waiter
}

// waiter gets one answer, or nil if the worker that took the question has gone.
type waiter struct {
	answer chan *pb.Answer
	// carrier is nil until a worker has taken it.
	carrier *connect.ServerStream[pb.Ask]
}

func newQuestions() questions {
	return questions{outbox: make(chan *pb.Ask), enough: make(chan struct{}), waiting: map[uint64]*waiter{}}
}

func (q *questions) noteCarrier(id uint64, carrier *connect.ServerStream[pb.Ask]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if w := q.waiting[id]; w != nil {
		w.carrier = carrier
	}
}

func (q *questions) abandon(carrier *connect.ServerStream[pb.Ask]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for id, w := range q.waiting {
		if w.carrier == carrier {
			delete(q.waiting, id)
			w.answer <- nil
		}
	}
}

func (q *questions) answer(id uint64, answer *pb.Answer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if w := q.waiting[id]; w != nil {
		delete(q.waiting, id)
		w.answer <- answer
	}
}

// ask returns the control plane's answer, which may be a refusal.
func (b *Bridge) ask(ctx context.Context, question *pb.Ask) (*pb.Answer, error) {
	q, w := &b.questions, &waiter{answer: make(chan *pb.Answer, 1)}
	q.mu.Lock()
	q.asked++
	id := q.asked
	q.waiting[id] = w
	q.mu.Unlock()
	defer q.answer(id, nil)

	question.Id = id
	select {
	case q.outbox <- question:
	case <-time.After(patience):
		return nil, errUnreachable
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case answer := <-w.answer:
		if answer == nil {
			return nil, errUnreachable
		}
		if answer.GetStep() != "" {
			b.steps.Load().awaitGrant(ctx, answer.GetStep())
		}
		return answer, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Asks hands questions to the worker. When it goes, so do the answers that it would have brought. The rest wait for the next.
func (b *Bridge) Asks(ctx context.Context, _ *pb.AsksRequest, stream *connect.ServerStream[pb.Ask]) error {
	q := &b.questions
	for {
		select {
		case question := <-q.outbox:
			q.noteCarrier(question.GetId(), stream)
			if err := stream.Send(question); err != nil {
				q.abandon(stream)
				return err
			}
		case <-q.enough:
			time.AfterFunc(patience, func() { q.abandon(stream) })
			return nil
		case <-ctx.Done():
			q.abandon(stream)
			return nil
		}
	}
}

// EndAsks has Asks hand out no more.
func (b *Bridge) EndAsks(ctx context.Context, _ *pb.EndAsksRequest) (*pb.EndAsksResponse, error) {
	select {
	case b.questions.enough <- struct{}{}:
		return &pb.EndAsksResponse{}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Reply takes an answer from the worker.
func (b *Bridge) Reply(_ context.Context, answer *pb.Answer) (*pb.ReplyResponse, error) {
	b.questions.answer(answer.GetId(), answer)
	return &pb.ReplyResponse{}, nil
}

// spend returns once the cost is in the control plane's database. A host keeps no allowance, so a crash can return none.
func (b *Bridge) spend(ctx context.Context, owner gateway.Owner, cost budget.Amounts) error {
	encoded, err := json.Marshal(cost)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	answer, err := b.ask(ctx, &pb.Ask{Step: owner.Step, Question: &pb.Ask_Spend{Spend: encoded}})
	if answer.GetCode() == "budget_exhausted" {
		return &budget.Exhausted{Reason: answer.GetDetail()}
	}
	return refusalIn(answer, err)
}

func (b *Bridge) hold(ctx context.Context, owner gateway.Owner, needs capability.Capability) error {
	encoded, err := json.Marshal(needs)
	if err != nil {
		return err
	}
	return refusalIn(b.ask(ctx, &pb.Ask{Step: owner.Step, Question: &pb.Ask_Held{Held: &pb.Held{Command: owner.Command, Needs: encoded}}}))
}

func refusalIn(answer *pb.Answer, err error) error {
	if err == nil && answer.GetCode() != "" {
		return errors.New(answer.GetDetail())
	}
	return err
}
