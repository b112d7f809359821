package gateway

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

const theLoan = "loan-1"

var curl = Owner{Step: theStep, Command: "curl"}

type holdFunc = func(context.Context, Owner, capability.Capability) error

// holdingWorld holds every POST but one that is forbidden, and tcp to db.test.
func holdingWorld(t *testing.T, hold holdFunc, adjust ...func(*Config)) *world {
	w := apiWorld(t, publicOnly, append(adjust, func(c *Config) { c.Hold = hold })...)
	w.Open(theStep, capability.Authority{Holds: capabilities("POST api.test", "tcp db.test:5432"), Forbid: capabilities("* api.test/no")}, nil)
	return w
}

func TestLoanServesOnlyItsOwner(t *testing.T) {
	w := apiWorld(t, publicOnly)
	w.Lend("other", Owner{Step: theStep, Command: "git"}, allowing(everything), apiUpstreams())
	w.wantDenial(w.get("https://api.test/x"), capability.CodeNotGranted)

	w.Lend(theLoan, curl, allowing(everything), map[string]Upstream{"api.test": {CAPEM: upstreamRoot.PEM(), Credential: &Credential{"Authorization", "lent"}}})
	for path, want := range map[string][2]string{"/x": {theLoan, "lent"}, "/public/x": {theStep, secret}} {
		w.get("https://api.test" + path)
		equal(t, path, [2]string{w.records.only(t).Owner.Step, w.received.only(t).Header.Get("Authorization")}, want)
	}
	w.End(theLoan)
	w.wantDenial(w.get("https://api.test/x"), capability.CodeNotGranted)
}

func TestLoanHasNoProcessesAndLiftsNoForbid(t *testing.T) {
	var owner atomic.Value
	w := holdingWorld(t, nil, ownedBy(&owner))
	w.Lend(theLoan, Owner{Step: theStep}, allowing(everything), apiUpstreams())
	owner.Store(theLoan)
	w.wantDenial(w.get("https://api.test/x"), CodeStepNotOpen)
	owner.Store(theStep)
	w.wantDenial(w.get("https://api.test/no"), capability.CodeForbidden)
	w.End(theStep)
	w.Lend("late", Owner{Step: theStep}, allowing(everything), nil)
	equal(t, "open steps", len(w.steps), 0)
}

func TestHeldRequestGoesOnOnceLent(t *testing.T) {
	var w *world
	var asked journal[string]
	w = holdingWorld(t, func(_ context.Context, owner Owner, needs capability.Capability) error {
		asked.add(needs.String())
		w.Lend(theLoan, owner, capability.Authority{Allow: []capability.Capability{needs}}, apiUpstreams())
		return nil
	})
	equal(t, "body", w.wantUse(w.sendToAPI(post("/push", "pack"))).body, "pack")
	w.wantUse(w.sendToAPI(post("/push", "more")))
	equal(t, "asked", asked.only(t), "POST api.test/push")

	w.serveTCP(5432, echoTCP)
	wantNext(t, writeTo(w.connect("db.test:5432"), "hello"), "hello")
	equal(t, "asked", asked.only(t), "tcp db.test:5432")
}

func TestHoldThatLendsNothingIsADenial(t *testing.T) {
	for code, err := range map[string]error{CodeEscalationDenied: errors.New("not today"), capability.CodeNotGranted: nil} {
		var asked journal[Owner]
		w := holdingWorld(t, func(_ context.Context, owner Owner, _ capability.Capability) error {
			asked.add(owner)
			return err
		})
		w.wantDenial(w.sendToAPI(post("/no", "")), capability.CodeForbidden)
		w.wantDenial(w.get("https://api.test/x"), capability.CodeNotGranted)
		equal(t, "has the reason", w.wantDenial(w.sendToAPI(post("/push", "")), code).Reason == "not today", err != nil)
		equal(t, "asked", asked.only(t), curl)
	}
}

func TestOwnerWithoutACommandIsNotHeld(t *testing.T) {
	var owner atomic.Value
	owner.Store(theStep)
	w := holdingWorld(t, func(context.Context, Owner, capability.Capability) error { return errors.New("held") }, ownedBy(&owner))
	w.wantDenial(w.sendToAPI(post("/push", "")), capability.CodeNotGranted)
}

