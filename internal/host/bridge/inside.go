package bridge

import (
	"context"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/time/rate"

	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	// Even a refusal is a durable entry of the ledger, so requests are paced.
	insideRate, insideBurst = 20, 100
	// insideFraming is what a question has besides its request.
	insideFraming = 64
	// minRenewalPause also paces the retries while the control plane is away.
	minRenewalPause = 200 * time.Millisecond
	closePatience   = 3 * GuestDeadline
)

// insideStream is the guest's end of the talk.
type insideStream interface {
	Receive() (*pb.InsideQuestion, error)
	Send(*pb.InsideAnswer) error
}

// insiders are the steps that a guest has asked for and not yet released.
type insiders struct {
	ask func(context.Context, *pb.Ask) (*pb.Answer, error)
	// left is how long a step is still open for.
	left func(step string) time.Duration
	pace *rate.Limiter

	sending sync.Mutex
	guest   insideStream

	mu       sync.Mutex
	releases map[uint64]context.CancelFunc
}

// serveInside passes standing processes' requests for steps on to the control plane, for as long as the guest behaves.
func (b *Bridge) serveInside() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	guest := pb.NewGuestServiceClient(guard.Caller{Transport: b.config.Guest}, "http://guest",
		connect.WithReadMaxBytes(layout.MaxInsideRequest+insideFraming), connect.WithAcceptCompression("gzip", nil, nil))
	// Sending nothing starts the call.
	if stream, err := guest.Inside(ctx); err == nil && stream.Send(nil) == nil {
		serveInsiders(ctx, stream, b.ask, b.steps.Load().left)
	}
}

// serveInsiders returns when the stream ends or breaks a rule. The end of ctx then closes the steps.
func serveInsiders(ctx context.Context, guest insideStream, ask func(context.Context, *pb.Ask) (*pb.Answer, error), left func(string) time.Duration) {
	in := &insiders{ask: ask, left: left, guest: guest, pace: rate.NewLimiter(insideRate, insideBurst), releases: map[uint64]context.CancelFunc{}}
	for {
		if question, err := guest.Receive(); err != nil || !in.take(ctx, question) {
			return
		}
	}
}

// take reports false for a question that the agent would never send.
func (in *insiders) take(ctx context.Context, question *pb.InsideQuestion) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	id := question.GetId()
	release, known := in.releases[id]
	if question.GetRelease() && known {
		release()
		return true
	}
	if question.GetRelease() || known || len(in.releases) >= layout.MaxInsideSteps || len(question.GetRequest()) > layout.MaxInsideRequest {
		return false
	}
	wanted, release := context.WithCancel(ctx)
	in.releases[id] = release
	go func() {
		defer release()
		refusal := in.hold(ctx, wanted, question)
		// The place is kept until it is this answer's turn, so a guest that reads none cannot pile them up.
		in.sending.Lock()
		defer in.sending.Unlock()
		in.mu.Lock()
		delete(in.releases, id)
		in.mu.Unlock()
		_ = in.guest.Send(&pb.InsideAnswer{Id: id, Refusal: strings.ToValidUTF8(refusal, "\uFFFD")}) // Receive fails too
	}()
	return true
}

// hold opens a step, keeps it while it is wanted, and closes it. It returns the first refusal on the way.
func (in *insiders) hold(ctx, wanted context.Context, question *pb.InsideQuestion) (refusal string) {
	if err := in.pace.Wait(wanted); err != nil {
		return err.Error()
	}
	// A release does not cut this short, or the guest could leave any number of requests waiting.
	opened, err := in.open(ctx, question)
	if refusal := refusalOf(opened, err); refusal != "" {
		return refusal
	}
	in.sending.Lock()
	err = in.guest.Send(&pb.InsideAnswer{Id: question.GetId(), Step: opened.GetStep()})
	in.sending.Unlock()
	if err == nil && question.GetRenew() {
		refusal = in.renew(wanted, opened.GetStep(), time.Duration(opened.GetTtlMs())*time.Millisecond)
	}
	<-wanted.Done()
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), closePatience)
	defer cancel()
	// If this fails, the step's deadline still ends it.
	_, _ = in.ask(closing, &pb.Ask{Step: opened.GetStep(), Question: &pb.Ask_Close{Close: true}})
	return refusal
}

func (in *insiders) open(ctx context.Context, question *pb.InsideQuestion) (*pb.Answer, error) {
	step := question.GetInherited()
	if step == "" {
		return in.ask(ctx, &pb.Ask{Question: &pb.Ask_Open{Open: question.GetRequest()}})
	}
	if left := in.left(step); left > 0 {
		return &pb.Answer{Step: step, TtlMs: left.Milliseconds()}, nil
	}
	return &pb.Answer{Code: "step_ended", Detail: "it was not granted to this execution"}, nil
}

// renew returns when the step is no longer wanted, or with why it cannot be kept.
func (in *insiders) renew(wanted context.Context, step string, ttl time.Duration) (refusal string) {
	for deadline := time.Now().Add(ttl); time.Now().Before(deadline); {
		select {
		case <-wanted.Done():
			return refusal
		case <-time.After(max(time.Until(deadline)/2, minRenewalPause)):
		}
		answer, err := in.ask(wanted, &pb.Ask{Step: step, Question: &pb.Ask_Renew{Renew: true}})
		if wanted.Err() != nil {
			return refusal
		}
		if refusal = refusalOf(answer, err); refusal == "" {
			deadline = time.Now().Add(time.Duration(answer.GetTtlMs()) * time.Millisecond)
		} else if err == nil {
			break
		}
	}
	return refusal
}

func refusalOf(answer *pb.Answer, err error) string {
	switch {
	case err != nil:
		return "the control plane cannot be reached"
	case answer.GetCode() != "":
		return answer.GetDetail() + " (" + answer.GetCode() + ")"
	}
	return ""
}
