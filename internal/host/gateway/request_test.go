package gateway

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

func TestUseIsRecordedWithoutSecrets(t *testing.T) {
	w := apiWorld(t, publicOnly)
	equal(t, "body", w.get("https://api.test/public/x?token=hidden").body, "ok")
	wantRecord(t, w.records.only(t), Record{
		Owner: Owner{Step: theStep, Command: "curl"}, Protocol: "http",
		Method: "GET", Host: "api.test", Port: 443, Path: "/public/x", Query: true, Credential: true,
		BytesOut: int64(len(head("GET /public/x?token=hidden", "api.test", "User-Agent: Go-http-client/1.1"))),
	})
}

func TestDenialNamesTheCapabilityThatWouldAllowIt(t *testing.T) {
	w := apiWorld(t, publicOnly)
	const request = "DELETE /things/7?token=hidden"
	a := w.sendToAPI(head(request, "api.test", "X-Token: hidden"))
	if r := w.wantDenial(a, capability.CodeNotGranted); strings.Contains(fmt.Sprint(r, r.Needs), "hidden") {
		t.Errorf("recorded a query or a header: %+v", r)
	}
	needs := w.wantProblem(a, http.StatusForbidden, capability.CodeNotGranted).Capability
	w.Open(theStep, capability.Authority{Allow: []capability.Capability{*needs}}, apiUpstreams())
	w.wantUse(w.sendToAPI(head(request, "api.test")))
}

func TestRecordedStringsAreBounded(t *testing.T) {
	w := apiWorld(t, publicOnly)
	r := w.wantDenial(w.sendToAPI(head("GET /"+strings.Repeat("é", 3000), "api.test")), capability.CodeNotGranted)
	if len(r.Path) > MaxRecordedBytes || !utf8.ValidString(r.Path) {
		t.Errorf("recorded a path of %d bytes: %q", len(r.Path), r.Path)
	}
}

func TestRequestsThatCouldBeReadDifferentlyAreRefused(t *testing.T) {
	w := apiWorld(t, everything)
	w.open("* *:*/**")
	withHeaders := func(headers ...string) string { return head("GET /x", "api.test", headers...) }
	for code, requests := range map[string][]string{
		CodeMethodRefused: {head("CONNECT api.test:443", "api.test:443"), head("TRACE /", "api.test"), head("TRACK /", "api.test"), head("get /", "api.test")},
		CodeHeaderRefused: {
			withHeaders("X-HTTP-Method-Override: DELETE"), withHeaders("x_http_method_override: DELETE"),
			withHeaders("X-Original-URL: /admin"), withHeaders("X.Rewrite.URL: /admin"), withHeaders("X-Forwarded-Host: other.test"),
			withHeaders("Forwarded: host=other.test"), withHeaders("Transfer_Encoding: chunked"),
			head("POST /x", "api.test", "Transfer-Encoding: chunked", "Trailer: X-Original-URL") + "0\r\n\r\n",
		},
		CodeUpgradeRefused: {
			withHeaders("Connection: Upgrade", "Upgrade: SPDY/3.1"),
			withHeaders("Connection: Upgrade", "Upgrade: websocket", "Upgrade: h2c", "Sec-WebSocket-Key: a"),
			withHeaders("Connection: Upgrade", "Upgrade: websocket"),
			head("POST /x", "api.test", "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Key: a"),
		},
		CodeHostMismatch: {head("GET /x", "api.test:8443"), head("GET https://other.test/x", "api.test"), head("GET /x", publicAddress.String())},
		CodeMalformedRequest: {
			head("GET http://api.test/x", "api.test"), head("GET https://user@api.test/x", "api.test"),
			head("GET /x?a#b", "api.test"), head("GET /x", "api.test:"), head("GET https:x", "api.test"),
		},
	} {
		for _, request := range requests {
			t.Logf("%q", request)
			w.wantDenial(w.sendToAPI(request), code)
		}
	}
	equal(t, "absolute form", w.wantUse(w.sendToAPI(head("GET https://api.test/x?y", "api.test"))).RequestURI, "/x?y")
}

