package bridge

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// insideScene plays both the guest and the control plane.
type insideScene struct {
	questions chan *pb.InsideQuestion
	answers   chan *pb.InsideAnswer
	ctx       context.Context

	mu       sync.Mutex
	asked    []string
	renewals []error // what the next ones meet
}

var errNoMoreSteps = errors.New("no more steps")

func playInside(t *testing.T, play func(*testing.T, *insideScene)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		s := &insideScene{questions: make(chan *pb.InsideQuestion, 1000), answers: make(chan *pb.InsideAnswer, 1000), ctx: ctx}
		go func() {
			defer cancel()
			serveInsiders(ctx, s, s.ask, nil)
		}()
		defer close(s.questions)
		play(t, s)
	})
}

func (s *insideScene) Receive() (*pb.InsideQuestion, error) {
	if question, open := <-s.questions; open {
		return question, nil
	}
	return nil, io.EOF
}

func (s *insideScene) Send(answer *pb.InsideAnswer) error {
	s.answers <- answer
	return nil
}

func (s *insideScene) ask(_ context.Context, question *pb.Ask) (*pb.Answer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	switch {
	case question.GetClose():
		s.asked = append(s.asked, "close:"+question.GetStep())
	case question.GetRenew():
		s.asked = append(s.asked, "renew:"+question.GetStep())
		if len(s.renewals) > 0 {
			err, s.renewals = s.renewals[0], s.renewals[1:]
		}
	default:
		s.asked = append(s.asked, "open")
		if len(question.GetOpen()) == 0 {
			err = errNoMoreSteps
		}
	}
	if errors.Is(err, errNoMoreSteps) {
		return &pb.Answer{Code: "budget_exhausted", Detail: err.Error()}, nil
	}
	return &pb.Answer{Step: "s", TtlMs: 8000}, err
}

func (s *insideScene) history() string {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.asked, " ")
}

func TestInsideStepIsRenewedUntilThatIsRefused(t *testing.T) {
	playInside(t, func(t *testing.T, s *insideScene) {
		s.renewals = []error{io.EOF, nil, errNoMoreSteps}
		s.questions <- &pb.InsideQuestion{Id: 1, Request: []byte("{}"), Renew: true}
		<-s.answers
		time.Sleep(time.Hour)
		s.questions <- &pb.InsideQuestion{Id: 1, Release: true}
		if last, got := <-s.answers, s.history(); got != "open renew:s renew:s renew:s close:s" || !strings.Contains(last.GetRefusal(), "budget_exhausted") {
			t.Fatal(got, last)
		}
	})
}

func TestInsideGuestThatBreaksARuleLosesItsSteps(t *testing.T) {
	var tooMany []*pb.InsideQuestion
	for id := range uint64(layout.MaxInsideSteps) {
		tooMany = append(tooMany, &pb.InsideQuestion{Id: id + 2, Request: []byte("{}")})
	}
	for name, questions := range map[string][]*pb.InsideQuestion{
		"too many": tooMany, "an ID in use": {{Id: 1}}, "an unknown release": {{Id: 2, Release: true}},
		"too large": {{Id: 2, Request: make([]byte, layout.MaxInsideRequest+1)}},
	} {
		playInside(t, func(t *testing.T, s *insideScene) {
			for _, question := range slices.Concat([]*pb.InsideQuestion{{Id: 1, Request: []byte("{}")}}, questions) {
				s.questions <- question
				synctest.Wait()
			}
			if got := s.history(); s.ctx.Err() == nil || strings.Count(got, "open") != len(questions) || strings.Count(got, "close") != len(questions) {
				t.Errorf("%s: %s", name, got)
			}
		})
	}
}

func TestInsideRequestsArePaced(t *testing.T) {
	playInside(t, func(t *testing.T, s *insideScene) {
		start := time.Now()
		for range insideBurst + 2*insideRate {
			s.questions <- &pb.InsideQuestion{Id: 1}
			<-s.answers
		}
		if time.Since(start) < time.Second {
			t.Fatal("nothing waited")
		}
	})
}
