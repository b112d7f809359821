package gateway

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// annexWorld's guest is a driver's, which the step holds while held is set.
func annexWorld(t *testing.T, kind capability.Type, flags ...string) (w *world, held *atomic.Bool) {
	w, held = detachedWorld(t), new(atomic.Bool)
	held.Store(true)
	w.guest = attachWith(t, func(fd int) error {
		return w.AttachAnnex(fd, kind, func(context.Context, netip.AddrPort, netip.AddrPort) (string, bool) { return theStep, held.Load() })
	})
	w.serveTLS(443, "api.test", func(rw http.ResponseWriter, r *http.Request) {
		rw.Header()["Set-Cookie"] = []string{"session=renewed; Path=/", "cart=2"}
		w.note(rw, r)
	})
	w.open(flags...)
	return w, held
}

func withBody(methodAndTarget string, size int) string {
	return head(methodAndTarget, "api.test", fmt.Sprint("Content-Length: ", size)) + strings.Repeat("x", size)
}

var socket = []string{"Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==", "Sec-WebSocket-Version: 13"}

func TestC11GatewayChecksABrowsersActionsAgain(t *testing.T) {
	w, _ := annexWorld(t, capability.Browser, everything,
		`browser navigate api.test/read subresources=["api.test/lib/**"]`, "browser submit api.test/form", "browser upload api.test/files")
	for _, c := range []struct{ request, needs string }{
		{head("GET /read", "api.test"), ""},
		{head("GET /lib/a.js?v=1", "api.test"), ""},
		{head("OPTIONS /lib/a", "api.test", "Access-Control-Request-Method: GET"), ""},
		{withBody("POST /form", capability.MaxSubmitBytes), ""},
		{head("GET /form", "api.test", socket...), ""},
		{withBody("POST /files", capability.MaxSubmitBytes+1), ""},

		{head("GET /order", "api.test"), "navigate api.test/order"},
		{head("GET /order", "api.test", "Sec-Purpose: prefetch"), "navigate api.test/order"},
		{head("GET /read?q=1", "api.test"), "navigate api.test/read/**"},
		{withBody("POST /read", 3), "submit api.test/read"},
		{withBody("GET /read", 3), "submit api.test/read"},
		{head("DELETE /lib/a", "api.test"), "submit api.test/lib/a"},
		{head("OPTIONS /read", "api.test", "Access-Control-Request-Method: PUT"), "submit api.test/read"},
		{head("GET /read", "api.test", socket...), "submit api.test/read"},
		{head("GET /files", "api.test", socket...), "submit api.test/files"},
		{withBody("POST /form", capability.MaxSubmitBytes+1), "upload api.test/form"},
		{head("POST /form", "api.test", "Transfer-Encoding: chunked") + "0\r\n\r\n", "upload api.test/form"},
	} {
		if answer := w.sendToAPI(c.request); c.needs == "" {
			equal(t, "credential", w.wantUse(answer).Header.Get("Authorization"), secret)
		} else {
			record := w.wantDenial(answer, capability.CodeNotGranted)
			equal(t, "needs", record.Needs.String(), "browser "+c.needs)
			equal(t, "annex", record.Annex, capability.Browser)
		}
	}
	for _, header := range []string{"Service-Worker: script", "Sec-Fetch-Dest: serviceworker"} {
		w.wantDenial(w.sendToAPI(head("GET /lib/worker.js", "api.test", header)), capability.CodeForbidden)
	}
}

func TestC11BrowsersGrantIsNotItsStepsProcesses(t *testing.T) {
	w := apiWorld(t, "browser navigate,submit api.test")
	w.wantDenial(w.sendToAPI(head("GET /read", "api.test")), capability.CodeNotGranted)
}

func TestC11AnnexHasNothingWithoutAHolder(t *testing.T) {
	w, held := annexWorld(t, capability.Desktop, everything)
	w.wantUse(w.sendToAPI(head("GET /a", "api.test")))
	held.Store(false)
	w.wantDenial(w.sendToAPI(head("GET /a", "api.test")), CodeUnknownOwner)

	w, held = annexWorld(t, capability.Browser, "browser navigate api.test")
	idle := w.connectTLS("api.test:443", "api.test", "http/1.1")
	w.End(theStep)
	wantReset(t, idle)
	w.open("browser navigate api.test")
	held.Store(false)
	w.wantResetOn("api.test:443")
	w.awaitRecord()
	equal(t, "step", w.wantRecordedDenial(CodeStepNotOpen).Owner.Step, "")
}

func TestC5BrowserNeverGetsItsLoginCookie(t *testing.T) {
	w, _ := annexWorld(t, capability.Browser)
	w.Open(theStep, allowing("browser navigate,submit api.test"), map[string]Upstream{
		"api.test": {CAPEM: upstreamRoot.PEM(), Credential: &Credential{Header: "Cookie", Value: "session=s3cret"}},
	})
	answer := w.sendToAPI(head("GET /", "api.test", "Cookie: session=planted; cart=1"))
	equal(t, "cookies", w.wantUse(answer).Header.Get("Cookie"), "session=s3cret; cart=1")
	equal(t, "set", fmt.Sprint(answer.Header["Set-Cookie"]), "[cart=2]")

	for request, want := range map[string]string{"GET /": "session=s3cret", "POST /": ""} {
		answer = w.sendToAPI(head(request, "api.test", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"))
		equal(t, "another site's "+request, w.wantUse(answer).Header.Get("Cookie"), want)
	}
}

func TestC11OnlyTheSandboxReachesADriver(t *testing.T) {
	drive := func(config *Config) {
		config.Drive = func(_ context.Context, kind capability.Type, owner Owner, conn net.Conn) bool {
			_, _ = fmt.Fprint(conn, kind, " for ", owner.Step)
			return true
		}
	}
	w := newWorld(t, drive)
	w.open()
	equal(t, "answer", string(must(io.ReadAll(w.connect("desktop.writ:80")))), "desktop for "+theStep)

	w.guest = attachWith(t, func(fd int) error {
		return w.AttachAnnex(fd, capability.Desktop, func(context.Context, netip.AddrPort, netip.AddrPort) (string, bool) { return theStep, true })
	})
	w.wantDenial(w.get("http://desktop.writ/"), capability.CodeNotGranted)
}
