package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// ownedBy makes each new connection belong to the step that name holds at the time.
func ownedBy(name *atomic.Value) func(*Config) {
	return func(c *Config) {
		c.Owner = func(context.Context, netip.AddrPort, netip.AddrPort) (Owner, error) {
			return Owner{Step: name.Load().(string)}, nil
		}
	}
}

func TestAuthorityBelongsToTheStepThatOpenedTheConnection(t *testing.T) {
	var owner atomic.Value
	w := apiWorld(t, publicOnly, ownedBy(&owner))
	w.Open("", capability.Authority{}, nil)
	w.Open("step-2", allowing(publicOnly), map[string]Upstream{"api.test": {CAPEM: upstreamRoot.PEM()}})
	conns := map[string]net.Conn{}
	for _, step := range []string{"", theStep, "step-2"} {
		owner.Store(step)
		conns[step] = w.connectTLS("api.test:443", "api.test")
	}
	request := head("GET /public/x", "api.test")
	w.wantDenial(send(conns[""], request), capability.CodeNotGranted)
	equal(t, "credential", w.wantUse(send(conns[theStep], request)).Header.Get("Authorization"), secret)
	w.End(theStep)
	equal(t, "credential", w.wantUse(send(conns["step-2"], request)).Header.Get("Authorization"), "")
}

func TestOwnerIsAskedAboutTheRealConnection(t *testing.T) {
	var asked journal[string]
	w := newWorld(t, func(c *Config) {
		c.Owner = func(_ context.Context, source, destination netip.AddrPort) (Owner, error) {
			asked.add(fmt.Sprint(source, destination))
			return Owner{}, nil
		}
	})
	conn := w.connect("api.test:443")
	equal(t, "asked", asked.only(t), fmt.Sprint(conn.LocalAddr(), conn.RemoteAddr()))
}

func TestUnknownOwnerGetsNothingNotEvenStanding(t *testing.T) {
	w := apiWorld(t, publicOnly, func(c *Config) {
		c.Owner = func(context.Context, netip.AddrPort, netip.AddrPort) (Owner, error) {
			return Owner{Step: theStep}, errors.New("no such socket")
		}
	})
	w.Open("", allowing(everything), apiUpstreams())
	equal(t, "owner", w.wantDenial(w.get("https://api.test/public/x"), CodeUnknownOwner).Owner, Owner{})
}

func TestEndedStepGetsARecordedDenialUnderNoStep(t *testing.T) {
	w := apiWorld(t, publicOnly)
	w.Open("", allowing(everything), apiUpstreams())
	w.End(theStep)
	equal(t, "owner", w.wantDenial(w.get("https://api.test/public/x"), CodeStepNotOpen).Owner, Owner{Command: "curl"})
}

func TestRenewalKeepsConnectionsAndReplacesAuthorityAndUpstreams(t *testing.T) {
	w := apiWorld(t, publicOnly)
	conn := w.connectTLS("api.test:443", "api.test")
	w.wantUse(send(conn, head("GET /public/x", "api.test")))
	w.open("GET api.test/other")
	w.wantDenial(send(conn, head("GET /public/x", "api.test")), capability.CodeNotGranted)
	w.wantUse(send(conn, head("GET /other", "api.test")))
	w.dials.only(t)

	w.openAPIAt(Upstream{}) // The pooled connection was verified under a CA that no longer counts.
	w.wantProblem(send(conn, head("GET /other", "api.test")), http.StatusBadGateway, CodeUpstreamFailed)
}

// end demands that nothing of the step is left at the moment End returns.
func (w *world) end() {
	w.t.Helper()
	ending := w.steps[theStep]
	w.End(theStep)
	equal(w.t, "upstream connections", len(w.upstreamConnections), 0)
	equal(w.t, "requests", len(w.requests), 0)
	equal(w.t, "upstreams held", len(ending.currentGrant().upstreams), 0)
}

func TestEndCutsADownloadInFlight(t *testing.T) {
	for _, protocol := range bothVersions {
		w := apiWorld(t, publicOnly)
		stopped := make(chan struct{})
		w.serveTLS(443, "api.test", func(rw http.ResponseWriter, _ *http.Request) {
			defer close(stopped)
			for err := error(nil); err == nil; {
				_, err = rw.Write(make([]byte, 1<<16))
			}
		}, protocol)
		response := must(w.client(protocol).Do(w.newRequest("GET", "https://api.test/public/large", nil)))
		wantNext(t, response.Body, "\x00")
		w.end()
		<-stopped
		if _, err := io.Copy(io.Discard, response.Body); err == nil || isTimeout(err) {
			t.Errorf("%s: the download ended with %v", protocol, err)
		}
		_ = response.Body.Close()
	}
}

