//go:build linux

package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/coder/websocket"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

// busyBox has a step with a download in flight, an idle WebSocket, an idle tcp connection and a daemon.
type busyBox struct {
	*box
	step  string
	key   client.Key
	ended chan string
}

func newBusyBox(t *testing.T) busyBox {
	t.Helper()
	s, ended := server(t), make(chan string, 3)
	service := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != "" {
			if socket, err := websocket.Accept(w, r, nil); err == nil {
				_, _, _ = socket.Read(ctx)
			}
			ended <- "websocket"
			return
		}
		for _, err := fmt.Fprintln(w, "begun"); err == nil; {
			_, err = w.Write(make([]byte, 4096))
		}
		ended <- "download"
	})
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			fmt.Fprintln(conn, "connected")
			_, _ = io.Copy(io.Discard, conn)
			ended <- "tcp"
		}
	}()
	policy := putPolicy(t, s, `
scope: [{type: http, host: api.test, methods: [GET], paths: ["/**"]}, {type: tcp, host: db.test, ports: [5432]}, {type: fs, mount: /work, mode: write}]
upstreams: {api.test: {origin: "`+service.URL+`"}, db.test: {origin: "tcp://`+listener.Addr().String()+`"}}`)
	key := must(s.Admin.CreateKey(ctx, client.KeyRequest{Name: uniqueName(), Role: "agent", Policies: []string{policy}}))(t)
	b := newBoxAs(t, s, s.Admin.WithKey(key.Key), client.SandboxRequest{})
	step := b.open(getAPI, client.TCP("db.test", 5432), client.Write("/work"))
	b.run(step, heartbeat)
	b.talk(step, "curl -sN --limit-rate 50k https://api.test/ | { head -n1; cat >/dev/null; }").until("begun")
	b.talk(step, "cat </dev/tcp/db.test/5432").until("connected")
	b.talk(step, `exec 3<>/dev/tcp/api.test/80
		printf '%s\r\n' 'GET / HTTP/1.1' 'Host: api.test' 'Connection: Upgrade' 'Upgrade: websocket' \
			'Sec-WebSocket-Version: 13' 'Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==' '' >&3; cat <&3`).until("101")
	equal(t, len(ended), 0)
	// The test watches through a key that is not revoked.
	b.Client = s.Admin
	return busyBox{b, step, key, ended}
}

func (b busyBox) allIsCut(by string) {
	b.t.Helper()
	for range 3 {
		<-b.ended
	}
	equal(b.t, must(b.Step(ctx, b.step))(b.t).State, "revoked")
	equal(b.t, b.entries(ledger.StepRevoked)[0].By, by)
	equal(b.t, len(b.entries(ledger.Use)), 3)
}

func TestC7RevokingAStepCutsEverythingOfItsAndNothingElse(t *testing.T) {
	b, name := newBusyBox(t), uniqueName()
	other := b.talk(b.open(client.Write("/work")), repl)
	must(newKey(t, b.server, client.KeyRequest{Name: name, Role: "approver"}).RevokeStep(ctx, b.step))(t)
	equal(t, other.ask(heartbeatHasStopped+" && echo stopped"), "stopped")
	b.allIsCut(name)
	refused(t, errorOf(b.RenewStep(ctx, b.step, client.Renewal{})), "step_ended")
	equal(t, must(b.RevokeStep(ctx, b.step))(t).State, "revoked")
	equal(t, len(b.entries(ledger.StepRevoked)), 1)
}

func TestC7RevokingARunOrItsKeyEndsItForGood(t *testing.T) {
	for _, what := range []string{"run", "key"} {
		t.Run(what, func(t *testing.T) {
			b, bystander := newBusyBox(t), defaultBox(t)
			kernel := must(b.server.Processes(b.ID))(t).Kernel
			if what == "run" {
				equal(t, must(b.RevokeRun(ctx, b.Sandbox.Run))(t).State, "revoked")
			} else {
				ok(t, b.RevokeKey(ctx, b.key.ID))
				refused(t, errorOf(b.WithKey(b.key.Key).Runs(ctx, client.Page{})), "unauthenticated")
			}
			equal(t, kernel.Exists(), false)
			b.allIsCut("admin")
			equal(t, b.state().State, "revoked")
			refused(t, errorOf(b.OpenStep(ctx, b.ID, client.StepRequest{Step: "again"})), "run_revoked")
			refused(t, errorOf(b.Exec(ctx, b.ID, shell("", "true"))), "run_revoked")
			refused(t, errorOf(b.CreateSandbox(ctx, client.SandboxRequest{Run: b.Sandbox.Run})), "run_revoked")
			bystander.run("", "true")
		})
	}
}

func TestC7RevokingAKeyRevokesItsStepsInOthersRuns(t *testing.T) {
	b := defaultBox(t)
	key := must(b.CreateKey(ctx, client.KeyRequest{Name: uniqueName(), Role: "admin"}))(t)
	theirs, ours := must(b.WithKey(key.Key).OpenStep(ctx, b.ID, client.StepRequest{Step: "theirs"}))(t), b.open()
	refused(t, newKey(t, b.server, client.KeyRequest{Role: "approver"}).RevokeKey(ctx, key.ID), "not_permitted")
	refused(t, newKey(t, b.server, client.KeyRequest{Tenant: uniqueName(), Role: "admin"}).RevokeKey(ctx, key.ID), "not_found")
	ok(t, b.RevokeKey(ctx, key.ID))
	equal(t, must(b.Step(ctx, theirs.ID))(t).State, "revoked")
	b.run(ours, "true")
}

func TestFollowingALedger(t *testing.T) {
	b := defaultBox(t)
	body := must(b.FollowLedger(ctx, b.Sandbox.Run, 1))(t)
	defer body.Close()
	lines := bufio.NewReader(body)
	contains(t, must(lines.ReadString('\n'))(t), `{"seq":2,"kind":"execution.started"`)
	b.open()
	contains(t, must(lines.ReadString('\n'))(t), `{"seq":3,"kind":"step.granted"`)
}
