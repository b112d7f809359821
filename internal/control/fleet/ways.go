package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"time"

	"github.com/writ-sandbox/writ/internal/wire/mtls"
)

// wayLifetime is the least time that the way to a worker outlasts its use.
const wayLifetime = 2 * time.Minute

// Transport reaches the holder of a worker's key, wherever that last registered.
func (f *Fleet) Transport(name string) *http.Transport {
	f.mu.Lock()
	defer f.mu.Unlock()
	way := cmp.Or(f.ways[name], f.oldWays[name])
	if way == nil {
		way = f.identity.Transport(mtls.WorkerName(name), nil, nil)
		way.DialTLSContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
			worker, err := f.store.Worker(ctx, name)
			if err != nil {
				return nil, fmt.Errorf("%w to worker %s: %w", mtls.ErrUnreached, name, err)
			}
			return f.identity.Transport(mtls.WorkerName(name), worker.PublicKey, f.dial).DialTLSContext(ctx, network, worker.Address)
		}
	}
	f.ways[name] = way
	return way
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
