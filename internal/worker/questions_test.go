//go:build linux

package worker_test

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/worker"
)

// askingHost has a cost to pay and a request held, and keeps each answer in a file.
type askingHost struct {
	pb.UnimplementedHostServiceHandler
	enough chan struct{}
}

func (h askingHost) Asks(_ context.Context, _ *pb.AsksRequest, stream *connect.ServerStream[pb.Ask]) error {
	_ = stream.Send(&pb.Ask{Id: 1, Question: &pb.Ask_Spend{}})
	_ = stream.Send(&pb.Ask{Id: 2, Question: &pb.Ask_Held{Held: &pb.Held{}}})
	<-h.enough
	return nil
}

func (h askingHost) EndAsks(context.Context, *pb.EndAsksRequest) (*pb.EndAsksResponse, error) {
	close(h.enough)
	return &pb.EndAsksResponse{}, nil
}

func (askingHost) Reply(_ context.Context, answer *pb.Answer) (*pb.ReplyResponse, error) {
	return &pb.ReplyResponse{}, os.WriteFile(fmt.Sprint("answer", answer.GetId()), []byte(answer.GetCode()), 0o600)
}

// slowControl takes as long over a question as a busy database may.
type slowControl struct {
	*control
	asked chan struct{}
}

func (c slowControl) Consult(ctx context.Context, _ *pb.ConsultRequest) (*pb.Answer, error) {
	c.asked <- struct{}{}
	select {
	case <-time.After(4 * time.Second):
		return &pb.Answer{}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func TestAStopWaitsForASlowPaymentButNotForAnApproval(t *testing.T) {
	m := newMachine(t)
	m.asks = true
	m.leave(routeAt(1))
	config, asked := m.config(), make(chan struct{})
	config.Control = slowControl{m.control, asked}
	w, err := worker.New(config)
	ok(t, err)
	ok(t, w.Join(t.Context(), "unused"))
	<-asked
	<-asked
	w.Close()
	for name, want := range map[string]string{"host/answer1": "", "host/answer2": "unavailable"} {
		if code, err := os.ReadFile(m.path(name)); err != nil || string(code) != want {
			t.Errorf("%s is %q, not %q: %v", name, code, want, err)
		}
	}
}
