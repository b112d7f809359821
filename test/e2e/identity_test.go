//go:build linux

package e2e_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// signer has a server's own keys, and so can put any grant to its real worker and hosts.
type signer struct {
	*box
	keys *keyring.Keys
}

func newSigner(b *box) signer {
	db := must(store.Open(ctx, filepath.Join(b.server.Dir, "writ.db")))(b.t)
	defer db.Close()
	master := must(keyring.OpenMaster(filepath.Join(b.server.Dir, "master.key")))(b.t)
	return signer{b, must(keyring.Open(ctx, db, master))(b.t).Keys()}
}

func (s signer) route() identity.Route {
	now := s.state().Execution
	return identity.Route{Sandbox: s.ID, Generation: now.Generation, Worker: now.Worker, Substrate: now.Substrate, Attempt: now.Attempt}
}

func (s signer) sign(g grant.Grant, at time.Time) string {
	return must(grant.Sign(s.keys.Grant, g, at))(s.t)
}

func (s signer) commands(route identity.Route) string {
	return s.sign(grant.Grant{Route: route, Purpose: grant.Commands}, time.Now())
}

func (s signer) atWorker(path, token string) error {
	address := workerNamed(s.t, s.server, "local").Address
	transport := must(s.keys.Identity(mtls.ControlName))(s.t).Transport(mtls.WorkerName("local"), nil, new(net.Dialer).DialContext)
	return s.put(transport, "https://"+address+path, token)
}

// atHost is what a worker that compared nothing would do.
func (s signer) atHost(path, token string) error {
	processes, socket := must(s.server.Processes(s.ID))(s.t), filepath.Join(s.server.ExecutionDir(s.ID), "host", "bridge.sock")
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return processes.Dial(ctx, socket) }}
	return s.put(transport, "http://host"+path, token)
}

// put returns the verdict, or nil if the call was served.
func (s signer) put(transport *http.Transport, url, token string) error {
	s.t.Helper()
	defer transport.CloseIdleConnections()
	request := must(http.NewRequest(http.MethodPost, url, nil))(s.t)
	request.Header = http.Header{guard.GrantHeader: {token}, "Content-Type": {"application/proto"}}
	response := must(transport.RoundTrip(request))(s.t)
	defer response.Body.Close()
	verdict := guard.Verdict(response)
	if verdict == nil && response.StatusCode >= http.StatusMultipleChoices {
		s.t.Fatalf("%s: %s", url, response.Status)
	}
	return verdict
}

const listCommands, flush = pb.CommandServiceListCommandsProcedure, pb.WorkerServiceFlushProcedure

// everywhere puts a grant for a route to the worker alone, to the host alone, and to both.
func (s signer) everywhere(route identity.Route, at time.Time, want error) {
	s.t.Helper()
	equal(s.t, s.atWorker(flush, s.sign(grant.Grant{Route: route, Purpose: grant.Lifecycle}, at)), want)
	token := s.sign(grant.Grant{Route: route, Purpose: grant.Commands}, at)
	equal(s.t, s.atHost(listCommands, token), want)
	equal(s.t, s.atWorker(listCommands, token), want)
}

func TestW2AGrantIsGoodForOneIncarnationAlone(t *testing.T) {
	s := newSigner(defaultBox(t))
	first, signed := s.route(), time.Now()
	second := first
	second.Generation++
	s.everywhere(first, signed, nil)
	s.everywhere(second, signed, identity.ErrRefreshRoute)
	s.move("")
	s.everywhere(first, signed, identity.ErrRefreshRoute)
	s.everywhere(second, signed, nil)
	s.pause()
	equal(t, s.atWorker(listCommands, s.commands(second)), identity.ErrRefreshRoute)
}

func TestW5AGrantForAnotherSandboxOrPurposeIsDenied(t *testing.T) {
	s, neighbour := newSigner(defaultBox(t)), newSigner(defaultBox(t))
	unknown := s.route()
	unknown.Sandbox = "sbxunknown"
	s.everywhere(unknown, time.Now(), identity.ErrDeny)
	equal(t, s.atHost(listCommands, s.commands(neighbour.route())), identity.ErrDeny)
	files := s.sign(grant.Grant{Route: s.route(), Purpose: grant.Files}, time.Now())
	equal(t, s.atHost(listCommands, files), identity.ErrDeny)
	equal(t, s.atWorker(flush, files), identity.ErrDeny)
}