func TestHeldRequestsAreBounded(t *testing.T) {
	w := holdingWorld(t, func(ctx context.Context, _ Owner, _ capability.Capability) error {
		<-ctx.Done()
		return ctx.Err()
	})
	wantHeld := func(n int) { eventually(t, "held requests", func() bool { return len(w.heldRequests) == n }) }
	conns := []net.Conn{w.connect("db.test:5432")}
	for len(conns) < MaxHeldRequests {
		conns = append(conns, writeTo(w.connect("api.test:80"), post("/push", strings.Repeat("a", 10_000))))
	}
	wantHeld(MaxHeldRequests)
	w.wantProblem(w.sendToAPI(post("/push", "")), http.StatusTooManyRequests, CodeLimitExceeded)
	check(t, errors.Join(conns[0].Close(), conns[1].Close()))
	wantHeld(MaxHeldRequests - 2)
	w.end()
	equal(t, "held", len(w.heldRequests), 0)
}

// Each way of taking authority away must cut the streams under /lost and to port 1, and only those.
func TestWithdrawalCutsOnlyWhatIsLost(t *testing.T) {
	kept, lost := []string{publicOnly, "tcp db.test:2"}, []string{"GET api.test/lost/**", "tcp db.test:1"}
	for name, withdraw := range map[string]func(*world){
		"narrow":       func(w *world) { w.Narrow(theStep, allowing(kept...), apiUpstreams()) },
		"narrow loan":  func(w *world) { w.Narrow(theLoan, allowing(), nil) },
		"end loan":     func(w *world) { w.End(theLoan) },
		"end borrower": func(w *world) { w.end() },
	} {
		for _, protocol := range bothVersions {
			t.Run(name+"/"+protocol, func(t *testing.T) {
				w := newWorld(t)
				if w.open(append(kept, lost...)...); name != "narrow" {
					w.open(kept...)
					w.Lend(theLoan, curl, allowing(lost...), apiUpstreams())
				}
				var serving atomic.Int64
				w.serveTLS(443, "api.test", func(rw http.ResponseWriter, r *http.Request) {
					if strings.HasPrefix(r.URL.Path, "/lost") {
						serving.Add(1)
						defer serving.Add(-1)
					}
					if strings.HasSuffix(r.URL.Path, "/ws") {
						echoWebSocket(rw, r)
						return
					}
					for err := error(nil); err == nil; {
						_, err = rw.Write(make([]byte, 1<<16))
					}
				})
				w.serveTCP(1, echoTCP)
				w.serveTCP(2, echoTCP)
				client := w.client(protocol)
				download := func(path string) io.Reader {
					response := must(client.Do(w.newRequest("GET", "https://api.test"+path, nil)))
					t.Cleanup(func() { _ = response.Body.Close() })
					return response.Body
				}
				lostBody, keptBody := download("/lost/large"), download("/public/large")
				lostSocket, keptSocket := dialWebSocket(t, w.client("http/1.1"), "wss://api.test/lost/ws"), dialWebSocket(t, w.client("http/1.1"), "wss://api.test/public/ws")
				lostConn, keptConn := w.connect("db.test:1"), w.connect("db.test:2")
				wantNext(t, writeTo(lostConn, "a"), "a")

				withdraw(w)
				equal(t, "lost requests in flight", len(w.requests) > 2, false)
				eventually(t, "the upstream stops", func() bool { return serving.Load() == 0 })
				wantReset(t, lostConn)
				if _, err := io.Copy(io.Discard, lostBody); err == nil || isTimeout(err) {
					t.Errorf("the download ended with %v", err)
				}
				if _, _, err := lostSocket.Read(t.Context()); err == nil {
					t.Error("the WebSocket is still open")
				}
				if name != "end borrower" {
					must(io.CopyN(io.Discard, keptBody, 16<<20))
					wantEcho(t, keptSocket, "hello "+secret)
					wantNext(t, writeTo(keptConn, "a"), "a")
				}
			})
		}
	}
}

func TestNarrowOpensNothing(t *testing.T) {
	w := apiWorld(t, publicOnly)
	w.End(theStep)
	w.Narrow(theStep, allowing(everything), apiUpstreams())
	w.wantDenial(w.get("https://api.test/x"), CodeStepNotOpen)
}
