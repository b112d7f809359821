package gateway

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/egress"
)

func (w *world) restrict(allow, deny string) {
	w.Restrict(must(egress.Parse(strings.Fields(allow), strings.Fields(deny))), nil)
}

func (w *world) wantFiltered(protocol, url string) {
	w.t.Helper()
	if response, err := w.client(protocol).Do(w.newRequest(http.MethodGet, url, nil)); err == nil {
		w.t.Fatalf("got %s, want a reset", response.Status)
	}
	w.wantRecordedDenial(CodeEgressDenied)
}

func TestTheFilterResetsWhatItDenies(t *testing.T) {
	w := apiWorld(t, everything)
	w.open(everything, "tcp db.test:5432", "tcp 11.0.0.1:5432")
	w.restrict("other.test", "0.0.0.0/0")
	w.wantFiltered("http/1.1", "https://api.test/")
	w.wantFiltered("http/1.1", "https://ungranted.test/")
	w.lookups.none(t)

	w.restrict("", "11.0.0.0/8")
	for _, protocol := range bothVersions {
		w.wantFiltered(protocol, "https://api.test/")
	}
	for _, destination := range []string{"db.test:5432", "11.0.0.1:5432"} {
		w.wantResetOn(destination)
		w.wantRecordedDenial(CodeEgressDenied)
	}
	w.dials.none(t)

	w.restrict("api.test other.test", "0.0.0.0/0")
	w.wantUse(w.get("https://api.test/"))
	w.wantDenial(w.get("https://other.test/"), capability.CodeNotGranted)
}

func TestAnAllowedLiteralOpensNoOtherName(t *testing.T) {
	w := apiWorld(t, everything)
	w.restrict("12.0.0.1", "0.0.0.0/0")
	conn := w.connectTLS("12.0.0.1:443", "api.test")
	must(io.WriteString(conn, head("GET /", "api.test")))
	wantReset(t, conn)
	w.wantRecordedDenial(CodeEgressDenied)
}

func TestANewFilterCutsOpenConnections(t *testing.T) {
	w := newWorld(t)
	w.serveTLS(443, "api.test", func(rw http.ResponseWriter, r *http.Request) {
		check(t, http.NewResponseController(rw).Flush())
		<-r.Context().Done()
	})
	w.serveTCP(5432, func(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) })
	w.open(everything, "tcp *:5432")
	echoes := func(conn net.Conn) net.Conn {
		must(conn.Write([]byte{1}))
		must(conn.Read(make([]byte, 1)))
		return conn
	}
	kept, cut := echoes(w.connect("kept.test:5432")), echoes(w.connect("cut.test:5432"))
	var streams []io.Reader
	for _, protocol := range bothVersions {
		streams = append(streams, must(w.client(protocol).Do(w.newRequest(http.MethodGet, "https://api.test/", nil))).Body)
	}

	w.restrict("kept.test 12.0.0.1", "0.0.0.0/0")
	denials := 0
	for _, r := range w.records.all() {
		if r.Code == CodeEgressDenied {
			denials++
		}
	}
	equal(t, "denials", denials, 3)
	equal(t, "upstream connections", len(w.upstreamConnections), 1)
	wantReset(t, cut)
	for _, stream := range streams {
		if _, err := io.ReadAll(stream); err == nil {
			t.Error("a cut stream looks whole")
		}
	}
	echoes(kept)
}

func TestAPooledConnectionDoesNotOutliveItsAddress(t *testing.T) {
	second := netip.MustParseAddr("12.0.0.1")
	w := apiWorld(t, everything, func(c *Config) {
		c.Resolve = func(context.Context, string) ([]netip.Addr, error) { return []netip.Addr{publicAddress, second}, nil }
	})
	w.wantUse(w.get("https://api.test/"))
	equal(t, "dialled", w.dials.only(t).Addr(), publicAddress)
	eventually(t, "the request has ended", func() bool { return len(w.requests) == 0 })
	w.restrict("", publicAddress.String())
	equal(t, "status", w.get("https://api.test/").StatusCode, http.StatusOK)
	equal(t, "dialled", w.dials.only(t).Addr(), second)
}

func TestAFilterThatComesDuringADialHolds(t *testing.T) {
	dialling, changed := make(chan struct{}), make(chan struct{})
	w := apiWorld(t, everything, func(c *Config) {
		dial := c.Dial
		c.Dial = func(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
			close(dialling)
			<-changed
			return dial(ctx, address)
		}
	})
	conn := w.connectTLS("api.test:443", "api.test")
	must(io.WriteString(conn, head("GET /", "api.test")))
	<-dialling
	w.restrict("", publicAddress.String())
	close(changed)
	wantReset(t, conn)
	w.received.none(t)
}

func TestTheSandboxsHeaders(t *testing.T) {
	w := apiWorld(t, everything)
	rules := egress.Headers{"*.test": {"X-Team": "blue", "Authorization": "rule"}}
	w.Restrict(egress.Filter{}, rules)
	got := w.wantUse(w.sendToAPI(head("GET /", "api.test", "X-Team: red", "X_Team: red", "Connection: X-Team")))
	equal(t, "headers", got.Header.Get("X-Team")+got.Header.Get("X_Team")+" "+got.Header.Get("Authorization"), "blue "+secret)
	w.wantDenial(w.get("https://other.test/"), capability.CodeNotGranted)

	w.Open(theStep, allowing(everything, "tcp api.test:443"), map[string]Upstream{"api.test": {CAPEM: upstreamRoot.PEM()}})
	equal(t, "where tcp is granted too", w.wantUse(w.get("https://api.test/")).Header.Get("X-Team"), "blue")
	equal(t, "without TLS", w.wantUse(w.get("http://api.test/")).Header.Get("X-Team"), "")

	w.Restrict(egress.Filter{}, egress.Headers{"api.test": {"X-Http-Method-Override": "DELETE"}})
	w.wantDenial(w.get("https://api.test/"), CodeHeaderRefused)
}
