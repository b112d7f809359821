//go:build linux

package e2e_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/testbed"
	"github.com/writ-sandbox/writ/internal/wire/layout"
)

func TestAPausedSandboxResumesWithItsMemoryProcessesAndFiles(t *testing.T) {
	b := defaultBox(t)
	talk := b.talk("", `read -r kept; echo taken; read -r; echo $kept`)
	talk.send("in memory\n")
	talk.until("taken")
	before := b.run("", "echo on disk >/work/file; echo scratch >/tmp/file; hostname")
	family := testbed.Family(must(b.server.Processes(b.ID))(t).Bridge.PID)

	equal(t, b.pause().State, "paused")
	equal(t, b.pause().State, "paused")
	nothingIsLeft(t, b.server, b.ID, family)
	refused(t, errorOf(b.Exec(ctx, b.ID, shell("", "true"))), "sandbox_paused")
	refused(t, errorOf(b.OpenStep(ctx, b.ID, client.StepRequest{Step: "s"})), "sandbox_paused")
	refused(t, errorOf(b.Move(ctx, b.ID, client.Placement{})), "sandbox_paused")

	equal(t, b.resume().Execution.Generation, 2)
	equal(t, b.resume().Execution.Generation, 2)
	equal(t, b.run("", "cat /work/file /tmp/file"), "on disk\nscratch")
	equal(t, b.run("", "hostname"), strings.TrimSuffix(before, "1")+"2")
	talk.send("\n")
	equal(t, talk.line(), "in memory")
}

func TestALifetimeWaitsWhileItsSandboxIsPaused(t *testing.T) {
	slow(t)
	request := client.SandboxRequest{LifetimeSeconds: 8}
	if testbed.Emulated {
		request.LifetimeSeconds = 20 // a start, a pause and a resume would use 8 up
	}
	b := newBoxOn(t, server(t), request)
	b.pause()
	time.Sleep(time.Until(b.ExpiresAt) + time.Second)
	b.resume()
	b.awaitState("expired", 2)
}

func TestC9AForkHasItsOwnLifeAndNoStep(t *testing.T) {
	service := newUpstream(t, nil)
	b := newBox(t, service.policy()+"standing: [{type: fs, mount: /work, mode: write}]\n")
	step := b.open(getAPI, client.Write("/work"))
	b.background(step, "while :; do hostname >>/work/step; sleep 0.02; done")
	b.background("", "while :; do hostname >>/work/standing; sleep 0.02; done")
	b.run("", "until [ -s /work/step ]; do sleep 0.02; done")
	one, two := b.fork(), b.fork()

	equal(t, one.Sandbox.Run, b.Sandbox.Run)
	equal(t, b.state().Execution.Generation, 1)
	one.run("", "until grep -q "+one.ID+" /work/standing; do sleep 0.02; done; echo mine >/work/fork")
	one.run("", "size=$(wc -c </work/step); sleep 0.3; [ $size = $(wc -c </work/step) ]")
	two.fails("", "cat /work/fork", "No such file")
	refused(t, errorOf(one.Exec(ctx, one.ID, shell(step, "true"))), "not_found")
	equal(t, len(must(b.Steps(ctx, one.ID, client.Page{}))(t).Items), 0)
	equal(t, b.run(step, status("https://api.test/")), "200")
	const entropy = "head -c16 /dev/urandom | od -An -tx1"
	equal(t, one.run("", entropy) == two.run("", entropy), false)
}

func TestC8ForksAndRestoresBringNoBudgetBack(t *testing.T) {
	service := newUpstream(t, nil)
	b := newBox(t, service.policy()+"budget: {requests: 3}\nstanding: [{type: http, host: api.test, methods: [GET], paths: ['/**']}]\n")
	snapshot, fork := must(b.CreateSnapshot(ctx, b.ID))(t), b.fork()
	get := status("https://api.test/")
	equal(t, b.run("", get)+fork.run("", get)+b.run("", get), "200200200")
	restored := newBoxOn(t, b.server, client.SandboxRequest{Snapshot: snapshot.ID})
	equal(t, fork.run("", get)+restored.run("", get), "403403")
}

func TestC9AMoveKeepsAStepsDeadlineAndWhatIsLeftOfItsAllowance(t *testing.T) {
	service := newUpstream(t, nil)
	b := newBox(t, service.policy()+"standing: [{type: http, host: api.test, methods: [GET], paths: ['/standing'], max_requests: 2}]\n")
	limited := getAPI
	limited.MaxRequests = new(int64(2))
	step := b.open(limited)
	granted, talk := must(b.Step(ctx, step))(t), b.talk(step, repl)
	address := talk.ask("getent hosts api.test")
	for _, want := range []string{"200", "200", "403"} {
		equal(t, talk.ask(status("https://api.test/")), want)
		equal(t, b.run("", status("https://api.test/standing")), want)
		b.move("")
	}
	equal(t, talk.ask("getent hosts other.test >/dev/null; getent hosts api.test"), address)
	equal(t, must(b.Step(ctx, step))(t).ExpiresAt, granted.ExpiresAt)
	equal(t, must(b.Client.Run(ctx, b.Sandbox.Run))(t).Spent.Steps, 1)
	equal(t, b.entries(ledger.StepRegranted)[2].Execution.Generation, 4)
}

