//go:build linux

package worker_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/bootlink"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/worker/evidence"
)

const hostVariable = "WRIT_TEST_HOST"

// TestMain lets this program stand for a host that has no guest: it answers 418 to all that is relayed.
func TestMain(m *testing.M) {
	if os.Getenv(hostVariable) == "" {
		m.Run()
		return
	}
	listener, err := net.Listen("unix", bootlink.BridgeSocket)
	if err != nil {
		panic(err)
	}
	os.Stdout.Close()
	_, asking := pb.NewHostServiceHandler(askingHost{enough: make(chan struct{})})
	panic(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch w.Header().Set("Content-Type", "application/proto"); {
		case r.URL.Path == pb.HostServiceAwaitJournalProcedure:
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		case strings.HasSuffix(r.URL.Path, "Asks"), r.URL.Path == pb.HostServiceReplyProcedure:
			asking.ServeHTTP(w, r)
		case !strings.Contains(r.URL.Path, pb.HostServiceName):
			w.WriteHeader(http.StatusTeapot)
		}
	})))
}

func startHost(t *testing.T, dir string) evidence.Process {
	t.Helper()
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	ok(t, err)
	var socket unix.Stat_t
	ok(t, errors.Join(unix.Fstat(ends[0], &socket), unix.Close(ends[1]), os.MkdirAll(dir, 0o700)))
	transport := os.NewFile(uintptr(ends[0]), "transport")
	defer transport.Close()
	child := exec.Command("/proc/self/exe")
	child.Dir, child.Env, child.Stdin = dir, []string{hostVariable + "=1"}, transport
	listening, err := child.StdoutPipe()
	ok(t, errors.Join(err, child.Start()))
	t.Cleanup(func() { _ = child.Process.Kill(); _ = child.Wait() })
	_, _ = io.Copy(io.Discard, listening)
	program, err := evidence.FileAt("/proc/self/exe")
	ok(t, err)
	host, err := evidence.Observe(child.Process.Pid, program, socket.Ino)
	ok(t, err)
	return host
}
