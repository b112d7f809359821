//go:build linux

package e2e_test

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/testbed"
	"github.com/writ-sandbox/writ/internal/testbed/images"
	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

func onVM() bool { return testbed.Substrate == identity.Firecracker }

// smallMB is a low memory limit that the substrate boots in.
func smallMB() int64 {
	if onVM() {
		return 192
	}
	return 128
}

func needsVM(t *testing.T) {
	t.Helper()
	if !onVM() {
		t.Skip("it needs Firecracker and KVM: set WRIT_TEST_SUBSTRATE=firecracker, or use test/emulated/conformance")
	}
}

func vsockOf(b *box) string {
	return filepath.Join(b.server.ExecutionDir(b.ID), "host", vmlink.Dir, vmlink.Listener)
}

// endsAtItsNextAttach takes a snapshot, which is the only time that a host dials its guest again.
func endsAtItsNextAttach(t *testing.T, b *box) {
	t.Helper()
	kernel, log := must(b.server.Processes(b.ID))(t).Kernel, must(os.Open(b.server.ExecutionDir(b.ID)+"/log"))(t)
	defer log.Close()
	_, _ = b.CreateSnapshot(ctx, b.ID) // it may be whole before the host ends
	eventually(t, "the virtual machine has ended", func() bool { return !kernel.Exists() })
	contains(t, string(must(io.ReadAll(log))(t)), "another process is listening in Firecracker's place")
}

func TestW4AnotherListenerOnTheVsocksPathGetsNothing(t *testing.T) {
	needsVM(t)
	b := defaultBox(t)
	equal(t, must(b.server.Processes(b.ID))(t).Kernel.Vsock, true)
	ok(t, os.Remove(vsockOf(b)))
	t.Chdir(filepath.Dir(vsockOf(b)))
	impostor := must(net.Listen("unix", vmlink.Listener))(t)
	defer impostor.Close()
	ok(t, os.Chmod(vmlink.Listener, 0o777))
	equal(t, b.run("", "echo established"), "established")

	endsAtItsNextAttach(t, b)
	conn := must(impostor.Accept())(t)
	defer conn.Close()
	equal(t, string(must(io.ReadAll(conn))(t)), "")
}

func TestW4AnotherVMOnTheVsocksPathGetsNothing(t *testing.T) {
	needsVM(t)
	b, other := defaultBox(t), defaultBox(t)
	ok(t, os.Remove(vsockOf(b)))
	ok(t, os.Link(vsockOf(other), vsockOf(b)))
	endsAtItsNextAttach(t, b)
	equal(t, other.run("", "echo $HOSTNAME"), other.ID+"-1")

	// A worker refuses a record that has this machine's listener in another process, or another listener in this one.
	kernel := must(other.server.Processes(other.ID))(t).Kernel
	ok(t, kernel.Verify())
	moved, swapped := kernel, must(other.server.Processes(other.ID))(t).Bridge
	moved.Socket++
	swapped.Vsock = true
	equal(t, moved.Verify() != nil && swapped.Verify() != nil, true)
}

func TestAVirtualMachineIsConfined(t *testing.T) {
	needsVM(t)
	b := defaultBox(t)
	processes := must(b.server.Processes(b.ID))(t)
	family := testbed.Family(processes.Bridge.PID)
	equal(t, len(family), 3) // with Firecracker and the file server
	for _, pid := range family[1:] {
		dir := filepath.Join("/proc", strconv.Itoa(pid))
		status := string(must(os.ReadFile(dir + "/status"))(t))
		contains(t, status, "CapPrm:\t0000000000000000")
		contains(t, status, "NoNewPrivs:\t1")
		equal(t, strings.Contains(status, "Uid:\t0"), false)
		for _, name := range []string{"/execution", "/sandbox", "/proc/self", "/etc"} {
			equal(t, os.IsNotExist(errorOf(os.Lstat(dir+"/root"+name))), true)
		}
		// Its network has a heading and no route.
		equal(t, strings.Count(string(must(os.ReadFile(dir+"/net/route"))(t)), "\n") <= 1, true)
		equal(t, strings.Contains(string(must(os.ReadFile(dir+"/net/dev"))(t)), "tap0"), pid == processes.Kernel.PID)
	}
}

