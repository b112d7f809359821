package bridge

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

// drainPatience is how long a hold waits for calls that could not be repeated elsewhere.
const drainPatience = 2 * time.Second

// resumable are the calls that the control plane takes up again at the next execution, so a hold need not wait for them.
var resumable = []string{
	pb.CommandServiceRunProcedure, pb.CommandServiceAttachProcedure, pb.CommandServiceInputProcedure, pb.FileServiceReadProcedure, pb.FileServiceWatchProcedure,
}

// door lets calls and traffic through, unless the worker has lost its lease or the execution is held for a pause or a move.
type door struct {
	awaitLease func(context.Context) error
	// Visitors of ports have places of their own, so that they cannot shut a sandbox's owner out.
	calls, ports chan struct{}

	mu    sync.Mutex
	held  bool
	short int
	// drained is closed when the last short call of a held door leaves.
	drained chan struct{}
	// reopened is not nil while traffic is stopped.
	reopened atomic.Pointer[chan struct{}]
}

// enter admits a call for the guest, or answers it.
func (d *door) enter(w http.ResponseWriter, r *http.Request, short bool) (leave func()) {
	// An acknowledgement takes no place, since the streams that hold them all may be waiting for it.
	free, places := func() {}, d.calls
	if strings.HasPrefix(r.URL.Path, guard.PortService) {
		places = d.ports
	}
	if r.URL.Path != pb.CommandServiceAcknowledgeProcedure {
		select {
		case places <- struct{}{}:
			free = func() { <-places }
		default:
			relay.Fail(w, r, connect.CodeResourceExhausted, fmt.Errorf("the sandbox has %d such calls open, which is the limit", cap(places)))
			return nil
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.held:
		free()
		guard.Refuse(w, identity.ErrRefreshRoute)
		return nil
	case !short:
		return free
	}
	d.short++
	return func() {
		free()
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.short--; d.short == 0 && d.drained != nil {
			close(d.drained)
			d.drained = nil
		}
	}
}

func (d *door) isHeld() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.held
}

// hold turns new calls away, and gives those under way time to finish.
func (d *door) hold() {
	drained := make(chan struct{})
	d.mu.Lock()
	busy := !d.held && d.short > 0
	d.held, d.drained = true, drained
	d.mu.Unlock()
	if busy {
		select {
		case <-drained:
		case <-time.After(drainPatience):
		}
	}
}

func (d *door) stopTraffic() { d.reopened.CompareAndSwap(nil, new(make(chan struct{}))) }

func (d *door) reopen() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.held = false
	if reopened := d.reopened.Swap(nil); reopened != nil {
		close(*reopened)
	}
}

// awaitTraffic is the gateway's gate.
func (d *door) awaitTraffic(ctx context.Context) error {
	if reopened := d.reopened.Load(); reopened != nil {
		select {
		case <-*reopened:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return d.awaitLease(ctx)
}

// leasedTransport stalls both directions of its calls while the lease has run out.
type leasedTransport struct {
	http.RoundTripper
	awaitLease func(context.Context) error
}

func (t leasedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx := r.Context()
	await := func() error { return t.awaitLease(ctx) }
	if r = r.WithContext(ctx); r.Body != nil {
		r.Body = leasedBody{r.Body, await}
	}
	response, err := t.RoundTripper.RoundTrip(r)
	if err == nil {
		response.Body = leasedBody{response.Body, await}
	}
	return response, err
}

type leasedBody struct {
	io.ReadCloser
	await func() error
}

func (b leasedBody) Read(data []byte) (int, error) {
	n, err := b.ReadCloser.Read(data)
	if err := b.await(); err != nil {
		return 0, err
	}
	return n, err
}
