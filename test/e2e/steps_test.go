//go:build linux

package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/signing"
)

func TestC1ARequestIsGrantedWholeOrNotAtAll(t *testing.T) {
	b := newBox(t, `
scope: [{type: http, host: api.test, methods: [GET, DELETE], paths: ["/a/**"]}, {type: fs, mount: /work, mode: write}]
forbid: [{type: http, methods: [DELETE]}]
budget: {max_ttl: 30s}`)
	for code, request := range map[string]client.StepRequest{
		"escalation_required": {Capabilities: []client.Capability{client.Write("/work/partly"), client.HTTP("GET", "api.test", "/**")}},
		"forbidden":           {Capabilities: []client.Capability{client.HTTP("DELETE", "api.test", "/a/1")}},
		"budget_exhausted":    {TTLSeconds: 31},
	} {
		request.Step = code
		refused(t, errorOf(b.OpenStep(ctx, b.ID, request)), code)
	}
	for _, entry := range b.entries(ledger.StepRefused) {
		equal(t, entry.Code, entry.Name)
	}
	equal(t, b.kinds(), "run.started execution.started step.refused step.refused step.refused head")
	equal(t, b.run(b.open(client.Read("/work")), "ls /work"), "")
}

func TestC1ARunNarrowsStandingAndEveryStep(t *testing.T) {
	s := server(t)
	policy := putPolicy(t, s, `
scope: [{type: fs, mount: /work, mode: write}]
standing: [{type: fs, mount: /srv, mode: write}]
every_step: [{type: fs, mount: /mnt, mode: write}]`)
	wide := newBoxOn(t, s, client.SandboxRequest{Policy: policy})
	wide.run("", "touch /srv/a")
	wide.run(wide.open(), "touch /mnt/a")
	wide.fails(wide.open(), "touch /srv/b", "/srv/b")

	refused(t, errorOf(s.Admin.CreateRun(ctx, client.RunRequest{Policy: policy, Scope: []client.Capability{client.Root()}})), "escalation_required")
	run := must(s.Admin.CreateRun(ctx, client.RunRequest{Policy: policy, Scope: []client.Capability{client.Write("/work/a")}}))(t)
	narrow := newBoxOn(t, s, client.SandboxRequest{Run: run.ID})
	narrow.fails("", "touch /srv/a", "/srv/a")
	narrow.fails(narrow.open(client.Write("/work/a")), "touch /work/a/x && touch /mnt/a", "/mnt/a")
	refused(t, errorOf(narrow.OpenStep(ctx, narrow.ID, client.StepRequest{Step: "s", Capabilities: []client.Capability{client.Write("/work")}})), "escalation_required")
}

func TestARunKeepsThePolicyThatItBeganWith(t *testing.T) {
	s := server(t)
	name := putPolicy(t, s, anyFiles)
	b := newBoxOn(t, s, client.SandboxRequest{Policy: name})
	equal(t, must(s.Admin.PutPolicy(ctx, name, []byte("scope: []")))(t).Version, 2)
	equal(t, b.run(b.open(client.Root()), "id -u"), "0")
	later := newBoxOn(t, s, client.SandboxRequest{Policy: name})
	refused(t, errorOf(later.OpenStep(ctx, later.ID, client.StepRequest{Step: "s", Capabilities: []client.Capability{client.Root()}})), "escalation_required")
}

// heartbeat starts a daemon, by setsid and a double fork, that keeps making a file anew.
const heartbeat = `(setsid bash -c 'while :; do touch /work/beat; sleep 0.01; done' &) >/dev/null 2>&1; until [ -e /work/beat ]; do sleep 0.01; done`

const heartbeatHasStopped = `rm /work/beat; sleep 0.3; [ ! -e /work/beat ]`

// endless is an upstream whose answer never ends. The channel tells when a client has gone.
func endless(t *testing.T) (*upstream, chan struct{}) {
	gone := make(chan struct{}, 16)
	return newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "begun")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		gone <- struct{}{}
	}), gone
}

func TestC2ClosingEndsProcessesAndConnections(t *testing.T) {
	service, gone := endless(t)
	b := newBox(t, service.policy())
	step, other := b.open(getAPI, client.Write("/work")), b.open(client.Write("/work"))
	b.run(step, heartbeat+"; touch /tmp/scratch ~/scratch /dev/shm/scratch")
	download := b.talk(step, "curl -sN https://api.test/")
	equal(t, download.line(), "begun")

	equal(t, must(b.CloseStep(ctx, step))(t).State, "closed")
	<-gone
	equal(t, (<-download.exit).ExitCode == 0, false)
	b.run(other, heartbeatHasStopped)
	refused(t, errorOf(b.Exec(ctx, b.ID, shell(step, "true"))), "step_ended")
	refused(t, errorOf(b.RenewStep(ctx, step, client.Renewal{})), "step_ended")
	equal(t, b.run(b.open(), "ls -A /tmp ~ /dev/shm /work | grep -c scratch || :"), "0")

	b.close(step)
	equal(t, len(b.entries(ledger.StepClosed)), 1)
}

