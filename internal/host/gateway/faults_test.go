package gateway

// Each test here is a fault that another egress proxy has had.

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/miekg/dns"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

func TestDotSegmentsAreRefused(t *testing.T) {
	w := apiWorld(t, publicOnly)
	for _, path := range []string{"/public/../admin", "/public/%2e%2e/admin", "/public/..;/admin", `/public/..\admin`, "//other.test/public/x"} {
		equal(t, "recorded path", w.wantDenial(w.sendToAPI(head("GET "+path, "api.test")), CodeMalformedRequest).Path, path)
	}
}

func TestForwardedPathIsTheCheckedPath(t *testing.T) {
	for _, upstreamProtocol := range bothVersions {
		w := apiWorld(t, publicOnly)
		w.serveTLS(443, "api.test", w.note, upstreamProtocol)
		for _, target := range []string{"/public/%41%7e", "/public/a|b{c}%2Fd", "/public/é", "/public/x/", "/public/x?", "/public/x?a=1;b=%zz&&c"} {
			equal(t, "target", w.wantUse(w.sendToAPI(head("GET "+target, "api.test"))).RequestURI, target)
		}
	}
}

func TestEncodingDoesNotEvadeForbid(t *testing.T) {
	w := apiWorld(t, everything)
	w.Open(theStep, capability.Authority{Allow: capabilities(everything), Forbid: capabilities("* api.test/admin")}, apiUpstreams())
	w.wantDenial(w.sendToAPI(head("GET /%61dmin", "api.test")), capability.CodeForbidden)
	w.wantUse(w.sendToAPI(head("GET /%61dmit", "api.test")))
}

func TestEncodedSlashIsForwardedAsWrittenAndLeavesNoGrant(t *testing.T) {
	w := apiWorld(t, publicOnly)
	equal(t, "target", w.wantUse(w.sendToAPI(head("GET /public/@scope%2fname", "api.test"))).RequestURI, "/public/@scope%2fname")
	w.wantDenial(w.sendToAPI(head("GET /public/..%2fadmin", "api.test")), CodeMalformedRequest)
	w.wantDenial(w.sendToAPI(head("GET /public%2fx", "api.test")), capability.CodeNotGranted)
}

func TestHostSpellingsAreOneHost(t *testing.T) {
	w := apiWorld(t, publicOnly)
	w.Open(theStep, capability.Authority{Allow: capabilities("GET */**"), Forbid: capabilities("* api.test/admin")}, apiUpstreams())
	for _, host := range []string{"API.Test", "api.test."} {
		conn := w.connectTLS(host+":443", host)
		got := w.wantUse(send(conn, head("GET /public", host)))
		equal(t, "host", got.Host, "api.test")
		equal(t, "credential", got.Header.Get("Authorization"), secret)
		w.wantDenial(send(conn, head("GET /admin", host)), capability.CodeForbidden)
	}
}

func TestLookalikeHostsAreRefused(t *testing.T) {
	w := apiWorld(t, publicOnly)
	w.open(publicOnly, "GET *.api.test/**")
	for _, host := range []string{"evilapi.test", "api.test.evil.test"} {
		equal(t, "host", w.wantDenial(w.get("https://"+host+"/public/x"), capability.CodeNotGranted).Host, host)
	}
	for _, host := range []string{"api.test\x00.evil.test", "api.test evil.test"} {
		equal(t, "status", w.sendToAPI(head("GET /public/x", host)).StatusCode, http.StatusBadRequest)
		w.wantRecordedDenial(CodeMalformedRequest)

		if tls.Client(w.connect("api.test:443"), &tls.Config{RootCAs: w.roots, ServerName: host}).Handshake() == nil {
			t.Errorf("got a certificate for %q", host)
		}
		w.awaitRecord()
		w.wantRecordedDenial(CodeHandshakeFailed)
	}
	w.dials.none(t)
}

func TestEmptyListsGrantNothing(t *testing.T) {
	w := apiWorld(t, publicOnly)
	for _, allow := range [][]capability.Capability{
		{},
		{{Type: capability.HTTP, Host: "api.test", Methods: []string{}, Paths: []string{"/**"}}},
		{{Type: capability.HTTP, Host: "api.test", Methods: []string{"GET"}, Paths: []string{}}},
	} {
		w.Open(theStep, capability.Authority{Allow: allow}, apiUpstreams())
		w.wantDenial(w.get("https://api.test/public/x"), capability.CodeNotGranted)
	}
}

