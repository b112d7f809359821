package gateway

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/certs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	// patience only turns a hang into a failure.
	patience   = 30 * time.Second
	theStep    = "step-1"
	secret     = "Bearer s3cret"
	publicOnly = "GET api.test/public/**"
	everything = "* api.test/**"
)

var (
	// publicAddress is never dialled: the world's dialer reaches only loopback.
	publicAddress = netip.MustParseAddr("11.0.0.1")
	bearer        = &Credential{Header: "Authorization", Value: secret}
	upstreamRoot  = must(certs.NewRoot("upstream root", time.Now()))
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func wantRecord(t testing.TB, got, want Record) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("recorded %+v, want %+v", got, want)
	}
}

// A journal is a list that goroutines share.
type journal[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (j *journal[T]) add(entry T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

func (j *journal[T]) all() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

// only returns the single entry, and forgets it.
func (j *journal[T]) only(t testing.TB) T {
	t.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	entries := j.entries
	if j.entries = nil; len(entries) != 1 {
		t.Fatalf("got %d entries, want one: %+v", len(entries), entries)
	}
	return entries[0]
}

func (j *journal[T]) none(t testing.TB) {
	t.Helper()
	if entries := j.all(); len(entries) != 0 {
		t.Fatalf("got %+v, want nothing", entries)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never: %s", what)
		}
	}
}

// received is a request as an upstream saw it.
type received struct {
	*http.Request
	body string
}

// A world is a gateway between a guest's network stack and loopback upstreams.
type world struct {
	t testing.TB
	*Gateway
	guest *guest
	roots *x509.CertPool

	records  journal[Record]
	lookups  journal[string]
	dials    journal[netip.AddrPort]
	received journal[received]
	ports    sync.Map // the port that the gateway dials, to a loopback address
}

func newIssuer() (certs.Issuer, *x509.CertPool) {
	now := time.Now()
	root := must(certs.NewRoot("root", now))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(root.PEM())
	return must(root.Intermediate("host", now, now.Add(time.Hour))), roots
}

func newWorld(t testing.TB, adjust ...func(*Config)) *world {
	w := detachedWorld(t, adjust...)
	w.guest = attachGuest(t, w.Gateway)
	return w
}

func detachedWorld(t testing.TB, adjust ...func(*Config)) *world {
	w := &world{t: t}
	config := Config{
		Owner: func(context.Context, netip.AddrPort, netip.AddrPort) (Owner, error) {
			return Owner{Step: theStep, Command: "curl"}, nil
		},
		Record: func(r Record) error {
			w.records.add(r)
			return nil
		},
		Resolve: func(_ context.Context, host string) ([]netip.Addr, error) {
			w.lookups.add(host)
			return []netip.Addr{publicAddress}, nil
		},
		Dial: func(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
			w.dials.add(address)
			if loopback, ok := w.ports.Load(int(address.Port())); ok {
				return systemDial(ctx, netip.MustParseAddrPort(loopback.(string)))
			}
			return nil, errors.New("nothing listens")
		},
		PromptAcks: true,
	}
	config.Issuer, w.roots = newIssuer()
	for _, f := range adjust {
		f(&config)
	}
	w.Gateway = must(New(config))
	t.Cleanup(func() { check(t, w.Close()) })
	return w
}

// apiWorld has api.test on ports 80 and 443, with a credential, and the step open.
func apiWorld(t testing.TB, allow string, adjust ...func(*Config)) *world {
	w := newWorld(t, adjust...)
	w.servePlain(80, w.note)
	w.serveTLS(443, "api.test", w.note)
	w.open(allow)
	return w
}

func capabilities(flags ...string) []capability.Capability {
	var parsed []capability.Capability
	for _, flag := range flags {
		parsed = append(parsed, must(capability.ParseAllow(flag)))
	}
	return parsed
}

func allowing(flags ...string) capability.Authority {
	return capability.Authority{Allow: capabilities(flags...)}
}

func apiUpstreams() map[string]Upstream {
	return map[string]Upstream{"api.test": {CAPEM: upstreamRoot.PEM(), Credential: bearer}}
}

func (w *world) open(flags ...string) { w.Open(theStep, allowing(flags...), apiUpstreams()) }

// note is an upstream that keeps what it receives.
func (w *world) note(rw http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.received.add(received{r, string(body)})
	_, _ = io.WriteString(rw, "ok")
}

func (w *world) newServer(port int, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = discardLog
	w.ports.Store(port, server.Listener.Addr().String())
	w.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server
}

func (w *world) servePlain(port int, handler http.HandlerFunc) *httptest.Server {
	server := w.newServer(port, handler)
	server.Config.Protocols = protocols("http/1.1", "h2c")
	server.Start()
	return server
}

// serveTLS offers HTTP/2 and HTTP/1.1 unless told otherwise.
func (w *world) serveTLS(port int, name string, handler http.HandlerFunc, offers ...string) {
	server := w.newServer(port, handler)
	if offers == nil {
		offers = []string{"h2", "http/1.1"}
	}
	server.TLS = &tls.Config{Certificates: []tls.Certificate{must(upstreamRoot.Leaf(name, time.Now()))}, NextProtos: offers}
	server.StartTLS()
}

func (w *world) serveTCP(port int, handler func(*net.TCPConn)) {
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	w.ports.Store(port, listener.Addr().String())
	w.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handler(conn)
			}()
		}
	}()
}

