//go:build linux

package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/testbed"
)

const servePorts = "scope: [{type: port, ports: [8000, 8001]}]\n"

// serveGuest starts testdata/guestserver in the sandbox.
func (b *box) serveGuest(step string, args ...string) {
	b.t.Helper()
	program := must(os.Open(testbed.GuestProgram(b.t, "./testdata/guestserver")))(b.t)
	defer program.Close()
	must(b.Files(b.ID, step).Write(ctx, "/tmp/server", program, 0o755))(b.t)
	b.talk(step, "/tmp/server "+strings.Join(args, " ")).until("listening")
}

type answer struct {
	*http.Response
	text string
}

func (b *box) asAdmin(r *http.Request) { r.Header.Set("Authorization", "Bearer "+b.server.AdminKey) }

func with(name, value string) func(*http.Request) {
	return func(r *http.Request) { r.Header.Set(name, value) }
}

func (b *box) portRequest(path string, edits ...func(*http.Request)) *http.Response {
	b.t.Helper()
	request := must(http.NewRequest(http.MethodGet, b.server.URL+path, nil))(b.t)
	request.Host = "8000-" + b.ID + ".localhost"
	for _, edit := range edits {
		edit(request)
	}
	response := must(http.DefaultTransport.RoundTrip(request))(b.t)
	b.t.Cleanup(func() { response.Body.Close() })
	return response
}

func (b *box) fetch(path string, edits ...func(*http.Request)) answer {
	b.t.Helper()
	response := b.portRequest(path, edits...)
	return answer{response, string(must(io.ReadAll(response.Body))(b.t))}
}

func (b *box) webSocket() io.ReadWriter {
	b.t.Helper()
	response := b.portRequest("/", b.asAdmin, with("Connection", "Upgrade"), with("Upgrade", "websocket"))
	equal(b.t, response.StatusCode, http.StatusSwitchingProtocols)
	return response.Body.(io.ReadWriter)
}

func echoes(conn io.ReadWriter) bool {
	back := make([]byte, 4)
	_, writeErr := io.WriteString(conn, "ping")
	_, readErr := io.ReadFull(conn, back)
	return writeErr == nil && readErr == nil && string(back) == "ping"
}

func TestAPortNeedsTheCapabilityOfTheStepThatListens(t *testing.T) {
	b := newBox(t, servePorts)
	without := b.open(client.Serve(8001))
	b.serveGuest(without)
	contains(t, b.fetch("/", b.asAdmin).text, "port_denied")
	holder := b.open(client.Serve(8000))
	contains(t, b.fetch("/", b.asAdmin).text, "port_denied")
	b.close(without)
	contains(t, b.fetch("/", b.asAdmin).text, "port_closed")

	b.serveGuest(holder)
	contains(t, b.fetch("/a%2Fb?c=d;e", b.asAdmin).text, "GET /a%2Fb?c=d;e HTTP/1.1")
	socket := b.webSocket()
	equal(t, echoes(socket), true)
	b.close(holder)
	equal(t, echoes(socket), false)
	equal(t, len(b.entries(ledger.Denial)), 2)
	equal(t, b.entries(ledger.Use)[1].Method, "websocket")
	equal(t, must(b.Client.Run(ctx, b.Sandbox.Run))(t).Spent.Requests, 0)
}