func TestC8AStepThatEndsDuringAPauseNeverRunsAgain(t *testing.T) {
	b := newBox(t, anyFiles)
	reader, revoked := b.open(client.Write("/work")), b.open(client.Write("/work"))
	expiring := must(b.OpenStep(ctx, b.ID, client.StepRequest{Step: "s", TTLSeconds: 5, Capabilities: []client.Capability{client.Write("/work")}}))(t)
	for _, step := range []string{revoked, expiring.ID} {
		b.background(step, `while :; do printf '%(%s)T\n' -1 >>/work/seconds; read -rt 0.01 <><(:); done`)
	}
	b.run(reader, "until [ -s /work/seconds ]; do sleep 0.02; done")
	b.pause()
	paused := time.Now()
	equal(t, must(b.RevokeStep(ctx, revoked))(t).State, "revoked")
	time.Sleep(max(time.Until(expiring.ExpiresAt), 1100*time.Millisecond))
	b.resume()
	latest := must(strconv.ParseInt(b.run(reader, "sleep 0.3; sort -n /work/seconds | tail -n1"), 10, 64))(t)
	equal(t, latest <= paused.Unix(), true)
	equal(t, must(b.Step(ctx, expiring.ID))(t).State, "expired")
}

func TestAStepFromInsideIsRenewedAndReleasedAfterAMove(t *testing.T) {
	b := newBox(t, anyFiles+fromInside+"budget: {max_ttl: 6s}\n")
	talk := b.talk("", `writ step run -- sh -c 'echo ready; read line; echo $line'`)
	talk.until("ready")
	b.move("")
	b.awaitEntries(ledger.StepRenewed, len(b.entries(ledger.StepRenewed))+1)
	talk.send("still here\n")
	equal(t, talk.line(), "still here")
	equal(t, (<-talk.exit).ExitCode, 0)
	equal(t, len(b.entries(ledger.StepClosed)), 1)
	equal(t, b.run("", "writ step run -- echo again"), "again")
}

func TestASnapshotCarriesItsRunsLabelsAndNoSecret(t *testing.T) {
	s, service := ownServer(t), newUpstream(t, nil)
	const secret = "a-secret-that-no-snapshot-may-hold"
	must(s.Admin.PutSecret(ctx, "api", secret))(t)
	policy := putPolicy(t, s, `scope: [{type: http, host: api.test, methods: [GET], paths: ["/**"], labels: [private]}]
upstreams: {api.test: {origin: "`+service.URL+`", credential: {secret: api, header: Authorization}}}`)
	b := newBoxOn(t, s, client.SandboxRequest{Policy: policy})
	equal(t, b.run(b.open(getAPI), status("https://api.test/")), "200")
	contains(t, service.received(), secret)
	snapshot := must(b.CreateSnapshot(ctx, b.ID))(t)
	parts := must(filepath.Glob(filepath.Join(s.Dir, "snapshots", snapshot.ID, "*")))(t)
	equal(t, len(parts), len(layout.Parts))
	for _, part := range parts {
		equal(t, bytes.Contains(must(os.ReadFile(part))(t), []byte(secret)), false)
	}
	other := newBoxOn(t, s, client.SandboxRequest{Policy: policy, Snapshot: snapshot.ID})
	equal(t, other.Sandbox.Run == b.Sandbox.Run, false)
	equal(t, fmt.Sprint(must(s.Admin.Run(ctx, other.Sandbox.Run))(t).Labels), "[private]")

	stranger := s.Admin.WithKey(must(s.Admin.CreateKey(ctx, client.KeyRequest{Name: "k", Tenant: "other", Role: "admin"}))(t).Key)
	refused(t, errorOf(stranger.CreateSandbox(ctx, client.SandboxRequest{Snapshot: snapshot.ID})), "not_found")
	refused(t, stranger.DeleteSnapshot(ctx, snapshot.ID), "not_found")
	refused(t, errorOf(stranger.Fork(ctx, b.ID, client.Placement{})), "not_found")
	refused(t, errorOf(stranger.Pause(ctx, b.ID)), "not_found")
}

func TestMemoryDoesNotComeIntoARunWithOtherFilesButFilesDo(t *testing.T) {
	b := defaultBox(t)
	b.run("", "echo kept >/work/file")
	b.background("", "exec sleep 1000")
	request := client.SandboxRequest{
		Snapshot: must(b.CreateSnapshot(ctx, b.ID))(t).ID,
		Policy:   putPolicy(t, b.server, "standing: [{type: fs, mount: /work, mode: read}]"),
	}
	refused(t, errorOf(b.CreateSandbox(ctx, request)), "snapshot_incompatible")
	request.FromFiles = true
	booted := newBoxOn(t, b.server, request)
	equal(t, booted.run("", "cat /work/file; pgrep -x sleep || true"), "kept")
	booted.fails("", "touch /work/more", "Read-only")
}