func protocols(names ...string) *http.Protocols {
	var p http.Protocols
	p.SetHTTP1(slices.Contains(names, "http/1.1"))
	p.SetHTTP2(slices.Contains(names, "h2"))
	p.SetUnencryptedHTTP2(slices.Contains(names, "h2c"))
	return &p
}

var bothVersions = []string{"http/1.1", "h2"}

func (w *world) client(protocol string) *http.Client {
	transport := &http.Transport{
		DialContext:        w.guest.dial,
		TLSClientConfig:    &tls.Config{RootCAs: w.roots},
		Protocols:          protocols(protocol),
		DisableCompression: true,
	}
	w.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func (w *world) newRequest(method, url string, body io.Reader) *http.Request {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	w.t.Cleanup(cancel)
	return must(http.NewRequestWithContext(ctx, method, url, body))
}

// An answer is a response, read to its end.
type answer struct {
	*http.Response
	body string
}

func readAnswer(response *http.Response, err error) answer {
	defer must(response, err).Body.Close()
	return answer{response, string(must(io.ReadAll(response.Body)))}
}

func (w *world) get(url string) answer {
	return readAnswer(w.client("http/1.1").Do(w.newRequest(http.MethodGet, url, nil)))
}

func (w *world) connect(hostPort string) net.Conn {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn := must(w.guest.dial(ctx, "tcp", hostPort))
	w.t.Cleanup(func() { _ = conn.Close() })
	check(w.t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

func (w *world) connectTLS(hostPort, serverName string, offers ...string) *tls.Conn {
	conn := tls.Client(w.connect(hostPort), &tls.Config{RootCAs: w.roots, ServerName: serverName, NextProtos: offers})
	check(w.t, conn.Handshake())
	return conn
}

// head is an HTTP/1.1 request exactly as given, which no client library would leave alone.
func head(methodAndTarget, host string, headers ...string) string {
	lines := append([]string{methodAndTarget + " HTTP/1.1", "Host: " + host}, headers...)
	return strings.Join(lines, "\r\n") + "\r\n\r\n"
}

func send(conn net.Conn, text string) answer {
	must(io.WriteString(conn, text))
	return readAnswer(http.ReadResponse(bufio.NewReader(conn), nil))
}

func (w *world) sendToAPI(text string) answer {
	return send(w.connectTLS("api.test:443", "api.test"), text)
}

// wantUse returns what the upstream received for an answer that had to be one recorded use.
func (w *world) wantUse(a answer) received {
	w.t.Helper()
	if a.StatusCode != http.StatusOK {
		w.t.Fatalf("got %s: %s", a.Status, a.body)
	}
	equal(w.t, "denied", w.records.only(w.t).Denied, false)
	return w.received.only(w.t)
}

func (w *world) wantProblem(a answer, status int, code string) problem {
	w.t.Helper()
	var p problem
	if err := json.Unmarshal([]byte(a.body), &p); err != nil || a.StatusCode != status || p.Code != code || p.Detail == "" {
		w.t.Fatalf("got %s: %s; want %d %s", a.Status, a.body, status, code)
	}
	equal(w.t, "Content-Type", a.Header.Get("Content-Type"), "application/problem+json")
	w.received.none(w.t)
	return p
}

// wantDenial demands a 403, one record, and nothing at any upstream.
func (w *world) wantDenial(a answer, code string) Record {
	w.t.Helper()
	w.wantProblem(a, http.StatusForbidden, code)
	equal(w.t, denialHeader, a.Header.Get(denialHeader), code)
	return w.wantRecordedDenial(code)
}

func (w *world) wantRecordedDenial(code string) Record {
	w.t.Helper()
	r := w.records.only(w.t)
	if !r.Denied || r.Code != code || r.Reason == "" || r.Credential {
		w.t.Fatalf("recorded %+v, want a denial with code %s", r, code)
	}
	w.received.none(w.t)
	return r
}

func (w *world) awaitRecord() {
	w.t.Helper()
	eventually(w.t, "a record", func() bool { return len(w.records.all()) > 0 })
}

// settle waits until the gateway is done with every connection, and so with every record.
func (w *world) settle() {
	w.t.Helper()
	eventually(w.t, "no connections", func() bool { return len(w.connections) == 0 })
}

func wantReset(t testing.TB, conn io.Reader) {
	t.Helper()
	_, err := io.Copy(io.Discard, conn)
	wantResetError(t, err)
}

func wantResetError(t testing.TB, err error) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), "reset") {
		t.Fatalf("the connection ended with %v, want a reset", err)
	}
}

// wantResetOn allows for a reset that overtakes the end of the guest's connect.
func (w *world) wantResetOn(hostPort string) {
	w.t.Helper()
	conn, err := w.guest.dial(w.t.Context(), "tcp", hostPort)
	if err != nil {
		wantResetError(w.t, err)
		return
	}
	defer conn.Close()
	check(w.t, conn.SetDeadline(time.Now().Add(patience)))
	wantReset(w.t, conn)
}
