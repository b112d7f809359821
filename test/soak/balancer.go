//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/wire/grace"
)

// errReplicaStopped is the one way in which a stream may end without having been dropped.
var errReplicaStopped = errors.New("its replica was stopped")

// balancer spreads calls over the replicas. It is not told of restarts, and passes a call on only if a replica has not taken it.
type balancer struct {
	transport *http.Transport
	replicas  []*backend
	turn      atomic.Uint64
}

type backend struct {
	*member
	// refused is when it last did, in nanoseconds.
	refused atomic.Int64
}

func newBalancer(replicas []*member) *balancer {
	b := &balancer{transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}}
	for _, m := range replicas {
		b.replicas = append(b.replicas, &backend{member: m})
	}
	return b
}

const balancerURL = "http://localhost"

func (b *balancer) client(key string) *client.Client {
	return client.New(balancerURL, key, client.WithHTTPClient(&http.Client{Transport: b}))
}

func (b *balancer) RoundTrip(r *http.Request) (*http.Response, error) {
	turn := int(b.turn.Add(1) % uint64(len(b.replicas)))
	first, second := b.replicas[turn], b.replicas[1-turn]
	if first.avoided() {
		first, second = second, first
	}
	response, err := b.send(first, r)
	if !errors.Is(err, syscall.ECONNREFUSED) && (err != nil || !grace.Refused(response)) {
		return response, err
	}
	if first.refused.Store(time.Now().UnixNano()); err == nil {
		response.Body.Close()
	}
	return b.send(second, grace.Rewound(r))
}

// avoided stands for a health check: after a refusal, a replica gets no call until it answers that.
func (b *backend) avoided() bool {
	refused := b.refused.Load()
	if refused != 0 && time.Since(time.Unix(0, refused)) > time.Second && b.refused.CompareAndSwap(refused, time.Now().UnixNano()) {
		go b.check()
	}
	return refused != 0
}

func (b *backend) check() {
	checker := http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	if response, err := checker.Get("http://" + b.address + "/healthz"); err == nil {
		if response.Body.Close(); response.StatusCode == http.StatusOK {
			b.refused.Store(0)
		}
	}
}

func (b *balancer) awaitHealth(ctx context.Context) error {
	return persist(ctx, time.Minute, func(context.Context) error {
		if slices.ContainsFunc(b.replicas, (*backend).avoided) {
			return errors.New("a replica has not become healthy")
		}
		return nil
	})
}

func (b *balancer) send(to *backend, r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Host = to.address
	stops := to.stops.Load()
	response, err := b.transport.RoundTrip(r)
	if err == nil {
		response.Body = answer{response.Body, to.member, stops}
	}
	return response, err
}

// answer says why it broke off, if that was its replica's end.
type answer struct {
	io.ReadCloser
	from  *member
	stops int64
}

func (a answer) Read(p []byte) (int, error) {
	n, err := a.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && (a.from.stopping.Load() || a.from.stops.Load() != a.stops) {
		err = fmt.Errorf("%w: %w", errReplicaStopped, err)
	}
	return n, err
}
