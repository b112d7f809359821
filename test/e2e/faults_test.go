//go:build linux

package e2e_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/testbed"
)

func alive(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(status), ") Z ")
}

func nothingIsLeft(t *testing.T, s *testbed.Server, sandbox string, pids []int) {
	t.Helper()
	eventually(t, "the execution's directory is gone", func() bool { return errorOf(os.Stat(s.ExecutionDir(sandbox))) != nil })
	equal(t, slices.ContainsFunc(pids, alive), false)
	equal(t, strings.Contains(string(must(os.ReadFile("/proc/self/mountinfo"))(t)), sandbox), false)
}

func TestSandboxesAndStepsSurviveAKilledServer(t *testing.T) {
	s, service := ownServer(t), newUpstream(t, nil)
	b := newBoxOn(t, s, client.SandboxRequest{Policy: putPolicy(t, s, service.policy())})
	step := b.open(getAPI, client.Write("/work"))
	request := shell(step, `while curl -sf https://api.test/; do echo >>/work/count; [ -e /work/stop ] && exit; sleep 0.05; done`)
	request.Background = true
	must(b.Exec(ctx, b.ID, request))(t)
	requests := func() int { return strings.Count(service.received(), "GET") }

	s.Signal(syscall.SIGKILL)
	before := requests()
	eventually(t, "the step works on without the server", func() bool { return requests() > before+2 })
	ok(t, s.Start())
	b.run(step, "touch /work/stop; while pgrep -f 'while cur[l]'; do sleep 0.05; done")
	b.close(step)
	equal(t, len(b.entries(ledger.Use)), requests())
	equal(t, len(b.entries(ledger.Gap)), 0)
}

func TestC2AStepExpiresOnTimeWithTheServerDown(t *testing.T) {
	s := ownServer(t)
	service, gone := endless(t)
	b := newBoxOn(t, s, client.SandboxRequest{Policy: putPolicy(t, s, service.policy())})
	step := must(b.OpenStep(ctx, b.ID, client.StepRequest{Step: "s", TTLSeconds: 4, Capabilities: []client.Capability{getAPI}}))(t)
	request := shell(step.ID, "curl -sN https://api.test/")
	request.Background = true
	must(b.Exec(ctx, b.ID, request))(t)
	eventually(t, "the download has begun", func() bool { return service.received() != "" })
	s.Signal(syscall.SIGKILL)
	<-gone
	equal(t, time.Now().Before(step.ExpiresAt.Add(-10*time.Millisecond)), false)
	ok(t, s.Start())
	eventually(t, "the expiry is recorded", func() bool { return strings.HasSuffix(b.kinds(), "use step.expired head") })
}

func TestASandboxWhoseProcessDiesIsLostWithItsRecordsKept(t *testing.T) {
	for _, victim := range []string{"host", "kernel", "host while the server is down"} {
		t.Run(victim, func(t *testing.T) {
			s, service := ownServer(t), newUpstream(t, nil)
			b := newBoxOn(t, s, client.SandboxRequest{Policy: putPolicy(t, s, service.policy())})
			processes := must(s.Processes(b.ID))(t)
			request := shell(b.open(getAPI), "sleep 0.3; curl https://api.test/; sleep 100")
			request.Background = true
			must(b.Exec(ctx, b.ID, request))(t)
			serverDown := strings.Contains(victim, "down")
			if serverDown {
				s.Signal(syscall.SIGKILL)
			}
			eventually(t, "the request has arrived", func() bool { return service.received() != "" })
			family, pid := testbed.Family(processes.Bridge.PID), processes.Bridge.PID
			if victim == "kernel" {
				pid = processes.Kernel.PID
			}
			ok(t, syscall.Kill(pid, syscall.SIGKILL))
			if serverDown {
				ok(t, s.Start())
			}
			eventually(t, "the sandbox is lost", func() bool { return b.state().State == "lost" })
			equal(t, b.kinds(), "run.started execution.started step.granted use step.closed execution.ended head")
			refused(t, errorOf(b.Exec(ctx, b.ID, shell("", "true"))), "sandbox_ended")
			nothingIsLeft(t, s, b.ID, family)
		})
	}
}

func TestC10AJournalLostWithItsMachineShowsAsAGap(t *testing.T) {
	s := ownServer(t)
	b := newBoxOn(t, s, client.SandboxRequest{})
	host := must(s.Processes(b.ID))(t).Bridge.PID
	s.Signal(syscall.SIGKILL)
	ok(t, syscall.Kill(host, syscall.SIGKILL))
	name := filepath.Join(s.ExecutionDir(b.ID), "record.json")
	ok(t, os.WriteFile(name, []byte(strings.Replace(string(must(os.ReadFile(name))(t)), `"boot_id":"`, `"boot_id":"earlier-`, 1)), 0o600))
	eventually(t, "the host is gone", func() bool { return !alive(host) })
	ok(t, s.Start())
	equal(t, b.kinds(), "run.started execution.started gap execution.ended head")
	equal(t, b.state().Reason, "its machine restarted")
}