func TestNoQueryLeavesForANameThatIsNotGranted(t *testing.T) {
	w := apiWorld(t, publicOnly)
	for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeTXT} {
		equal(t, "rcode", must(w.guest.query("stolen.evil.test", kind)).Rcode, dns.RcodeSuccess)
	}
	w.wantDenial(w.get("https://stolen.evil.test/"), capability.CodeNotGranted)
	w.wantDenial(w.get("https://api.test/admin"), capability.CodeNotGranted)
	w.lookups.none(t)
	w.wantUse(w.get("https://api.test/public/x"))
	equal(t, "lookup", w.lookups.only(t), "api.test.")
}

func TestAnotherHostInsideTLSIsRefused(t *testing.T) {
	w := apiWorld(t, publicOnly)
	w.open(publicOnly, "GET other.test/**")
	w.wantDenial(w.sendToAPI(head("GET /public/x", "other.test")), CodeHostMismatch)
	w.dials.none(t)
}

func TestGrantedNameOnANonPublicAddressIsRefused(t *testing.T) {
	for _, address := range []string{"127.0.0.1", "10.1.2.3", "0.0.0.0", "::1", "::ffff:127.0.0.1", "64:ff9b::a01:203"} {
		w := apiWorld(t, publicOnly, resolvingTo(address))
		w.open(publicOnly, "tcp db.test:5432")
		w.wantDenial(w.get("https://api.test/public/x"), CodePrivateAddress)
		w.wantResetOn("db.test:5432")
		w.wantRecordedDenial(CodePrivateAddress)
		w.dials.none(t)
	}
}

func resolvingTo(addresses ...string) func(*Config) {
	return func(c *Config) {
		c.Resolve = func(context.Context, string) (parsed []netip.Addr, _ error) {
			for _, a := range addresses {
				parsed = append(parsed, netip.MustParseAddr(a))
			}
			return parsed, nil
		}
	}
}

func TestPortIsPartOfTheGrant(t *testing.T) {
	w := apiWorld(t, publicOnly)
	w.serveTLS(8443, "api.test", w.note)
	needs := w.wantDenial(w.get("https://api.test:8443/public/x"), capability.CodeNotGranted).Needs
	w.Open(theStep, capability.Authority{Allow: []capability.Capability{*needs}}, apiUpstreams())
	equal(t, "host", w.wantUse(w.get("https://api.test:8443/public/x")).Host, "api.test:8443")
}

func TestRedirectIsANewDecisionWithNoCredential(t *testing.T) {
	w := apiWorld(t, publicOnly)
	w.serveTLS(443, "api.test", http.RedirectHandler("http://other.test/next", http.StatusFound).ServeHTTP)

	equal(t, "first hop", w.get("https://api.test/public/x").Request.Response.StatusCode, http.StatusFound)
	w.received.none(t)
	w.open(publicOnly, "GET other.test/next")
	w.get("https://api.test/public/x")
	equal(t, "credential", w.received.only(t).Header.Get("Authorization"), "")

	records := w.records.all()
	equal(t, "records", len(records), 4)
	for i, r := range records {
		equal(t, "denied", r.Denied, i == 1)
		equal(t, "credential", r.Credential, r.Host == "api.test")
	}
}

func TestKeptAliveConnectionDiesWithItsStep(t *testing.T) {
	w := apiWorld(t, publicOnly)
	conn := w.connectTLS("api.test:443", "api.test")
	w.wantUse(send(conn, head("GET /public/x", "api.test")))
	w.End(theStep)
	w.open(publicOnly) // Not even a new step of the same name revives it.
	_, _ = io.WriteString(conn, head("GET /public/x", "api.test"))
	if _, err := http.ReadResponse(bufio.NewReader(conn), nil); err == nil {
		t.Error("the second request was answered")
	}
	w.received.none(t)
	w.records.none(t)
}

