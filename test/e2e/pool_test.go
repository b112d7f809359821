//go:build linux

package e2e_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/testbed"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// pooling returns a server with a pool of one. Unless a test says otherwise, it renews too seldom to trim that meanwhile.
func pooling(t *testing.T, args ...string) *testbed.Server {
	t.Helper()
	if testbed.Substrate != identity.GVisor {
		t.Skip("only gVisor has a pool")
	}
	return ownServer(t, append([]string{"--pool", "1", "--lease", "10m"}, args...)...)
}

// awaitPooled returns a pooled sandbox that is none of the earlier ones.
func awaitPooled(t *testing.T, p *testbed.Process, earlier ...testbed.Record) (found testbed.Record) {
	t.Helper()
	eventually(t, "the pool has a new sandbox", func() bool {
		ready, _ := p.Pool()
		if len(ready) == 0 {
			return false
		}
		found = ready[0]
		return !slices.ContainsFunc(earlier, func(r testbed.Record) bool { return r.Processes == found.Processes })
	})
	return found
}

func (b *box) cameFrom(pooled testbed.Record) bool {
	b.t.Helper()
	return must(b.server.Processes(b.ID))(b.t) == pooled.Processes
}

func isCleared(pooled testbed.Record) bool {
	exists := func(name string) bool { return errorOf(os.Stat(name)) == nil }
	return !alive(pooled.Processes.Bridge.PID) && !alive(pooled.Processes.Kernel.PID) && !slices.ContainsFunc(pooled.Cgroups, exists)
}

func TestAPooledSandboxHasNoIdentityAndIsUsedOnce(t *testing.T) {
	s := pooling(t)
	pooled := awaitPooled(t, &s.Process)
	socket := must(filepath.Glob(filepath.Join(s.Dir, "pool", "*", "host", "bridge.sock")))(t)[0]
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return pooled.Processes.Dial(ctx, socket) }}
	defer transport.CloseIdleConnections()
	_, err := pb.NewCommandServiceClient(guard.Caller{Transport: transport}, "http://host").ListCommands(ctx, &pb.ListCommandsRequest{})
	equal(t, errors.Is(err, identity.ErrDeny), true)
	equal(t, len(must(s.Admin.Sandboxes(ctx, "", client.Page{}))(t).Items), 0)

	first := newBoxOn(t, s, client.SandboxRequest{})
	equal(t, first.cameFrom(pooled), true)
	name := first.ID + "-1"
	equal(t, first.run("", "touch /work/left; echo $(hostname) $(cat /etc/hostname /etc/hosts)"), name+" "+name+" 127.0.0.1 localhost "+name)
	equal(t, first.kinds(), "run.started execution.started head")
	beside := newBoxOn(t, s, client.SandboxRequest{})
	equal(t, beside.cameFrom(pooled), false)
	next := awaitPooled(t, &s.Process, pooled)
	ok(t, s.Admin.DeleteSandbox(ctx, first.ID))
	equal(t, isCleared(pooled), true)

	second := newBoxOn(t, s, client.SandboxRequest{})
	equal(t, second.cameFrom(next), true)
	equal(t, second.run("", "ls /work; echo kept >/work/file"), "")
	second.pause()
	second.resume()
	equal(t, second.run("", "cat /work/file"), "kept")
}

func TestThePoolServesOnlyWhatItWasBootedFor(t *testing.T) {
	s := pooling(t)
	source := newBoxOn(t, s, client.SandboxRequest{})
	source.run("", "touch /work/saved")
	image, _ := build(t, s.Admin, client.Recipe{Archive: uploadImage(t, s.Admin, smallImage(t, v1.Config{}))})
	pooled := awaitPooled(t, &s.Process)

	equal(t, source.fork().run("", "ls /work"), "saved")
	for _, request := range []client.SandboxRequest{
		{Template: image}, {Limits: client.Limits{MemoryMB: 256}}, {Limits: client.Limits{CPUs: 1}},
		{Limits: client.Limits{Processes: 64}}, {Limits: client.Limits{DiskMB: 64}},
	} {
		equal(t, newBoxOn(t, s, request).cameFrom(pooled), false)
	}
	equal(t, newBoxOn(t, s, client.SandboxRequest{}).cameFrom(pooled), true)
}

