//go:build linux

package e2e_test

import (
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/testbed"
)

const beacon = "while :; do curl -s http://api.test/$(hostname); sleep 0.05; done"

// beaconBox is a sandbox on a worker of its own, which keeps telling an upstream which execution it is.
func beaconBox(t *testing.T, s *testbed.Server, args ...string) (*box, *testbed.Worker, *upstream) {
	t.Helper()
	far, service := joinWorker(t, s, "far", args...), newUpstream(t, nil)
	policy := service.policy() + "standing: [{type: http, host: api.test, methods: [GET], paths: ['/**']}]\n"
	b := newBoxOn(t, s, client.SandboxRequest{Policy: putPolicy(t, s, policy), Worker: "far"})
	b.background("", beacon)
	eventually(t, "it was heard", func() bool { return service.received() != "" })
	return b, far, service
}

// succeededInSilence waits for a second execution, and checks that the first was not heard once that was.
func succeededInSilence(t *testing.T, b *box, service *upstream) {
	t.Helper()
	eventually(t, "the successor was heard", func() bool { return strings.Count(service.received(), b.ID+"-2") > 10 })

	_, after, _ := strings.Cut(service.received(), b.ID+"-2")
	equal(t, strings.Count(after, b.ID+"-1"), 0)
	equal(t, b.state().Execution.Worker, "local")
}

func TestW10AFrozenWorkersSandboxGoesQuietBeforeItsSuccessorStarts(t *testing.T) {
	slow(t)
	s := ownServer(t, "--lease", "3s", "--give-up", "4s")
	b, far, service := beaconBox(t, s)
	must(b.CreateSnapshot(ctx, b.ID))(t)
	host, talk := must(far.Processes(b.ID))(t).Bridge, b.talk("", "cat")
	ok(t, syscall.Kill(far.PID(), syscall.SIGSTOP))
	succeededInSilence(t, b, service)
	equal(t, alive(host.PID), true)
	equal(t, workerNamed(t, s, "far").State, "lost")
	<-talk.exit
	refused(t, talk.failure, "sandbox_restored")

	ok(t, syscall.Kill(far.PID(), syscall.SIGCONT))
	eventually(t, "the worker stopped it", func() bool { return !alive(host.PID) && workerNamed(t, s, "far").State == "ready" })
	succeededInSilence(t, b, service)
}

func TestW10APartitionedWorkersSandboxGoesQuietBeforeItsSuccessorStarts(t *testing.T) {
	slow(t)
	if _, err := exec.LookPath("nft"); err != nil {
		t.Skip("it needs nftables, which make test-all installs")
	}
	if !inOwnNamespaces(t) {
		return
	}
	s := ownServer(t, "--lease", "3s", "--give-up", "4s")
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 9)}}
	s.Admin = client.New(s.URL, s.AdminKey, client.WithHTTPClient(&http.Client{Transport: &http.Transport{DialContext: dialer.DialContext}}))
	b, far, service := beaconBox(t, s, "--listen", "127.0.0.2:0")
	must(b.CreateSnapshot(ctx, b.ID))(t)
	host := must(far.Processes(b.ID))(t).Bridge
	nft := func(script string) {
		if output, err := exec.Command("nft", script).CombinedOutput(); err != nil {
			t.Fatalf("nft: %v: %s", err, output)
		}
	}
	// The worker can still reach the upstream, but neither it nor the server the other.
	nft(`table ip cut { chain out { type filter hook output priority 0; ip daddr 127.0.0.2 drop; ip saddr != 127.0.0.9 tcp dport ` +
		must(url.Parse(s.URL))(t).Port() + ` drop; }; }`)
	succeededInSilence(t, b, service)
	equal(t, alive(host.PID), true)

	nft("delete table ip cut")
	eventually(t, "the worker stopped it", func() bool { return !alive(host.PID) && workerNamed(t, s, "far").State == "ready" })
	succeededInSilence(t, b, service)
}

func TestW10AWorkerThatComesBackInTimeCarriesOnWithoutWhatWasRevoked(t *testing.T) {
	slow(t)
	s := ownServer(t, "--lease", "3s")
	b, far, service := beaconBox(t, s)
	step, talk := b.open(getAPI), b.talk("", repl)
	b.background(step, "while :; do curl -s http://api.test/revoked; sleep 0.05; done")
	eventually(t, "the step was heard", func() bool { return strings.Contains(service.received(), "revoked") })
	ok(t, syscall.Kill(far.PID(), syscall.SIGSTOP))

	equal(t, must(b.RevokeStep(ctx, step))(t).State, "revoked")
	atRevocation := service.received()
	time.Sleep(time.Second)
	equal(t, service.received(), atRevocation)
	equal(t, workerNamed(t, s, "far").State, "silent")

	ok(t, syscall.Kill(far.PID(), syscall.SIGCONT))
	equal(t, talk.ask("hostname"), b.ID+"-1")
	eventually(t, "it was heard again", func() bool { return len(service.received()) > len(atRevocation)+500 })
	equal(t, strings.Count(service.received(), "revoked"), strings.Count(atRevocation, "revoked"))
}

func TestW10APlannedRestartLengthensTheLease(t *testing.T) {
	slow(t)
	s := ownServer(t, "--lease", "2s")
	b, far, service := beaconBox(t, s)
	for _, process := range []interface {
		Signal(syscall.Signal)
		Start() error
	}{s, far} {
		process.Signal(syscall.SIGTERM)
		time.Sleep(3 * time.Second)
		before := service.received()
		eventually(t, "it was heard meanwhile", func() bool { return service.received() != before })
		ok(t, process.Start())
		equal(t, b.run("", "hostname"), b.ID+"-1")
	}
}