func TestEndCutsAnIdleWebSocket(t *testing.T) {
	w := apiWorld(t, publicOnly)
	stopped := make(chan struct{})
	w.serveTLS(443, "api.test", func(rw http.ResponseWriter, r *http.Request) {
		defer close(stopped)
		echoWebSocket(rw, r)
	})
	conn := dialWebSocket(t, w.client("http/1.1"), "wss://api.test/public/ws")
	wantEcho(t, conn, "hello "+secret)
	w.end()
	<-stopped
	if _, _, err := conn.Read(t.Context()); err == nil {
		t.Error("the WebSocket is still open")
	}
}

func TestEndCutsATCPConnection(t *testing.T) {
	w := newWorld(t)
	ended := make(chan error)
	w.serveTCP(5432, func(conn *net.TCPConn) {
		_, _ = io.WriteString(conn, "hello")
		_, err := conn.Read(make([]byte, 1))
		ended <- err
	})
	w.open("tcp db.test:5432")
	conn := w.connect("db.test:5432")
	wantNext(t, conn, "hello")
	w.end()
	wantReset(t, conn)
	wantResetError(t, <-ended)
}

func TestEndClosesPooledAndUnusedConnections(t *testing.T) {
	w := apiWorld(t, publicOnly)
	unused := w.connect("api.test:443")
	w.wantUse(w.get("https://api.test/public/x"))
	equal(t, "pooled", len(w.upstreamConnections), 1)
	w.end()
	wantReset(t, unused)
	w.records.none(t)
}

func TestEndCancelsADial(t *testing.T) {
	dialling := make(chan struct{})
	w := apiWorld(t, publicOnly, func(c *Config) {
		c.Dial = func(ctx context.Context, _ netip.AddrPort) (net.Conn, error) {
			close(dialling)
			<-ctx.Done()
			equal(t, "cause", ctx.Err(), context.Canceled)
			return nil, ctx.Err()
		}
	})
	writeTo(w.connectTLS("api.test:443", "api.test"), head("GET /public/x", "api.test"))
	<-dialling
	w.end()
}

func TestNoRecordOfAStepOutlivesEnd(t *testing.T) {
	var ended atomic.Bool
	var uses atomic.Int64
	w := apiWorld(t, publicOnly, func(c *Config) {
		c.Record = func(r Record) error {
			if uses.Add(1); r.Owner.Step == theStep && ended.Load() {
				t.Errorf("recorded after End: %+v", r)
			}
			return nil
		}
	})
	var clients sync.WaitGroup
	for i := range 8 {
		client := w.client(bothVersions[i%2])
		clients.Go(func() {
			for !ended.Load() {
				if response, err := client.Do(w.newRequest("GET", "https://api.test/public/x", nil)); err == nil {
					_, _ = io.Copy(io.Discard, response.Body)
					_ = response.Body.Close()
				}
			}
		})
	}
	eventually(t, "traffic", func() bool { return uses.Load() > 200 })
	w.end()
	ended.Store(true)
	clients.Wait()
}

func TestNothingLeavesWhenRecordFails(t *testing.T) {
	for _, c := range []struct {
		err              error
		status           int
		code, retryAfter string
	}{
		{errors.New("disk full"), http.StatusServiceUnavailable, CodeLedgerUnavailable, ""},
		{fmt.Errorf("journal: %w", ErrTooFast), http.StatusTooManyRequests, CodeTooFast, "1"},
	} {
		w := apiWorld(t, publicOnly, func(config *Config) { config.Record = func(Record) error { return c.err } })
		w.open(publicOnly, "tcp db.test:5432")
		for _, url := range []string{"https://api.test/public/x", "https://api.test/admin"} {
			a := w.get(url)
			w.wantProblem(a, c.status, c.code)
			equal(t, "Retry-After", a.Header.Get("Retry-After"), c.retryAfter)
		}
		w.wantResetOn("db.test:5432")
		w.dials.none(t)
	}
}

func TestClosedGatewayOpensNothing(t *testing.T) {
	w := apiWorld(t, publicOnly)
	conn := w.connectTLS("api.test:443", "api.test")
	check(t, w.Close())
	wantReset(t, conn)
	w.Open("late", allowing(everything), nil)
	if w.steps["late"] != nil || w.Attach(w.guest.fd) == nil {
		t.Error("a closed gateway took a step or a link")
	}
}

func TestNewRefusesAnIncompleteConfig(t *testing.T) {
	for _, spoil := range []func(*Config){
		func(c *Config) { c.Owner = nil },
		func(c *Config) { c.Record = nil },
		func(c *Config) { c.Issuer.KeyDER = nil },
	} {
		config := newWorld(t).config
		spoil(&config)
		if _, err := New(config); err == nil {
			t.Error("New accepted it")
		}
	}
}