func TestC2AStepExpiresUnlessItIsRenewed(t *testing.T) {
	b := newBox(t, anyFiles)
	request := client.StepRequest{Step: "brief", TTLSeconds: 3}
	lapsing, renewed := must(b.OpenStep(ctx, b.ID, request))(t), must(b.OpenStep(ctx, b.ID, request))(t)
	sleeper, kept := b.talk(lapsing.ID, "sleep 100"), b.talk(renewed.ID, repl)
	equal(t, must(b.RenewStep(ctx, renewed.ID, client.Renewal{TTLSeconds: 60}))(t).ExpiresAt.After(renewed.ExpiresAt), true)
	refused(t, errorOf(b.RenewStep(ctx, renewed.ID, client.Renewal{TTLSeconds: 61})), "budget_exhausted")

	equal(t, (<-sleeper.exit).StepEnded, true)
	eventually(t, "the expiry is recorded", func() bool { return len(b.entries(ledger.StepExpired)) == 1 })
	equal(t, must(b.Step(ctx, lapsing.ID))(t).State, "expired")
	time.Sleep(time.Until(renewed.ExpiresAt.Add(200 * time.Millisecond)))
	equal(t, kept.ask("echo alive"), "alive")
	equal(t, must(b.Client.Run(ctx, b.Sandbox.Run))(t).Spent.Steps, 3)
}

func TestC3OnlyAStepsOwnProcessesHaveItsAuthority(t *testing.T) {
	service := newUpstream(t, nil)
	b := newBox(t, service.policy())
	holder, bystander := b.open(getAPI, client.Write("/work")), b.open(client.Root())
	sleeper := b.talk(holder, "touch /work/private; echo up; exec sleep 12345")
	sleeper.line()
	for _, other := range []string{"", bystander} {
		equal(t, b.run(other, status("https://api.test/other")), "403")
		equal(t, b.run(other, "ls /work; cat /proc/[0-9]*/cmdline | grep -c '1234[5]' || :"), "0")
	}
	equal(t, b.run(holder, status("https://api.test/own")), "200")
	equal(t, service.received(), "GET api.test/own")
	denials := b.entries(ledger.Denial)
	equal(t, denials[0].Step+","+denials[1].Step, ","+bystander)
}

func TestC3AnAdoptedProcessHasTheStepsNetworkWhileItLasts(t *testing.T) {
	service := newUpstream(t, nil)
	b := newBox(t, service.policy())
	kernel := b.talk("", `exec 2>/dev/null; while read -r command; do eval "$command"; echo; done`)
	equal(t, kernel.ask("printf $$"), fmt.Sprint(kernel.PID))
	equal(t, kernel.ask(status("https://api.test/before")), "403")

	request := client.StepRequest{Step: "cell", Capabilities: []client.Capability{getAPI}, Adopt: kernel.PID}
	step := must(b.OpenStep(ctx, b.ID, request))(t)
	contains(t, errorOf(b.OpenStep(ctx, b.ID, request)).Error(), "another step has adopted it")
	equal(t, kernel.ask(status("https://api.test/during")), "200")
	equal(t, b.run("", status("https://api.test/sibling")), "403")
	child := kernel.ask("setsid sleep 100 & printf $!")

	b.close(step.ID)
	equal(t, kernel.ask("wait "+child+"; printf $?"), "137")
	equal(t, kernel.ask(status("https://api.test/after")), "403")
	equal(t, service.received(), "GET api.test/during")
	for _, request.Adopt = range []int{1, 30000} {
		contains(t, errorOf(b.OpenStep(ctx, b.ID, request)).Error(), "not a standing process")
	}
}

func TestC3RootCannotMountTraceOrForge(t *testing.T) {
	b := newBox(t, anyFiles)
	root := b.open(client.Root())
	equal(t, b.run(root, "id -u"), "0")
	for script, refusal := range map[string]string{
		"touch /etc/new":                         "Read-only",
		"mount -o remount,rw /":                  "mount: /: ",
		"unshare --user --mount true":            "not permitted",
		"head -c1 /proc/1/mem":                   "ermi",
		"cat /proc/1/environ":                    "ermi",
		"ls /proc/1/root/":                       "ermi",
		"echo 1 >/proc/sys/net/ipv4/ip_forward":  "Read-only",
		`perl -e 'socket(S, 2, 3, 1) or die $!'`: "not permitted",
	} {
		b.fails(root, script, refusal)
	}
	equal(t, b.run(root, "ls -A /.writ/state"), "")
	b.run(b.open(client.Root(), client.Write("/etc")), "touch /etc/new")
}

func TestSudoWorksOnlyWithTheRootCapability(t *testing.T) {
	b := defaultBox(t)
	equal(t, b.run("", "whoami; sudo whoami; sudo -u user whoami"), "user\nroot\nuser")
	step := b.open()
	b.fails(step, "sudo true", "root capability")
	request := shell(step, "true")
	request.User = "root"
	refused(t, errorOf(b.Exec(ctx, b.ID, request)), "permission_denied")
}