func TestW1OnlyTheControlPlanesKeySignsGrants(t *testing.T) {
	s := newSigner(defaultBox(t))
	forger, keys := s, *s.keys
	keys.Grant = signing.KeyFromSeed([32]byte{1})
	keys.Grant.ID, forger.keys = s.keys.Grant.ID, &keys
	forger.everywhere(s.route(), time.Now(), identity.ErrDeny)
}

func TestW1ClocksMayDifferBy14SecondsButNotBy16(t *testing.T) {
	s := newSigner(defaultBox(t))
	route := s.route()
	for offset, want := range map[time.Duration]error{
		14 * time.Second: nil, -grant.Lifetime - 14*time.Second: nil,
		16 * time.Second: identity.ErrDeny, -grant.Lifetime - 16*time.Second: identity.ErrDeny,
	} {
		for path, call := range map[string]func(string, string) error{"worker": s.atWorker, "host": s.atHost} {
			// A grant's times are whole seconds.
			at := time.Now().Truncate(time.Second).Add(time.Second + offset)
			if offset == -grant.Lifetime-16*time.Second || offset == 14*time.Second {
				at = at.Add(-time.Second)
			}
			if got := call(listCommands, s.sign(grant.Grant{Route: route, Purpose: grant.Commands}, at)); got != want { //nolint:errorlint // verdicts are bare
				t.Errorf("signed %s from now, at the %s: got %v, want %v", offset, path, got, want)
			}
		}
	}
}

func TestW3TheHostComparesAPortsGrantAgain(t *testing.T) {
	s := newSigner(defaultBox(t))
	s.serveGuest("")
	port, stale := grant.Port{Number: 8000, Protocol: grant.HTTP}, s.route()
	sign := func(route identity.Route) string {
		return s.sign(grant.Grant{Route: route, Purpose: grant.Ports, Port: port}, time.Now())
	}
	s.move("")
	equal(t, s.atHost(guard.PortPath(port), sign(stale)), identity.ErrRefreshRoute)
	for _, other := range []grant.Port{{Number: 8001, Protocol: grant.HTTP}, {Number: 8000, Protocol: grant.TCP}} {
		equal(t, s.atHost(guard.PortPath(other), sign(s.route())), identity.ErrDeny)
		equal(t, s.atWorker(guard.PortPath(other), sign(s.route())), identity.ErrDeny)
	}
	equal(t, s.atHost(guard.PortPath(port), sign(s.route())), nil)
	s.close(s.open())
	equal(t, len(s.entries(ledger.Use)), 1)
}

func TestW9AChangeOfAttemptKeepsStreamsAndVoidsGrants(t *testing.T) {
	s := newSigner(defaultBox(t))
	s.serveGuest("")
	before, socket, talk := s.route(), s.webSocket(), s.talk("", repl)
	watch := must(s.Files(s.ID, "").Watch(ctx, "/work", false))(t)
	defer watch.Close()
	must(watch.Next())(t)

	after := must(s.Reactivate(ctx, s.ID))(t).Execution
	equal(t, fmt.Sprint(after.Generation, after.Attempt), "1 2")
	s.everywhere(before, time.Now(), identity.ErrRefreshRoute)
	s.everywhere(s.route(), time.Now(), nil)
	equal(t, echoes(socket), true)
	equal(t, talk.ask("mkdir /work/made; echo done"), "done")
	equal(t, must(watch.Next())(t).Type, "create")
}

func TestW2AWorkerAtAnothersAddressServesNothingOfIts(t *testing.T) {
	s := ownServer(t, "--no-worker")
	first := joinWorker(t, s, "first")
	b := newBoxOn(t, s, client.SandboxRequest{})
	b.run("", "echo mine >/work/file")
	address := workerNamed(t, s, "first").Address
	first.Signal(syscall.SIGKILL)
	joinWorker(t, s, "second", "--listen", address)
	_, err := b.Exec(ctx, b.ID, shell("", "true"))
	refused(t, err, "unavailable")
	contains(t, err.Error(), "cannot be reached")
	ok(t, first.Start())
	equal(t, b.run("", "cat /work/file"), "mine")
}