func TestAServerKilledWhileSandboxesStartLeavesNothingBehind(t *testing.T) {
	s := ownServer(t)
	for delay := 10 * time.Millisecond; delay < 500*time.Millisecond; delay *= 2 {
		var creating sync.WaitGroup
		creating.Go(func() { _, _ = s.Admin.CreateSandbox(ctx, client.SandboxRequest{}) })
		time.Sleep(delay)
		family := testbed.Family(s.PID())
		s.Signal(syscall.SIGKILL)
		creating.Wait()
		ok(t, s.Start())
		listed := func() []client.Sandbox { return must(s.Admin.Sandboxes(ctx, "", client.Page{}))(t).Items }
		eventually(t, "no start is under way", func() bool {
			return !slices.ContainsFunc(listed(), func(s client.Sandbox) bool { return s.State != "running" })
		})
		for _, sandbox := range listed() {
			equal(t, must(s.Admin.Exec(ctx, sandbox.ID, shell("", "true")))(t).ExitCode, 0)
			ok(t, s.Admin.DeleteSandbox(ctx, sandbox.ID))
		}
		equal(t, len(must(os.ReadDir(s.ExecutionDir("")))(t)), 0)
		eventually(t, "no process is left", func() bool { return !slices.ContainsFunc(family, alive) })
	}
}

func TestDeletingASandboxLeavesNothingBehind(t *testing.T) {
	b := defaultBox(t)
	running := b.talk("", "sleep 100")
	family := testbed.Family(must(b.server.Processes(b.ID))(t).Bridge.PID)
	ok(t, b.DeleteSandbox(ctx, b.ID))
	nothingIsLeft(t, b.server, b.ID, family)
	<-running.exit
	refused(t, errorOf(b.Client.Sandbox(ctx, b.ID)), "not_found")
}

func TestAGuestThatStallsIsKilledWholeAndHarmsNoOther(t *testing.T) {
	b, neighbour := defaultBox(t), defaultBox(t)
	step, kernel := b.open(), must(b.server.Processes(b.ID))(t).Kernel
	ok(t, syscall.Kill(kernel.PID, syscall.SIGSTOP))
	var closing sync.WaitGroup
	var err error
	closing.Go(func() { _, err = b.CloseStep(ctx, step) })
	neighbour.run(neighbour.open(), "true")
	closing.Wait()
	ok(t, err)
	equal(t, kernel.Exists(), false)
	equal(t, b.state().Reason, "its guest did not confirm the end of a step")
}

func TestW4AnotherListenerOnTheBridgesPathGetsNothing(t *testing.T) {
	s := ownServer(t)
	b := newBoxOn(t, s, client.SandboxRequest{})
	s.Signal(syscall.SIGTERM)
	t.Chdir(filepath.Join(s.ExecutionDir(b.ID), "host"))
	ok(t, os.Remove("bridge.sock"))
	impostor := must(net.Listen("unix", "bridge.sock"))(t)
	defer impostor.Close()
	ok(t, s.Start())
	refused(t, errorOf(b.Exec(ctx, b.ID, shell("", "true"))), "sandbox_ended")
	conn := must(impostor.Accept())(t)
	defer conn.Close()
	received, _ := conn.Read(make([]byte, 1))
	equal(t, received, 0)
}

func TestW1RotationFailsNoRequest(t *testing.T) {
	s := ownServer(t)
	b, idle := newBoxOn(t, s, client.SandboxRequest{}), newBoxOn(t, s, client.SandboxRequest{})
	var rotating sync.WaitGroup
	keys := map[string]error{}
	done := make(chan struct{})
	rotating.Go(func() {
		defer close(done)
		for range 20 {
			key, err := s.Admin.RotateGrantKey(ctx)
			keys[key.ID] = err
			time.Sleep(30 * time.Millisecond)
		}
	})
	for working := true; working; {
		select {
		case <-done:
			working = false
		default:
			step := b.open()
			b.run(step, "true")
			b.close(step)
		}
	}
	rotating.Wait()
	equal(t, len(keys), 20)
	idle.run("", "true")
}

func TestAHostIsConfinedToItsOwnFiles(t *testing.T) {
	b := defaultBox(t)
	host := fmt.Sprint("/proc/", must(b.server.Processes(b.ID))(t).Bridge.PID)
	status := string(must(os.ReadFile(host + "/status"))(t))
	contains(t, status, "CapPrm:\t0000000000000000")
	contains(t, status, "NoNewPrivs:\t1")
	equal(t, strings.Contains(status, "Uid:\t0"), false)
	for _, name := range []string{b.server.Dir, "/usr/bin", "/etc/passwd", "/sandbox/root", "/execution/record.json"} {
		equal(t, os.IsNotExist(errorOf(os.Stat(host+"/root"+name))), true)
	}
	must(os.Stat(host + "/root/execution/bridge.sock"))(t)
}