func TestStandingOutlivesTheDeathOfItsInit(t *testing.T) {
	b := defaultBox(t)
	b.try("", "touch /work/kept; sudo kill -KILL 1; sleep 1")
	eventually(t, "standing runs commands again", func() bool {
		result, _ := b.Exec(ctx, b.ID, shell("", "ls /work"))
		return result.Stdout == "kept\n"
	})
}

func TestC5TheCredentialIsAddedOutsideAndKeptNowhere(t *testing.T) {
	s, secret := ownServer(t), "secret-"+uniqueName()
	service, other := newUpstream(t, nil), newUpstream(t, nil)
	policy := putPolicy(t, s, `
scope: [{type: http, host: "*.test", methods: [GET], paths: ["/**"]}, {type: root}]
upstreams:
  api.test: {origin: "`+service.URL+`", credential: {secret: api, prefix: "Bearer ", placeholder: API_KEY}}
  other.test: {origin: "`+other.URL+`"}`)
	b := newBoxOn(t, s, client.SandboxRequest{Policy: policy})
	request := client.StepRequest{Step: "s", Capabilities: []client.Capability{client.HTTP("GET", "*.test", "/**"), client.Root()}}
	refused(t, errorOf(b.OpenStep(ctx, b.ID, request)), "secret_missing")
	b.open(client.HTTP("GET", "other.test", "/**"))

	must(b.PutSecret(ctx, "api", secret+"\r\n"))(t)
	seen := b.run(must(b.OpenStep(ctx, b.ID, request))(t).ID,
		`curl -sv -H "Authorization: Bearer $API_KEY" https://api.test/ 2>&1; curl -s https://other.test/; env; grep -rs secret- /etc/ /proc/self/environ /tmp || :`)
	equal(t, service.received(), "GET api.test/ Bearer "+secret)
	equal(t, other.received(), "GET other.test/")
	contains(t, seen, "API_KEY=writ-placeholder")
	equal(t, strings.Contains(seen+string(b.export()), secret), false)
	equal(t, strings.Join(filesContaining(t, s.Dir, secret), " "), "")
	equal(t, strings.Join(filesContaining(t, s.Dir, s.AdminKey), " "), "admin.key")
}

func TestATCPCapabilityIsOneOpaquePort(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			fmt.Fprintln(conn, "server speaks first")
			conn.Close()
		}
	}()
	b := newBox(t, `
scope: [{type: tcp, host: db.test, ports: [5432]}]
upstreams: {db.test: {origin: "tcp://`+listener.Addr().String()+`"}}`)
	step := b.open(client.TCP("db.test", 5432))
	equal(t, b.run(step, "cat </dev/tcp/db.test/5432"), "server speaks first")
	result := b.try(step, "exec 3<>/dev/tcp/db.test/5433; echo SSH-2.0-x >&3; cat <&3")
	equal(t, result.Stdout, "")
	equal(t, fmt.Sprint(*result.Denials[0].Needs), fmt.Sprint(client.TCP("db.test", 5433)))
}

func TestC10TheLedgerIsCompleteAtCloseAndVerifies(t *testing.T) {
	service := newUpstream(t, nil)
	b := newBox(t, service.policy())
	request := shell("", "curl -s https://api.test/a?token=1; curl -s -d x https://api.test/b")
	request.Step.Request = &client.StepRequest{Step: "around", Capabilities: []client.Capability{getAPI}}
	result := must(b.Exec(ctx, b.ID, request))(t)
	equal(t, fmt.Sprint(*result.Denials[0].Needs), fmt.Sprint(client.HTTP("POST", "api.test", "/b")))
	equal(t, b.kinds(), "run.started execution.started step.granted use denial step.closed head")
	use := b.entries(ledger.Use)[0]
	equal(t, use.Step+use.Method+use.Host+use.Path, result.Step+"GETapi.test/a")

	var keys signing.KeySet
	ok(t, json.Unmarshal(must(b.PublishedKeys(ctx))(t), &keys))
	equal(t, must(ledger.Verify(bytes.NewReader(b.export()), keys))(t).Entries, 6)
}

func TestAFloodOfDenialsIsCountedAndHarmsNoOtherSandbox(t *testing.T) {
	b, neighbour := newBox(t, anyFiles), defaultBox(t)
	step := b.open()
	codes := b.run(step, `curl -s --http2-prior-knowledge -Z -o /dev/null -w '%{http_code}\n' 'https://flood.test/[1-3500]' 2>/dev/null | grep -ao '[0-9]*$' | sort -u`)
	contains(t, codes, "403\n429")
	neighbour.run("", "true")
	b.close(step)
	total := int64(len(b.entries(ledger.Denial)))
	for _, entry := range b.entries(ledger.Throttled) {
		total += entry.Count
	}
	equal(t, total >= 3500 && len(b.entries(ledger.Denial)) < 3500, true)
}

func TestOpenStepsAreLimited(t *testing.T) {
	b := newBox(t, anyFiles)
	for range 64 {
		b.open()
	}
	refused(t, errorOf(b.OpenStep(ctx, b.ID, client.StepRequest{Step: "one more"})), "limit_exceeded")
}
