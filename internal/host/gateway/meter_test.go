package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// A purse is a run's budget.
type purse struct {
	limits budget.Limits
	costs  journal[budget.Amounts]

	mu    sync.Mutex
	spent budget.Amounts
}

func (p *purse) install(c *Config) {
	c.Spend = func(_ context.Context, _ Owner, cost budget.Amounts) (err error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.spent, err = p.limits.Spend(p.spent, cost); err == nil {
			p.costs.add(cost)
		}
		return err
	}
}

func (p *purse) total() budget.Amounts {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.spent
}

var allMetered = capability.Metering{Requests: true, BytesOut: true}

func (w *world) openMetered(metering capability.Metering, flags ...string) {
	w.Open(theStep, capability.Authority{Allow: capabilities(flags...), Metering: metering}, apiUpstreams())
}

func post(target, body string, headers ...string) string {
	return head("POST "+target, "api.test", append(headers, fmt.Sprint("Content-Length: ", len(body)))...) + body
}

func chunked(body, trailers string, headers ...string) string {
	return head("POST /r", "api.test", append(headers, "Transfer-Encoding: chunked")...) + fmt.Sprintf("%x\r\n%s\r\n0\r\n%s\r\n", len(body), body, trailers)
}

const asJSON = "Content-Type: application/json"

func (w *world) denials() (codes []string) {
	for _, r := range w.records.all() {
		if r.Denied {
			codes = append(codes, r.Code)
		}
	}
	return codes
}

func TestConcurrentRequestsSpendExactly(t *testing.T) {
	for code, open := range map[string]func(*world){
		CodeBudgetExhausted:     func(w *world) { w.openMetered(allMetered, everything) },
		CodeCapabilityExhausted: func(w *world) { w.open("GET api.test max_requests=60", "GET api.test/x max_requests=40") },
	} {
		p := &purse{limits: budget.Limits{Requests: new(int64(100))}}
		w := apiWorld(t, everything, p.install)
		open(w)
		var clients sync.WaitGroup
		for i := range 10 {
			client := w.client(bothVersions[i%2])
			clients.Go(func() {
				for range 15 {
					readAnswer(client.Do(w.newRequest("GET", "https://api.test/x", nil)))
				}
			})
		}
		clients.Wait()
		equal(t, "received", len(w.received.all()), 100)
		equal(t, "denials", strings.Join(w.denials(), ""), strings.Repeat(code, 50))
	}
}

func TestKnownCostIsSpentOnceAndOnlyIfAllowed(t *testing.T) {
	p := &purse{limits: budget.Limits{Sums: map[string]budget.Decimal{"refunded": 5_000_000}}}
	w := apiWorld(t, everything, p.install)
	metering := allMetered
	metering.Sums = []capability.Sum{{Name: "refunded", Paths: []string{"/r"}, JSON: "/n"}}
	w.openMetered(metering, "POST api.test", "tcp api.test:443")

	text := post("/r?a=b", `{"n":3}`, asJSON)
	equal(t, "body", w.wantUse(w.sendToAPI(text)).body, `{"n":3}`)
	equal(t, "cost", fmt.Sprint(p.costs.only(t)), fmt.Sprint(budget.Amounts{Requests: 1, BytesOut: int64(len(text)), Sums: map[string]budget.Decimal{"refunded": 3_000_000}}))

	w.wantDenial(w.sendToAPI(text), CodeBudgetExhausted)
	w.wantDenial(w.sendToAPI(post("/r", `{"n":-3}`, asJSON)), capability.CodeAmountUnclear)
	w.wantDenial(w.get("https://api.test/x"), capability.CodeNotGranted)
	w.wantDenial(send(w.connect("api.test:80"), post("/x", "")), CodePlaintextCredential)
	w.openMetered(capability.Metering{}, everything)
	w.wantUse(w.sendToAPI(text))
	p.costs.none(t)
}

func TestNothingLeavesWhenSpendFails(t *testing.T) {
	for _, spend := range []func(context.Context, Owner, budget.Amounts) error{nil, func(context.Context, Owner, budget.Amounts) error { return errors.New("disk full") }} {
		w := apiWorld(t, everything, func(c *Config) { c.Spend = spend })
		w.openMetered(allMetered, everything, "tcp db.test:5432")
		w.wantProblem(w.get("https://api.test/x"), http.StatusServiceUnavailable, CodeBudgetUnavailable)
		w.wantResetOn("db.test:5432")
		w.dials.none(t)
	}
}

