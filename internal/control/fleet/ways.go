package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"time"

	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/grace"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
)

const (
	// wayLifetime is the least time that the way to a worker outlasts its use.
	wayLifetime = 2 * time.Minute
	// restartPatience outlasts a worker's wait for its last calls, and is within a call's timeout, so that its caller learns that nothing was sent.
	restartPatience = 25 * time.Second
)

// Transport reaches the holder of a worker's key, wherever that last registered.
// A call that a restarting worker has not taken waits for the next.
func (f *Fleet) Transport(name string) http.RoundTripper { return toWorker{f, name} }

type toWorker struct {
	fleet *Fleet
	name  string
}

var errRestarting = fmt.Errorf("%w: the worker is restarting", mtls.ErrUnreached)

func (t toWorker) RoundTrip(r *http.Request) (*http.Response, error) {
	for tries := 0; tries < 2 && r != nil; tries, r = tries+1, grace.Rewound(r) {
		response, err := t.fleet.way(t.name).RoundTrip(r)
		if err != nil && r.Context().Err() == nil {
			// Its other connections may have broken too, and would each use up a call's one retry.
			t.fleet.forget(t.name)
		}
		if err != nil || !grace.Refused(response) {
			return response, err
		}
		response.Body.Close()
		t.fleet.forget(t.name)
	}
	return nil, errRestarting
}

func (f *Fleet) way(name string) *http.Transport {
	f.mu.Lock()
	defer f.mu.Unlock()
	way := cmp.Or(f.ways[name], f.oldWays[name])
	if way == nil {
		way = f.identity.Transport(mtls.WorkerName(name), nil, nil)
		way.DialTLSContext = func(ctx context.Context, network, _ string) (net.Conn, error) { return f.connect(ctx, network, name) }
	}
	f.ways[name] = way
	return way
}

func (f *Fleet) connect(ctx context.Context, network, name string) (net.Conn, error) {
	var worker store.Worker
	waiting, cancel := context.WithTimeout(ctx, restartPatience)
	defer cancel()
	err := f.store.Await(waiting, func() (_ bool, err error) {
		worker, err = f.store.Worker(ctx, name)
		return worker.State != store.WorkerRestarting, err
	})
	if err != nil {
		return nil, fmt.Errorf("%w to worker %s: %w", mtls.ErrUnreached, name, err)
	}
	return f.identity.Transport(mtls.WorkerName(name), worker.PublicKey, f.dial).DialTLSContext(ctx, network, worker.Address)
}

// forget drops the way to a worker, whose connections may lead nowhere.
func (f *Fleet) forget(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if way := cmp.Or(f.ways[name], f.oldWays[name]); way != nil {
		way.CloseIdleConnections()
	}
	delete(f.ways, name)
	delete(f.oldWays, name)
}

// age lets go of what is known of the workers that have not been called for long. Their idle connections have timed out.
func (f *Fleet) age() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.aged) > wayLifetime {
		f.ways, f.oldWays, f.aged = map[string]*http.Transport{}, f.ways, time.Now()
		maps.DeleteFunc(f.renewed, func(_ string, at time.Time) bool { return time.Since(at) > f.timing.Lease })
	}
}

// Close closes idle connections.
func (f *Fleet) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, ways := range []map[string]*http.Transport{f.ways, f.oldWays} {
		for _, way := range ways {
			way.CloseIdleConnections()
		}
	}
}
