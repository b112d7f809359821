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
	// replaced is closed when the host of a later execution has called.
	replaced chan struct{}

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan *pb.InsideAnswer
}

// ServeHost sends questions over the stream until it ends.
func (d *Desk) ServeHost(stream *connect.BidiStream[pb.InsideAnswer, pb.InsideQuestion]) error {
	h := &host{stream: stream, gone: make(chan struct{}), replaced: make(chan struct{}), waiting: map[uint64]chan *pb.InsideAnswer{}}
	d.mu.Lock()
	if d.host != nil {
		close(d.host.replaced)
	}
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

// findHost waits, after a restore, for the new host to call.
func (d *Desk) findHost() (*host, error) {
	const activation = time.Minute
	for <-d.greeted; ; {
		d.mu.Lock()
		h := d.host
		d.mu.Unlock()
		if h == nil {
			return nil, errOff
		}
		if !h.isGone() {
			return h, nil
		}
		select {
		case <-h.replaced:
		case <-time.After(activation):
			return nil, errOff
		}
	}
}

func (h *host) isGone() bool {
	select {
	case <-h.gone:
		return true
	default:
		return false
	}
}

// keep has each later host take a granted step over until it is unwanted, and then releases it. It returns why it could not be kept.
func (d *Desk) keep(h *host, granted *pb.InsideAnswer, renew bool, unwanted <-chan struct{}) (refusal string) {
	for step := granted.GetStep(); ; {
		select {
		case <-h.gone:
		case <-unwanted:
			if closed := h.ask(&pb.InsideQuestion{Id: granted.GetId(), Release: true}); !h.isGone() {
				return closed.GetRefusal()
			}
		}
		var err error
		if h, err = d.findHost(); err != nil {
			return err.Error()
		}
		if granted = h.ask(&pb.InsideQuestion{Inherited: step, Renew: renew}); granted.GetStep() == "" && !h.isGone() {
			return granted.GetRefusal()
		}
	}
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
	return &pb.InsideAnswer{Refusal: "the sandbox was paused, moved or forked while it was being decided; ask again"}
}