func TestLookupsUnderAWildcardArePaidForFirst(t *testing.T) {
	p := &purse{limits: budget.Limits{BytesOut: new(int64(100))}}
	var lookups atomic.Int64
	w := newWorld(t, p.install, func(c *Config) {
		c.Resolve = func(context.Context, string) ([]netip.Addr, error) {
			lookups.Add(1)
			return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
		}
	})
	w.openMetered(allMetered, "GET *.test")
	w.wantDenial(send(w.connect("a.test:80"), head("GET /"+strings.Repeat("a", 100), "a.test")), CodeBudgetExhausted)
	equal(t, "lookups", lookups.Load(), 0)
	w.wantProblem(send(w.connect("b.test:80"), head("GET /", "b.test")), http.StatusForbidden, CodePrivateAddress)
	equal(t, "spent", p.total().BytesOut, int64(len(head("GET /", "b.test"))))
	equal(t, "denials", fmt.Sprint(w.denials()), fmt.Sprint([]string{CodePrivateAddress}))
	var recorded int64
	for _, r := range w.records.all() {
		recorded += r.BytesOut
	}
	equal(t, "recorded", recorded, p.total().BytesOut)
}

func TestNoNameUnderAWildcardIsLookedUpUnrecorded(t *testing.T) {
	var lookups atomic.Int64
	w := newWorld(t, func(c *Config) {
		c.Record = func(Record) error { return ErrTooFast }
		c.Resolve = func(context.Context, string) ([]netip.Addr, error) {
			lookups.Add(1)
			return nil, errUnresolved
		}
	})
	w.open("GET *.test", "tcp *.test:5432")
	w.wantProblem(w.get("http://a.test/"), http.StatusTooManyRequests, CodeTooFast)
	if conn, err := w.guest.dial(t.Context(), "tcp", "b.test:5432"); err == nil {
		wantReset(t, conn)
	}
	equal(t, "lookups", lookups.Load(), 0)
}

func TestARequestThatIsSentAgainIsPaidForAgain(t *testing.T) {
	for _, limit := range []int64{2, 3} {
		p := &purse{limits: budget.Limits{Requests: &limit}}
		w := apiWorld(t, everything, p.install)
		var arrived atomic.Int64
		w.serveTLS(443, "api.test", func(http.ResponseWriter, *http.Request) {
			if arrived.Add(1) == 2 {
				panic(http.ErrAbortHandler)
			}
		}, "http/1.1")
		w.openMetered(allMetered, everything)
		equal(t, "status", w.get("https://api.test/x").StatusCode, http.StatusOK)
		response, err := w.client("http/1.1").Do(w.newRequest("GET", "https://api.test/x", nil))
		if equal(t, "answered", err == nil, limit == 3); err == nil {
			readAnswer(response, nil)
		}
		equal(t, "arrived", arrived.Load(), limit)
		equal(t, "spent", p.total().Requests, limit)
		equal(t, "uses", int64(len(w.records.all())-len(w.denials())), limit)
	}
}

func TestNoPortOfAnOriginHidesRequestsFromForbidOrASum(t *testing.T) {
	for code, authority := range map[string]capability.Authority{
		capability.CodeForbidden:     {Forbid: capabilities("DELETE api.test")},
		capability.CodeAmountUnclear: {Metering: capability.Metering{Sums: []capability.Sum{{Name: "refunded", Host: "api.test", JSON: "/n"}}}},
	} {
		w := newWorld(t)
		w.servePlain(8081, w.note)
		authority.Allow = capabilities("tcp *:*", "DELETE api.test:81")
		w.Open(theStep, authority, map[string]Upstream{"api.test": {Origin: "http://origin.test:8081"}})
		w.wantDenial(send(w.connect("api.test:81"), head("DELETE /x", "api.test:81")), code)
	}
}