func TestAPortNeedsATokenOrAKeyUnlessItIsPublic(t *testing.T) {
	b, other := defaultBox(t), defaultBox(t)
	b.serveGuest("")
	key := must(b.CreateKey(ctx, client.KeyRequest{Name: uniqueName(), Role: "admin"}))(t)
	stranger := must(b.CreateKey(ctx, client.KeyRequest{Name: "k", Tenant: uniqueName(), Role: "admin"}))(t)
	token := func(sandbox string, port int) func(*http.Request) {
		return with("Writ-Port-Token", must(b.WithKey(key.Key).CreatePortToken(ctx, sandbox, port, client.PortTokenRequest{}))(t).Token)
	}
	good := token(b.ID, 8000)
	equal(t, b.fetch("/").StatusCode, http.StatusUnauthorized)
	equal(t, b.fetch("/", token(b.ID, 8001)).StatusCode, http.StatusUnauthorized)
	equal(t, b.fetch("/", token(other.ID, 8000)).StatusCode, http.StatusUnauthorized)
	equal(t, b.fetch("/", with("Authorization", "Bearer "+stranger.Key)).StatusCode, http.StatusNotFound)
	equal(t, b.fetch("/", good).StatusCode, http.StatusOK)
	ok(t, b.DeleteKey(ctx, key.ID))
	equal(t, b.fetch("/", good).StatusCode, http.StatusUnauthorized)

	must(b.SharePort(ctx, b.ID, 8000, client.Sharing{Public: true}))(t)
	contains(t, b.fetch("/", with("Authorization", "Bearer the-app's-own")).text, "the-app's-own")
	equal(t, b.fork().fetch("/").StatusCode, http.StatusUnauthorized)
	must(b.SharePort(ctx, b.ID, 8000, client.Sharing{}))(t)
	equal(t, b.fetch("/").StatusCode, http.StatusUnauthorized)
}

func TestASandboxSeesNoCredentialOfItsCallers(t *testing.T) {
	b := defaultBox(t)
	b.serveGuest("")
	token := must(b.CreatePortToken(ctx, b.ID, 8000, client.PortTokenRequest{}))(t).Token
	traded := b.fetch("/page?a=1&writ_port_token=" + token)
	equal(t, traded.Header.Get("Location"), "//8000-"+b.ID+".localhost/page?a=1")
	cookie := with("Cookie", "own=1; writ_port_token="+traded.Cookies()[0].Value)

	seen := b.fetch("/", b.asAdmin, cookie, with("Writ-Port-Token", token)).text
	contains(t, seen, "Cookie: own=1\r\n")
	equal(t, strings.Contains(seen, token) || strings.Contains(seen, b.server.AdminKey), false)
	equal(t, b.fetch("/", cookie).StatusCode, http.StatusOK)
	equal(t, b.fetch("/", cookie, with("Origin", "http://8000-sbxother.localhost")).StatusCode, http.StatusUnauthorized)
	equal(t, b.fetch("/", cookie, with("Sec-Fetch-Site", "same-site"), with("Sec-Fetch-Dest", "script")).StatusCode, http.StatusUnauthorized)
	set := b.fetch("/?"+url.Values{"cookie": {"a=1", "b=2; Domain =localhost", "writ_port_token=x"}}.Encode(), cookie)
	equal(t, fmt.Sprint(set.Header["Set-Cookie"]), "[a=1]")
}

func TestPortsShareNoOriginWithTheAPI(t *testing.T) {
	b := defaultBox(t)
	b.serveGuest("")
	at := func(host string) func(*http.Request) {
		return func(r *http.Request) {
			r.Host = host
			r.Header.Set("Writ-Sandbox", b.ID)
			r.Header.Set("Writ-Port", "8000")
		}
	}
	contains(t, b.fetch("/healthz", b.asAdmin).text, "GET /healthz")
	contains(t, b.fetch("/healthz", b.asAdmin, at("localhost")).text, `"status":"ok"`)
	byHeader := b.fetch("/healthz", b.asAdmin, at("writ-ports.localhost"))
	contains(t, byHeader.text, "GET /healthz")
	equal(t, byHeader.Header.Get("Content-Security-Policy"), "sandbox")
}

func TestW8APortConnectionClosesAtAMoveAndRequestsDoNotFail(t *testing.T) {
	b := defaultBox(t)
	b.serveGuest("")
	conn := must(b.DialPort(ctx, b.ID, 8000))(t)
	defer conn.Close()
	socket := b.webSocket()
	b.whileMoving(func() {
		if got := b.fetch("/", b.asAdmin); got.StatusCode != http.StatusOK {
			t.Fatal(got.Status, got.text)
		}
	})
	equal(t, echoes(socket), false)
	equal(t, errorOf(conn.Read(make([]byte, 1))) == nil, false)

	conn = must(b.DialPort(ctx, b.ID, 8000))(t)
	defer conn.Close()
	must(io.WriteString(conn, "GET /raw HTTP/1.0\r\n\r\n"))(t)
	ok(t, conn.CloseWrite())
	contains(t, string(must(io.ReadAll(conn))(t)), "GET /raw")
}