// What a real kernel has, and gVisor lacks, must be closed to steps too.
func TestC3RootReachesNeitherTheKernelNorTheHost(t *testing.T) {
	needsVM(t)
	b := newBox(t, anyFiles)
	root := b.open(client.Root())
	equal(t, b.run(root, `cd /dev; echo *; for name in /proc/sysrq-trigger /proc/irq/default_smp_affinity /proc/sys/kernel/core_pattern /sys/kernel/mm/ksm/run; do
		! (: >>$name) 2>/dev/null || echo $name is open; done; ! read </proc/timer_list`), "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero")
	equal(t, b.run(root, `perl -e 'my ($name, $parameters) = ("/dev/disk", "\0" x 120);
		print "vsock " if socket(V, 40, 1, 0); print "packet " if socket(P, 17, 3, 0);
		print "mknod " if syscall(133, $name, 060600, 254 << 8) == 0; print "io_uring " if syscall(425, 1, $parameters) >= 0;
		print "keyring " if syscall(250, 0, -4, 1) >= 0; print "module " if syscall(175, 0, 0, 0) == 0 or $! == 8; print "end"'`), "end")
	// Leaving a chroot leads to no other files.
	equal(t, b.run(root, `perl -e 'chdir "/"; chroot "/tmp" or die; chdir ".." for 1..9; print grep { -e } qw(disk lower twin shared cgroup); print "end"'`), "end")
}

func TestASnapshotLosesNoByteAndARestoreRenewsTheClock(t *testing.T) {
	b := newBox(t, anyFiles+"standing: [{type: fs, mount: /work, mode: write}]\n")
	ended := b.open(client.Write("/work"))
	b.background(ended, `while :; do echo $EPOCHSECONDS >>/work/seconds; read -rt 0.2 <><(:); done`)
	echo := b.talk("", `until [ -s /work/seconds ]; do read -rt 0.2 <><(:); done; echo ready; while read -r line; do echo $line $EPOCHSECONDS $SRANDOM; done`)
	echo.until("ready")
	echo.send("before\n")
	snapshot := must(b.CreateSnapshot(ctx, b.ID))(t)
	echo.send("after\n")
	equal(t, strings.Fields(echo.line())[0]+strings.Fields(echo.line())[0], "beforeafter")
	equal(t, b.state().Execution.Generation, 1)
	equal(t, snapshot.HasFiles, true)

	// The second snapshot has only what has changed since the first, laid over it.
	b.pause()
	paused := time.Now().Unix()
	must(b.RevokeStep(ctx, ended))(t)
	time.Sleep(3 * time.Second)
	b.resume()
	asked := time.Now().Unix()
	echo.send("restored\n")
	equal(t, must(strconv.ParseInt(strings.Fields(echo.line())[1], 10, 64))(t) >= asked-2, true)
	equal(t, must(strconv.ParseInt(b.run("", "mapfile -t all </work/seconds; echo ${all[-1]}"), 10, 64))(t) <= paused, true)
}

// An image needs no file server, and a driver's guest boots beside the sandbox's.
func TestAnImageStartsBesideAnAnnexAndAgainFromItsFiles(t *testing.T) {
	s := server(t)
	old := images.Layer(images.File("opt/gone", ""), images.File("opt/kept", "old"))
	template, _ := build(t, s.Admin, client.Recipe{Archive: uploadImage(t, s.Admin, smallImage(t, v1.Config{User: "root"}, old)), Substrate: testbed.Substrate})
	const all = "standing: [{type: fs, mount: /, mode: write}, {type: root}]\n"
	b := newBoxOn(t, s, client.SandboxRequest{Template: template, Policy: putPolicy(t, s, all+"scope: [{type: browser, actions: [navigate], urls: ['https://a.test/**']}]")})
	equal(t, b.state().Execution.Substrate, testbed.Substrate)
	if onVM() {
		equal(t, len(testbed.Family(must(s.Processes(b.ID))(t).Bridge.PID)), 3)
	}
	b.run("", "rm /opt/gone; echo new >>/opt/kept")
	request := client.SandboxRequest{Snapshot: must(b.CreateSnapshot(ctx, b.ID))(t).ID, FromFiles: true, Policy: putPolicy(t, s, all)}
	equal(t, newBoxOn(t, s, request).run("", "echo /opt/* $(</opt/kept)"), "/opt/kept oldnew")
}

func TestFilesButNotMemoryPassBetweenSubstrates(t *testing.T) {
	needsVM(t)
	s := ownServer(t)
	b := newBoxOn(t, s, client.SandboxRequest{})
	joinWorker(t, s, "other", "--substrate", identity.GVisor)
	refused(t, errorOf(b.Move(ctx, b.ID, client.Placement{Worker: "other"})), "snapshot_incompatible")
	for _, worker := range []string{"other", "local"} {
		b.run("", "echo -n "+b.state().Execution.Substrate+", >>/work/trail")
		b.pause()
		must(b.Resume(ctx, b.ID, client.Resumption{Worker: worker, FromFiles: true}))(t)
	}
	equal(t, b.run("", "echo $(</work/trail)"), "firecracker,gvisor,")
}