func TestUploadOfUnknownLengthIsPaidInPieces(t *testing.T) {
	for _, protocol := range bothVersions {
		const size = 3 * maxPieceBytes
		p := &purse{limits: budget.Limits{BytesOut: new(int64(size + 1000))}}
		w := apiWorld(t, everything, p.install)
		var arrived atomic.Int64
		w.serveTLS(443, "api.test", func(_ http.ResponseWriter, r *http.Request) {
			n, _ := io.Copy(io.Discard, r.Body)
			arrived.Add(n)
		}, protocol)
		w.openMetered(allMetered, everything)
		upload := func(size int) answer {
			return readAnswer(w.client(protocol).Do(w.newRequest("POST", "https://api.test/x", io.MultiReader(strings.NewReader(strings.Repeat("a", size))))))
		}
		equal(t, "status", upload(size).StatusCode, http.StatusOK)
		equal(t, "spent", p.total().BytesOut, w.records.only(t).BytesOut+size)
		for _, cost := range p.costs.all() {
			equal(t, "a piece is too large", cost.BytesOut > maxPieceBytes, false)
		}
		w.wantProblem(upload(1000), http.StatusForbidden, CodeBudgetExhausted)
		equal(t, "denials", fmt.Sprint(w.denials()), "[budget_exhausted]")
		equal(t, "arrived", arrived.Load() < size+1000, true)
	}
}

func TestTrailersArePaidFor(t *testing.T) {
	w := apiWorld(t, "POST api.test max_bytes_out=500")
	equal(t, "trailer", w.wantUse(w.sendToAPI(chunked("a", "T: b\r\n", "Trailer: T"))).Trailer.Get("T"), "b")
	a := w.sendToAPI(chunked("a", "T: "+strings.Repeat("b", 500)+"\r\n", "Trailer: T"))
	equal(t, "denial", a.Header.Get(denialHeader), CodeCapabilityExhausted)
}

func TestWebSocketIsCutWhenTheBudgetIsOut(t *testing.T) {
	p := &purse{limits: budget.Limits{BytesOut: new(int64(1000))}}
	w := apiWorld(t, everything, p.install)
	w.serveTLS(443, "api.test", echoWebSocket)
	w.openMetered(allMetered, everything)
	conn := dialWebSocket(t, w.client("http/1.1"), "wss://api.test/ws")
	wantEcho(t, conn, "hello "+secret)
	_ = conn.Write(t.Context(), websocket.MessageText, make([]byte, 1000))
	if _, _, err := conn.Read(t.Context()); err == nil {
		t.Error("the message got through")
	}
	equal(t, "denials", fmt.Sprint(w.denials()), "[budget_exhausted]")
}

func echoTCP(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) }

func TestTCPIsCutWhenTheBudgetIsOut(t *testing.T) {
	p := &purse{limits: budget.Limits{BytesOut: new(int64(len("db.test" + "hello")))}}
	w := newWorld(t, p.install)
	w.serveTCP(5432, echoTCP)
	w.openMetered(allMetered, "tcp db.test:5432")
	conn := w.connect("db.test:5432")
	wantNext(t, writeTo(conn, "hello"), "hello")
	wantReset(t, writeTo(conn, "!"))
	equal(t, "requests", p.total().Requests, 1)
	equal(t, "denials", fmt.Sprint(w.denials()), "[budget_exhausted]")
}

func TestLimitsOutliveRenewalAndNarrowing(t *testing.T) {
	const wide = "GET api.test/a /b /c max_requests=3"
	w := apiWorld(t, wide)
	w.wantDenial(send(w.connect("api.test:80"), head("GET /a", "api.test")), CodePlaintextCredential)
	w.wantUse(w.get("https://api.test/c"))
	w.open(wide)
	w.Narrow(theStep, allowing("GET api.test/a max_requests=3", "GET api.test/b max_requests=3"), apiUpstreams())
	w.wantUse(w.get("https://api.test/a"))
	w.wantUse(w.get("https://api.test/b"))
	w.wantDenial(w.get("https://api.test/a"), CodeCapabilityExhausted)
	w.open(wide)
	w.wantDenial(w.get("https://api.test/c"), CodeCapabilityExhausted)
}

func TestLimitsOfTheRunsScopeCountToo(t *testing.T) {
	w := apiWorld(t, everything)
	w.Open(theStep, capability.Authority{Allow: capabilities(everything), Within: new(capabilities("GET api.test max_requests=1"))}, apiUpstreams())
	w.wantUse(w.get("https://api.test/a"))
	w.wantDenial(w.get("https://api.test/a"), CodeCapabilityExhausted)
}
