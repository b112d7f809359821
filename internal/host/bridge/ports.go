package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

// Limits on a sandbox's ports together. Each connection is an entry of the ledger.
const (
	MaxPortConnections  = 512
	portRate, portBurst = 200, 1000
	// halfOpen is how long a guest may stay silent once a TCP caller has stopped sending, which is also how a caller leaves.
	halfOpen = time.Minute
)

// portConnection is a caller's connection to a port of a step, or of standing.
type portConnection struct {
	port int
	cut  context.CancelFunc
}

// connectPort opens nothing in the guest unless the step whose process listens there holds the port.
func (b *Bridge) connectPort(w http.ResponseWriter, r *http.Request) {
	port, s := guard.Grant(r.Context()).Port, b.steps.Load()
	if !b.portPace.Allow() {
		relay.Fail(w, r, connect.CodeResourceExhausted, fmt.Errorf("the sandbox's ports take %d connections a second", portRate))
		return
	}
	leave := b.door.enter(w, r, port.Protocol == grant.HTTP)
	if leave == nil {
		return
	}
	defer leave()
	ctx, cut := context.WithCancel(r.Context())
	defer cut()
	connection := &portConnection{port.Number, cut}
	seen := ledger.Observation{Kind: ledger.Use, Action: ledger.Action{Protocol: string(capability.ServicePort), Method: port.Protocol, Port: port.Number}}
	denial := s.checkPortOfAny(port.Number)
	if denial == nil {
		owner, err := b.findListener(ctx, port.Number)
		if err != nil {
			relay.Fail(w, r, connect.CodeNotFound, fmt.Errorf("no process of one open step, or of standing, listens on port %d", port.Number))
			return
		}
		if denial = s.attach(owner.GetStep(), connection); denial == nil {
			defer s.detach(owner.GetStep(), connection)
		}
		seen.Step, seen.Command = owner.GetStep(), owner.GetCommand()
	}
	if denial != nil {
		seen.Kind, seen.Code, seen.Reason, seen.Needs = ledger.Denial, denial.Code, denial.Reason, denial.Needs
	}
	switch err := b.config.Journal.Record(seen); {
	case denial != nil:
		relay.Fail(w, r, connect.CodePermissionDenied, errors.New(denial.Reason))
	case err != nil:
		relay.Fail(w, r, connect.CodeResourceExhausted, err)
	default:
		b.join(ctx, w, r, port)
	}
}

func (b *Bridge) findListener(ctx context.Context, port int) (*pb.FindOwnerResponse, error) {
	const maxID = 64
	owner, err := b.guest.FindListener(ctx, &pb.FindListenerRequest{Port: uint32(port)})
	if err == nil && (len(owner.GetCommand()) > maxID || !b.steps.Load().isOpen(owner.GetStep())) {
		err = errStepEnded
	}
	return owner, err
}

func (b *Bridge) join(ctx context.Context, w http.ResponseWriter, r *http.Request, port grant.Port) {
	ctx, cut := context.WithCancel(ctx)
	defer cut()
	body, toGuest := io.Pipe()
	defer toGuest.Close()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprint("http://guest", layout.ConnectPrefix, port.Number), body)
	if err != nil {
		relay.Reject(w, r, err)
		return
	}
	response, err := b.leased.RoundTrip(request)
	if err != nil {
		relay.Reject(w, r, err)
		return
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		relay.Fail(w, r, connect.CodeNotFound, fmt.Errorf("port %d does not accept connections on the sandbox's loopback", port.Number))
	} else if caller, err := relay.AcceptTunnel(w); err == nil {
		guest := &guestConnection{from: response.Body, to: toGuest, cut: cut}
		if port.Protocol == grant.TCP {
			guest.patience = halfOpen
		}
		relay.Splice(ctx, caller, guest)
	}
}

// guestConnection is the two bodies of a call to the agent.
type guestConnection struct {
	from io.ReadCloser
	to   *io.PipeWriter
	// silence calls cut once the caller has stopped sending, and the guest has then sent nothing for patience.
	cut      func()
	patience time.Duration
	silence  atomic.Pointer[time.Timer]
}

func (c *guestConnection) Read(data []byte) (int, error) {
	if silence := c.silence.Load(); silence != nil {
		silence.Reset(c.patience)
	}
	return c.from.Read(data)
}

func (c *guestConnection) Write(data []byte) (int, error) { return c.to.Write(data) }

func (c *guestConnection) CloseWrite() error {
	c.silence.Store(time.AfterFunc(c.patience, c.cut))
	return c.to.Close()
}

func (c *guestConnection) Close() error {
	return errors.Join(c.to.CloseWithError(net.ErrClosed), c.from.Close())
}

// checkPortOfAny returns standing's denial unless it, or some open step, holds the port.
func (s *steps) checkPortOfAny(port int) *capability.Denial {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, st := range s.known {
		if st.authority != nil && st.authority.CheckPort(port) == nil {
			return nil
		}
	}
	return s.known[standing].authority.CheckPort(port)
}

// attach makes the end of the step, or of its right to the port, cut the connection.
func (s *steps) attach(id string, connection *portConnection) *capability.Denial {
	s.mu.Lock()
	defer s.mu.Unlock()
	st := cmp.Or(s.known[id], &step{})
	denial := cmp.Or(st.authority, &capability.Authority{}).CheckPort(connection.port)
	if denial == nil {
		st.ports = append(st.ports, connection)
	}
	return denial
}

func (s *steps) detach(id string, connection *portConnection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if st := s.known[id]; st != nil {
		st.ports = slices.DeleteFunc(st.ports, func(other *portConnection) bool { return other == connection })
	}
}

// setAuthority cuts the connections to ports that are no longer held. A nil authority holds none.
func (s *steps) setAuthority(st *step, authority *capability.Authority) {
	s.mu.Lock()
	defer s.mu.Unlock()
	st.authority = authority
	for _, connection := range st.ports {
		if authority == nil || authority.CheckPort(connection.port) != nil {
			connection.cut()
		}
	}
}
