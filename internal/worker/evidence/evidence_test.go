//go:build linux

package evidence_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/worker/evidence"
)

const childVariable, transportFD = "WRIT_TEST_EVIDENCE_CHILD", 3

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		m.Run()
		return
	}
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		fmt.Println(obey(strings.Cut(orders.Text(), " ")))
	}
}

func obey(order, argument string, _ bool) error {
	switch order {
	case "listen":
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		return errors.Join(err, unix.Bind(fd, &unix.SockaddrUnix{Name: argument}), unix.Listen(fd, 8))
	case "close":
		return unix.Close(transportFD)
	case "swap":
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		return errors.Join(err, unix.Dup3(fd, transportFD, 0))
	case "exec":
		return unix.Exec("/bin/sh", []string{"sh", "-c", "echo '<nil>'; read line"}, nil)
	case "rename":
		return os.WriteFile("/proc/self/comm", []byte(argument), 0)
	}
	return nil
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// child is this program again, holding a socket and obeying orders.
type child struct {
	evidence.Process
	command *exec.Cmd
	do      func(order string)
}

func startChild(t *testing.T, dir string) *child {
	t.Helper()
	self, err := os.Executable()
	ok(t, err)
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	ok(t, err)
	socket := os.NewFile(uintptr(fd), "transport")
	defer socket.Close()
	var status unix.Stat_t
	ok(t, unix.Fstat(fd, &status))

	command := exec.Command(self)
	command.Dir, command.Env, command.ExtraFiles = dir, []string{childVariable + "=1"}, []*os.File{socket}
	orders, inErr := command.StdinPipe()
	output, outErr := command.StdoutPipe()
	ok(t, errors.Join(inErr, outErr, command.Start()))
	t.Cleanup(func() { _ = command.Process.Kill(); _ = command.Wait() })
	answers := bufio.NewReader(output)
	c := &child{command: command, do: func(order string) {
		t.Helper()
		fmt.Fprintln(orders, order)
		if answer, err := answers.ReadString('\n'); answer != "<nil>\n" {
			t.Fatalf("%s: %q, %v", order, answer, err)
		}
	}}
	c.do("nothing")
	executable, err := evidence.FileAt(self)
	ok(t, err)
	c.Process, err = evidence.Observe(command.Process.Pid, executable, status.Ino)
	ok(t, err)
	return c
}

// startSandbox returns processes that have just passed Dial. Their socket's path is too long for an address.
func startSandbox(t *testing.T) (bridge, kernel *child, socket string) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 30))
	ok(t, os.Mkdir(dir, 0o700))
	bridge, kernel, socket = startChild(t, dir), startChild(t, dir), filepath.Join(dir, "socket")
	bridge.do("listen socket")
	ok(t, dial(t, bridge, kernel, socket))
	return bridge, kernel, socket
}

func dial(t *testing.T, bridge, kernel *child, socket string) error {
	conn, err := evidence.Sandbox{Bridge: bridge.Process, Kernel: kernel.Process}.Dial(t.Context(), socket)
	if err == nil {
		conn.Close()
	}
	return err
}

func denied(t *testing.T, err error, reason string) {
	t.Helper()
	if !errors.Is(err, identity.ErrDeny) || !strings.Contains(err.Error(), reason) {
		t.Fatalf("got %v, want a denial with %q", err, reason)
	}
}

func TestW4EachConnectionChecksBothProcesses(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*child)
		reason string
	}{
		"a reused PID":         {func(c *child) { c.Started-- }, "not the one that was started"},
		"a changed executable": {func(c *child) { c.do("exec") }, "runs another program"},
		"a lost socket":        {func(c *child) { c.do("close") }, "does not hold"},
		"another socket":       {func(c *child) { c.do("swap") }, "does not hold"},
	} {
		for _, role := range []string{"bridge", "kernel"} {
			t.Run(name+" in the "+role, func(t *testing.T) {
				bridge, kernel, socket := startSandbox(t)
				test.change(map[string]*child{"bridge": bridge, "kernel": kernel}[role])
				denied(t, dial(t, bridge, kernel, socket), test.reason)
			})
		}
	}
}

func TestW4ADeadKernelIsDenied(t *testing.T) {
	bridge, kernel, socket := startSandbox(t)
	ok(t, kernel.command.Process.Kill())
	_ = kernel.command.Wait()
	denied(t, dial(t, bridge, kernel, socket), "not the one that was started")
}

func TestW4AnotherListenerIsDeniedAndSentNothing(t *testing.T) {
	bridge, kernel, socket := startSandbox(t)
	t.Chdir(filepath.Dir(socket))
	ok(t, os.Remove(socket))
	listener, err := net.Listen("unix", filepath.Base(socket))
	ok(t, err)
	defer listener.Close()
	denied(t, dial(t, bridge, kernel, socket), "listening in the bridge's place")
	conn, err := listener.Accept()
	ok(t, err)
	defer conn.Close()
	if sent, err := io.ReadAll(conn); err != nil || len(sent) > 0 {
		t.Fatalf("the listener received %q, %v", sent, err)
	}
}

func TestW4AProcessIsObservedOnlyWithItsProgramAndSocket(t *testing.T) {
	c := startChild(t, t.TempDir())
	if _, err := evidence.Observe(c.PID, evidence.File{}, c.Socket); err == nil {
		t.Error("observed it with another program")
	}
	if _, err := evidence.Observe(c.PID, c.Executable, c.Socket+1); err == nil {
		t.Error("observed it with another socket")
	}
}

func TestW4AProcessNameDoesNotShiftItsStartTime(t *testing.T) {
	c := startChild(t, t.TempDir())
	c.do("rename a) S 1 2 (b")
	if err := c.Verify(); err != nil || c.Started == 0 {
		t.Fatalf("started at %d: %v", c.Started, err)
	}
}

func TestKillSparesALaterProcessWithThePID(t *testing.T) {
	c := startChild(t, t.TempDir())
	earlier := c.Process
	earlier.Started--
	earlier.Kill()
	c.do("nothing")
	c.Kill()
	if err := c.command.Wait(); err == nil || !strings.Contains(err.Error(), "killed") {
		t.Fatalf("the process ended with %v", err)
	}
}