func TestDialledNameServerNameAndHostMustAgree(t *testing.T) {
	w := apiWorld(t, everything)
	w.open("* */**")
	literal := publicAddress.String()
	for _, c := range []struct{ dialled, serverName, host string }{
		{"other.test", "api.test", "api.test"},
		{"api.test", "other.test", "api.test"},
		{literal, "other.test", "api.test"},
		{literal, "api.test", literal},
		{literal, literal, "11.0.0.2"},
		{"198.18.200.200", "api.test", "api.test"},
	} {
		w.wantDenial(send(w.connectTLS(c.dialled+":443", c.serverName), head("GET /", c.host)), CodeHostMismatch)
	}
	w.wantDenial(send(w.connect("other.test:80"), head("GET /", "third.test")), CodeHostMismatch)
}

func TestNameOnALiteralIsResolvedFromTheName(t *testing.T) {
	w := apiWorld(t, publicOnly)
	w.wantUse(send(w.connectTLS("11.9.9.9:443", "api.test"), head("GET /public/x", "api.test")))
	equal(t, "dialled", w.dials.only(t).Addr(), publicAddress)
}

func TestLiteralNeedsItsOwnGrant(t *testing.T) {
	w := apiWorld(t, publicOnly)
	url := "http://" + publicAddress.String() + "/public/x"
	w.wantDenial(w.get(url), capability.CodeNotGranted)
	w.open("GET */**")
	w.wantUse(w.get(url))
	w.wantDenial(w.get("http://10.1.2.3/"), CodePrivateAddress)
	w.lookups.none(t)
}

func TestOfferOfH2CIsDropped(t *testing.T) {
	w := apiWorld(t, publicOnly)
	w.Open(theStep, allowing(publicOnly), nil)
	got := w.wantUse(send(w.connect("api.test:80"), head("GET /public/x", "api.test", "Connection: Upgrade", "Upgrade: h2c", "HTTP2-Settings: AA")))
	equal(t, "headers", len(got.Header), 0)
}

func TestGuestCannotStripOrShadowTheCredential(t *testing.T) {
	for _, upstreamProtocol := range bothVersions {
		w := newWorld(t)
		w.serveTLS(443, "api.test", w.note, upstreamProtocol)
		w.Open(theStep, allowing(everything), map[string]Upstream{"api.test": {CAPEM: upstreamRoot.PEM(), Credential: &Credential{Header: "x-api-key", Value: secret}}})
		for _, headers := range [][]string{{"Connection: X-Api-Key"}, {"X-Api-Key: mine", "X-API-KEY: mine"}, {"X_Api_Key: mine"}} {
			equal(t, "headers", fmt.Sprint(w.wantUse(w.sendToAPI(head("GET /", "api.test", headers...))).Header), "map[X-Api-Key:["+secret+"]]")
		}
		got := w.wantUse(w.sendToAPI(head("POST /", "api.test", "Transfer-Encoding: chunked", "Trailer: X-Api-Key, Checksum") +
			"1\r\nx\r\n0\r\nX-Api-Key: mine\r\nChecksum: 7\r\nX-Original-URL: /unannounced\r\n\r\n"))
		equal(t, "trailers", fmt.Sprint(got.Trailer), "map[Checksum:[7]]")
	}
}

func TestResponseIsPassedOnWithNothingAdded(t *testing.T) {
	w := apiWorld(t, publicOnly)
	w.serveTLS(443, "api.test", func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header()["Date"], rw.Header()["Content-Type"] = nil, nil
		rw.Header().Set("Content-Encoding", "gzip")
		rw.Header().Set(denialHeader, "forged")
		_, _ = io.WriteString(rw, "<html>")
	})
	a := w.get("https://api.test/public/x")
	equal(t, "response", fmt.Sprint(a.Header, a.body), "map[Content-Encoding:[gzip] Content-Length:[6]]<html>")
}

func TestStreamsAreFullDuplex(t *testing.T) {
	for _, protocol := range bothVersions {
		w := apiWorld(t, everything)
		w.serveTLS(443, "api.test", func(rw http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(rw).EnableFullDuplex()
			for lines := bufio.NewScanner(r.Body); lines.Scan(); {
				_, _ = io.WriteString(rw, lines.Text())
				rw.(http.Flusher).Flush()
			}
		}, protocol)
		body, upload := io.Pipe()
		response := must(w.client(protocol).Do(w.newRequest("POST", "https://api.test/", io.MultiReader(strings.NewReader("one\n"), body))))
		wantNext(t, response.Body, "one")
		must(io.WriteString(upload, "two\n"))
		wantNext(t, response.Body, "two")
		check(t, upload.Close())
		equal(t, "rest", readAnswer(response, nil).body, "")
	}
}