func TestThePoolFollowsARotationOfTheGatewaysRoot(t *testing.T) {
	const showRoot = "cat /etc/ssl/certs/writ-root.pem"
	for _, lease := range []string{"10m", "4s"} {
		s := pooling(t, "--lease", lease)
		old := newBoxOn(t, s, client.SandboxRequest{}).run("", showRoot)
		stale := awaitPooled(t, &s.Process)
		must(s.Admin.RotateSigningKey(ctx, client.Rotation{Purpose: "gateway-root"}))(t)
		equal(t, newBoxOn(t, s, client.SandboxRequest{}).run("", showRoot) == old, false)
		if lease == "4s" {
			fresh := awaitPooled(t, &s.Process, stale)
			equal(t, isCleared(stale), true)
			equal(t, newBoxOn(t, s, client.SandboxRequest{}).cameFrom(fresh), true)
		}
	}
}

func TestThePoolFollowsAnUpgradeOfTheHostsProgram(t *testing.T) {
	s, original := pooling(t), testbed.Binaries(t)
	s.Signal(syscall.SIGTERM)
	s.Bin = must(os.MkdirTemp("", "writ-upgrade-"))(t)
	t.Cleanup(func() { os.RemoveAll(s.Bin) })
	install := func(names ...string) {
		for _, name := range names {
			ok(t, exec.Command("install", filepath.Join(original, name), s.Bin).Run())
		}
	}
	install("writ", "writ-host", "writ-guest")
	ok(t, errors.Join(os.Chmod(s.Bin, 0o755), s.Start()))
	stale := awaitPooled(t, &s.Process)
	install("writ-host")
	equal(t, newBoxOn(t, s, client.SandboxRequest{}).cameFrom(stale), false)
}

func TestAPooledSandboxThatHasDiedIsPassedOver(t *testing.T) {
	s := pooling(t)
	pooled := awaitPooled(t, &s.Process)
	ok(t, syscall.Kill(pooled.Processes.Kernel.PID, syscall.SIGKILL))
	eventually(t, "its host is gone", func() bool { return !alive(pooled.Processes.Bridge.PID) })
	newBoxOn(t, s, client.SandboxRequest{}).run("", "true")
}

func TestThePoolIsClearedAtAStopAndAfterACrash(t *testing.T) {
	s := pooling(t)
	awaitPooled(t, &s.Process)
	taken := newBoxOn(t, s, client.SandboxRequest{})
	pooled := awaitPooled(t, &s.Process)
	s.Signal(syscall.SIGTERM)
	equal(t, isCleared(pooled), true)
	equal(t, len(slices.Concat(s.Pool())), 0)

	for _, justTaken := range []bool{false, true} {
		ok(t, s.Start())
		pooled = awaitPooled(t, &s.Process)
		s.Signal(syscall.SIGKILL)
		eventually(t, "its host is gone", func() bool { return !alive(pooled.Processes.Bridge.PID) })
		dir := must(filepath.Glob(filepath.Join(s.Dir, "pool", "*")))(t)[0]
		if justTaken {
			ok(t, os.Rename(dir, s.ExecutionDir("taken")))
			dir = s.ExecutionDir("taken")
		}
		ok(t, s.Start())
		equal(t, isCleared(pooled) && errorOf(os.Stat(dir)) != nil, true)
		s.Signal(syscall.SIGTERM)
	}
	ok(t, s.Start())
	taken.run("", "true")
}

func TestThePoolIsCountedAndKeepsToFreeSlotsOfWorkersInService(t *testing.T) {
	s := pooling(t, "--lease", "4s", "--pool", "3", "--slots", "2")
	has := func(count string) {
		t.Helper()
		eventually(t, "the pool has "+count, func() bool {
			_, metrics := call(t, s, s.AdminKey, http.MethodGet, "/metrics", "")
			return strings.Contains(metrics, "\nwrit_pool_sandboxes "+count+"\n")
		})
	}
	has("2")
	b := newBoxOn(t, s, client.SandboxRequest{})
	has("1")
	equal(t, len(slices.Concat(s.Pool())), 1)
	ok(t, s.Admin.DeleteSandbox(ctx, b.ID))
	ok(t, s.Admin.DrainWorker(ctx, "local"))
	has("0")
}
