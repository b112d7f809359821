//go:build linux

package inside

import (
	"errors"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// hostDelay is how long after the guest's start a host that allows requests may still be about to call.
const hostDelay = 2 * time.Second

var errOff = errors.New("this run's policy does not allow steps from inside: it needs steps_from_inside: true")

// host is one call of the host's, which questions share.
type host struct {
	// sending guards stream, which is nil once the call has ended.
	sending sync.Mutex
	stream  *connect.BidiStream[pb.InsideAnswer, pb.InsideQuestion]
	gone    chan struct{}

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan *pb.InsideAnswer
}

// ServeHost sends questions over the stream until it ends.
func (d *Desk) ServeHost(stream *connect.BidiStream[pb.InsideAnswer, pb.InsideQuestion]) error {
	h := &host{stream: stream, gone: make(chan struct{}), waiting: map[uint64]chan *pb.InsideAnswer{}}
	d.mu.Lock()
	d.host = h
	d.mu.Unlock()
	d.greet()
	defer func() {
		close(h.gone)
		h.sending.Lock()
		defer h.sending.Unlock()
		h.stream = nil
	}()
	for {
		answer, err := stream.Receive()
		if err != nil {
			return err
		}
		h.mu.Lock()
		if waiter := h.waiting[answer.GetId()]; waiter != nil {
			delete(h.waiting, answer.GetId())
			waiter <- answer
		}
		h.mu.Unlock()
	}
}

func (d *Desk) findHost() (*host, error) {
	<-d.greeted
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.host == nil {
		return nil, errOff
	}
	return d.host, nil
}

// ask numbers a question that has no ID. A failure to get through is a refusal.
func (h *host) ask(question *pb.InsideQuestion) *pb.InsideAnswer {
	answered := make(chan *pb.InsideAnswer, 1)
	h.mu.Lock()
	if question.GetId() == 0 {
		h.lastID++
		question.Id = h.lastID
	}
	h.waiting[question.GetId()] = answered
	h.mu.Unlock()

	h.sending.Lock()
	sent := h.stream != nil && h.stream.Send(question) == nil
	h.sending.Unlock()
	if sent {
		select {
		case answer := <-answered:
			return answer
		case <-h.gone:
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.waiting, question.GetId())
	return &pb.InsideAnswer{Refusal: "the host no longer takes requests from inside"}
}