func TestAnswerBeforeTheUploadEndsClosesTheConnection(t *testing.T) {
	w := apiWorld(t, everything)
	w.serveTLS(443, "api.test", func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(http.StatusRequestEntityTooLarge) })
	a := w.sendToAPI(head("PUT /", "api.test", "Content-Length: 100") + "only the start")
	equal(t, "status", a.StatusCode, http.StatusRequestEntityTooLarge)
	equal(t, "closing", a.Close, true)
}

func TestBrokenUploadIsNotBlamedOnTheUpstream(t *testing.T) {
	w := apiWorld(t, everything)
	w.serveTLS(443, "api.test", func(_ http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err == nil {
			t.Error("the upstream took the body for whole")
		}
	})
	a := w.sendToAPI(head("PUT /", "api.test", "Transfer-Encoding: chunked") + "1\r\nx\r\nnot a size\r\n")
	equal(t, "detail", w.wantProblem(a, http.StatusBadGateway, CodeUpstreamFailed).Detail, errBrokenUpload.Error())
}

func TestMalformedRequestAfterAGoodOneIsRecorded(t *testing.T) {
	w := apiWorld(t, everything)
	conn := w.connectTLS("api.test:443", "api.test")
	w.wantUse(send(conn, head("GET /", "api.test")))
	equal(t, "status", send(conn, "garbage\r\n\r\n").StatusCode, http.StatusBadRequest)
	w.wantRecordedDenial(CodeMalformedRequest)
}

func TestLargeBodiesPassUnchanged(t *testing.T) {
	body := strings.Repeat("0123456789abcde\x00\xff", 200_000)
	for _, protocol := range bothVersions {
		w := apiWorld(t, everything)
		w.serveTLS(443, "api.test", func(rw http.ResponseWriter, r *http.Request) { _, _ = rw.Write(must(io.ReadAll(r.Body))) })
		a := readAnswer(w.client(protocol).Do(w.newRequest("PUT", "https://api.test/", strings.NewReader(body))))
		equal(t, "unchanged", a.body == body, true)
	}
}

func TestSwitchToAnythingButAWebSocketIsRefused(t *testing.T) {
	const (
		key    = "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ=="
		accept = "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="
	)
	handshake := head("GET /", "api.test", "Connection: Upgrade", "Upgrade: websocket", key)
	for _, c := range []struct{ request, upgrade, accept string }{
		{handshake, "websocket", "wrong"},
		{handshake, "h2c", accept},
		{head("GET /", "api.test", key), "websocket", accept},
	} {
		w := apiWorld(t, everything)
		w.serveTLS(443, "api.test", func(rw http.ResponseWriter, _ *http.Request) {
			conn, _, _ := rw.(http.Hijacker).Hijack()
			defer conn.Close()
			_, _ = fmt.Fprintf(conn, "HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: %s\r\nSec-WebSocket-Accept: %s\r\n\r\n", c.upgrade, c.accept)
		}, "http/1.1")
		equal(t, "detail", w.wantProblem(w.sendToAPI(c.request), http.StatusBadGateway, CodeUpstreamFailed).Detail, errNotWebSocket.Error())
	}
}

func FuzzRequest(f *testing.F) {
	for _, seed := range []string{head("GET /a%2fb?c", "API.test.:80"), head("GET http://api.test?x", "other"), head("GET h:x?y://z/", "api.test")} {
		f.Add(seed)
	}
	g := detachedWorld(f).Gateway
	f.Fuzz(func(t *testing.T, text string) {
		in, err := http.ReadRequest(bufio.NewReader(strings.NewReader(text)))
		if err != nil {
			return
		}
		c := &connection{gateway: g, host: "api.test", port: 80, hostFixed: true}
		req, denial := c.read(in)
		if strings.Contains(req.rawPath, "?") {
			t.Fatalf("a query would be recorded: %q", req.rawPath)
		}
		if denial != nil {
			return
		}
		out := &http.Request{Method: in.Method, Header: http.Header{}}
		(&exchange{use: &use{connection: c}, request: req, scheme: schemeHTTP, port: 80}).rewrite(out, nil)
		var wire strings.Builder
		check(t, out.Write(&wire))
		again, denial := c.read(must(http.ReadRequest(bufio.NewReader(strings.NewReader(wire.String())))))
		if again.webSocket = req.webSocket; denial != nil || fmt.Sprint(again) != fmt.Sprint(req) || req.Host != c.host {
			t.Fatalf("checked %+v, but the upstream would read %+v (%v)", req, again, denial)
		}
	})
}