func TestADamagedSnapshotIsRefusedByName(t *testing.T) {
	slow(t)
	s := ownServer(t)
	b := newBoxOn(t, s, client.SandboxRequest{})
	b.run("", "echo kept >/work/file")
	snapshot := b.pause().Snapshot
	for _, part := range layout.Parts {
		name := filepath.Join(s.Dir, "snapshots", snapshot, part)
		whole := must(os.ReadFile(name))(t)
		damaged := slices.Clone(whole)
		damaged[len(damaged)/2] ^= 1
		for _, content := range [][]byte{damaged, nil} {
			if ok(t, os.Remove(name)); content != nil {
				ok(t, os.WriteFile(name, content, 0o400))
			}
			_, err := b.Resume(ctx, b.ID, client.Resumption{FromFiles: part == layout.PartFiles})
			refused(t, err, "snapshot_damaged")
			contains(t, err.Error(), snapshot+" is damaged: its part "+part)
			equal(t, b.state().State, "paused")
		}
		ok(t, os.WriteFile(name, whole, 0o400))
	}
	must(b.Resume(ctx, b.ID, client.Resumption{FromFiles: true}))(t)
	equal(t, b.run("", "cat /work/file"), "kept")
}

func TestSnapshotsAreCollectedWhenNothingRefersToThem(t *testing.T) {
	s := ownServer(t)
	b := newBoxOn(t, s, client.SandboxRequest{})
	left := func(count int) {
		t.Helper()
		eventually(t, fmt.Sprint(count, " snapshots were left"), func() bool { return snapshotsOnDisk(t, s) == count })
	}
	kept := must(b.CreateSnapshot(ctx, b.ID))(t)
	b.move("")
	b.move("")
	left(2)
	child := newBoxOn(t, s, client.SandboxRequest{Snapshot: kept.ID})
	ok(t, b.DeleteSnapshot(ctx, kept.ID))
	refused(t, errorOf(b.CreateSandbox(ctx, client.SandboxRequest{Snapshot: kept.ID})), "not_found")
	ok(t, b.DeleteSandbox(ctx, b.ID))
	left(1)
	must(os.Stat(filepath.Join(s.Dir, "snapshots", kept.ID)))(t)
	must(child.CreateSnapshot(ctx, child.ID))(t)
	child.pause()
	must(b.RevokeRun(ctx, b.Sandbox.Run))(t)
	left(0)
	refused(t, errorOf(b.Resume(ctx, child.ID, client.Resumption{})), "run_revoked")
}

func TestAnIdleSandboxPausesAndResumesOnDemand(t *testing.T) {
	slow(t)
	s := ownServer(t, "--lease", "4s")
	request := client.SandboxRequest{IdleSeconds: 2, ResumeOnDemand: true}
	stepping, talking, b := newBoxOn(t, s, request), newBoxOn(t, s, request), newBoxOn(t, s, request)
	stepping.open()
	talking.talk("", "cat")
	busy := []client.Sandbox{stepping.state(), talking.state()}
	b.run("", "echo kept >/work/file")
	eventually(t, "it paused", func() bool { return b.state().State == "paused" })
	equal(t, b.run("", "cat /work/file"), "kept")
	eventually(t, "it paused again", func() bool { return b.state().State == "paused" })
	b.open()
	for i, now := range []client.Sandbox{stepping.state(), talking.state()} {
		equal(t, now.State+fmt.Sprint(now.Execution), "running"+fmt.Sprint(busy[i].Execution))
	}
}

// Without care, gVisor closes an outside connection in the middle of saving, and a program that polls it never wakes again.
func TestAnOpenConnectionWedgesNoEpollServerAfterAMove(t *testing.T) {
	service, _ := endless(t)
	b := newBox(t, service.policy()+"standing: [{type: port, ports: [8000]}, {type: http, host: api.test, methods: [GET], paths: ['/**']}]\n")
	b.serveGuest("", "http://api.test/")
	eventually(t, "the connection was open", func() bool { return service.received() != "" })
	for range 2 {
		b.move("")
		equal(t, b.fetch("/", b.asAdmin).StatusCode, http.StatusOK)
	}
}

func TestAForkIsHeldToItsCallersLimits(t *testing.T) {
	s := server(t)
	run := must(s.Admin.CreateRun(ctx, client.RunRequest{}))(t)
	b := newBoxOn(t, s, client.SandboxRequest{Run: run.ID, Limits: client.Limits{MemoryMB: 4096}})
	refused(t, errorOf(s.Admin.WithKey(run.Key).Fork(ctx, b.ID, client.Placement{})), "invalid_request")
}

func TestACommandWhoseStepEndedDuringAPauseIsToldSo(t *testing.T) {
	b := newBox(t, anyFiles)
	step := b.open()
	talk := b.talk(step, "echo ready; sleep 1000")
	talk.until("ready")
	b.pause()
	b.close(step)
	b.resume()
	equal(t, (<-talk.exit).StepEnded, true)
}