func echoWebSocket(rw http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(rw, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	for {
		kind, message, err := conn.Read(context.Background())
		if err != nil || conn.Write(context.Background(), kind, append(message, r.Header.Get("Authorization")...)) != nil {
			return
		}
	}
}

func dialWebSocket(t *testing.T, client *http.Client, url string) *websocket.Conn {
	conn, _, err := websocket.Dial(t.Context(), url, &websocket.DialOptions{HTTPClient: client})
	check(t, err)
	t.Cleanup(func() { _ = conn.CloseNow() })
	return conn
}

func wantEcho(t *testing.T, conn *websocket.Conn, want string) {
	t.Helper()
	check(t, conn.Write(t.Context(), websocket.MessageText, []byte("hello ")))
	_, message, err := conn.Read(t.Context())
	check(t, err)
	equal(t, "echo", string(message), want)
}

func TestClientThatIgnoresProxyVariablesWorks(t *testing.T) {
	w := apiWorld(t, publicOnly)
	w.serveTLS(443, "api.test", echoWebSocket)
	wantEcho(t, dialWebSocket(t, w.client("http/1.1"), "wss://api.test/public/ws"), "hello "+secret)
	equal(t, "path", w.records.only(t).Path, "/public/ws")
}

func TestServerSentEventsArriveAsTheyAreSent(t *testing.T) {
	for _, protocol := range bothVersions {
		w := apiWorld(t, publicOnly)
		events := make(chan string)
		w.serveTLS(443, "api.test", func(rw http.ResponseWriter, _ *http.Request) {
			rw.Header().Set("Content-Type", "text/event-stream")
			rw.(http.Flusher).Flush()
			for event := range events {
				_, _ = io.WriteString(rw, event)
				rw.(http.Flusher).Flush()
			}
		})
		response := must(w.client(protocol).Do(w.newRequest("GET", "https://api.test/public/events", nil)))
		for _, event := range []string{"data: one\n\n", "data: two\n\n"} {
			events <- event
			wantNext(t, response.Body, event)
		}
		close(events)
		equal(t, "rest", readAnswer(response, nil).body, "")
	}
}

func wantNext(t *testing.T, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(r, got)
	check(t, err)
	equal(t, "read", string(got), want)
}

func TestHTTPVersionsMixAndEachStreamIsChecked(t *testing.T) {
	for _, guestProtocol := range bothVersions {
		for _, upstreamProtocol := range bothVersions {
			w := apiWorld(t, publicOnly)
			w.serveTLS(443, "api.test", w.note, upstreamProtocol)
			client := w.client(guestProtocol)
			for range 2 {
				a := readAnswer(client.Do(w.newRequest("GET", "https://api.test/public/x", nil)))
				equal(t, "guest speaks HTTP/2", a.ProtoMajor == 2, guestProtocol == "h2")
				got := w.wantUse(a)
				equal(t, "upstream speaks HTTP/2", got.ProtoMajor == 2, upstreamProtocol == "h2")
				w.wantDenial(readAnswer(client.Do(w.newRequest("GET", "https://api.test/admin", nil))), capability.CodeNotGranted)
			}
			w.dials.only(t)
		}
	}
}

func TestGRPCTrailersPass(t *testing.T) {
	for protocol, url := range map[string]string{"h2": "https://api.test/Service/Call", "h2c": "http://api.test/Service/Call"} {
		w := newWorld(t)
		service := func(rw http.ResponseWriter, r *http.Request) {
			w.note(rw, r)
			rw.(http.Flusher).Flush()
			rw.Header().Set(http.TrailerPrefix+"Grpc-Status", "5")
		}
		w.servePlain(80, service)
		w.serveTLS(443, "api.test", service)
		w.Open(theStep, allowing(everything), map[string]Upstream{"api.test": {CAPEM: upstreamRoot.PEM()}})
		request := w.newRequest("POST", url, strings.NewReader("message"))
		request.Header = http.Header{"Content-Type": {"application/grpc+proto"}, "Te": {"trailers"}}
		a := readAnswer(w.client(protocol).Do(request))
		got := w.wantUse(a)
		equal(t, "upstream's protocol", got.Proto, "HTTP/2.0")
		equal(t, "TE", got.Header.Get("Te"), "trailers")
		equal(t, "trailer", a.Trailer.Get("Grpc-Status"), "5")
	}
}

func TestGitStylePushGetsBasicAuthentication(t *testing.T) {
	w := apiWorld(t, everything)
	basic := &Credential{Header: "Authorization", Value: "Basic " + base64.StdEncoding.EncodeToString([]byte("git:token"))}
	w.Open(theStep, allowing(everything), map[string]Upstream{"api.test": {CAPEM: upstreamRoot.PEM(), Credential: basic}})
	conn := w.connectTLS("api.test:443", "api.test")
	equal(t, "status", send(conn, head("POST /repo.git/git-receive-pack", "api.test", "Transfer-Encoding: chunked", "Expect: 100-continue")).StatusCode, http.StatusContinue)
	got := w.wantUse(send(conn, "4\r\nPACK\r\n0\r\n\r\n"))
	user, password, _ := got.BasicAuth()
	equal(t, "received", user+" "+password+" "+got.body, "git token PACK")
}

func TestCertificatesHaveWhatStrictVerifiersDemand(t *testing.T) {
	w := newWorld(t)
	for _, host := range []string{"api.test", publicAddress.String()} {
		chain := w.connectTLS(host+":443", host).ConnectionState().PeerCertificates
		equal(t, "chain length", len(chain), 2)
		for _, c := range chain {
			if len(c.SubjectKeyId) == 0 || len(c.AuthorityKeyId) == 0 || c.KeyUsage == 0 {
				t.Errorf("%s lacks a key identifier or key usage", c.Subject)
			}
		}
	}
}

func TestAnyRefusalIsOneRecord(t *testing.T) {
	plain := func(text string) func(*world) net.Conn {
		return func(w *world) net.Conn { return writeTo(w.connect("api.test:80"), text) }
	}
	secure := func(text string) func(*world) net.Conn {
		return func(w *world) net.Conn { return writeTo(w.connectTLS("api.test:443", "api.test"), text) }
	}
	for name, c := range map[string]struct {
		act            func(*world) net.Conn
		protocol, code string
	}{
		"path not granted":    {secure(head("GET /admin", "api.test")), "http", capability.CodeNotGranted},
		"options star":        {secure(head("OPTIONS *", "api.test")), "http", CodeMalformedRequest},
		"no host":             {plain("GET /public/x HTTP/1.1\r\n\r\n"), "http", CodeMalformedRequest},
		"no host in HTTP/1.0": {plain("GET /public/x HTTP/1.0\r\n\r\n"), "http", CodeMalformedRequest},
		"two hosts":           {secure(head("GET /public/x", "api.test", "Host: other.test")), "http", CodeMalformedRequest},
		"two lengths":         {secure(head("GET /public/x", "api.test", "Content-Length: 1", "Content-Length: 2")), "http", CodeMalformedRequest},
		"unknown coding":      {secure(head("GET /public/x", "api.test", "Transfer-Encoding: gzip")), "http", CodeMalformedRequest},
		"unknown expectation": {secure(head("GET /public/x", "api.test", "Expect: magic")), "http", CodeMalformedRequest},
		"oversized headers":   {secure(head("GET /public/x", "api.test", "X: "+strings.Repeat("x", 2*MaxHeaderBytes))), "http", CodeMalformedRequest},
		"another protocol":    {plain("SSH-2.0-OpenSSH\r\n"), "tcp", capability.CodeNotGranted},
		"another inside TLS":  {secure("GET key\r\n"), "tls", capability.CodeNotGranted},
		"TLS inside TLS":      {secure("\x16\x03\x01\x00\x01x"), "tls", capability.CodeNotGranted},
		"broken handshake":    {plain("\x16\x03\x01\x00\x04\x09\x00\x00\x00"), "tls", CodeHandshakeFailed},
	} {
		t.Run(name, func(t *testing.T) {
			w := apiWorld(t, publicOnly)
			conn := c.act(w)
			_, _ = conn.Read(make([]byte, 1))
			_ = conn.Close()
			w.settle()
			r := w.wantRecordedDenial(c.code)
			equal(t, "protocol", r.Protocol, c.protocol)
			equal(t, "owner", r.Owner, Owner{Step: theStep, Command: "curl"})
			equal(t, "suggests tcp", r.Needs != nil && r.Needs.Type == capability.TCP, c.protocol != "http")
			w.dials.none(t)
		})
	}
}

func writeTo(conn net.Conn, text string) net.Conn {
	must(io.WriteString(conn, text))
	return conn
}
