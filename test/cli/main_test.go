//go:build linux

// Package cli_test drives the real binaries, and real sandboxes, as a user does.
package cli_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// patience only keeps a test that has failed from hanging.
const patience = 30 * time.Second

// user has a state directory of their own.
type user struct {
	t          *testing.T
	bin, state string
	env        []string
}

func newUser(t *testing.T) *user {
	u := &user{t: t, bin: testbed.Binaries(t), state: t.TempDir()}
	u.env = []string{"PATH=" + u.bin + ":" + os.Getenv("PATH"), "XDG_STATE_HOME=" + u.state}
	return u
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (u *user) writ(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	u.t.Cleanup(cancel)
	command := exec.CommandContext(ctx, filepath.Join(u.bin, "writ"), args...)
	command.Env = u.env
	return command
}

func (u *user) output(args ...string) string {
	u.t.Helper()
	output, err := u.writ(args...).Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		u.t.Fatalf("writ %q: %v\n%s", args, err, failure.Stderr)
	}
	must(u.t, err)
	return strings.TrimSpace(string(output))
}

// serve starts writ serve for the rest of the test, and points the user at it.
func (u *user) serve() {
	server := u.writ("serve", "--listen", "127.0.0.1:0", "--json")
	server.Stderr = u.t.Output()
	server.Cancel = nil // it has to last until its sandboxes are deleted
	stdout, err := server.StdoutPipe()
	must(u.t, errors.Join(err, server.Start()))
	var announced map[string]string
	must(u.t, json.NewDecoder(stdout).Decode(&announced))
	key, err := os.ReadFile(announced["admin_key_file"])
	must(u.t, err)
	u.env = append(u.env, "WRIT_URL="+announced["url"], "WRIT_KEY="+strings.TrimSpace(string(key)))
	u.t.Cleanup(func() {
		ctx, admin := context.Background(), client.New(announced["url"], string(key))
		left, err := admin.Sandboxes(ctx, "", client.Page{})
		for _, sandbox := range left.Items {
			err = errors.Join(err, admin.DeleteSandbox(ctx, sandbox.ID))
		}
		must(u.t, errors.Join(err, server.Process.Signal(syscall.SIGTERM), server.Wait()))
	})
}

// process is a running writ, with all that it has printed.
type process struct {
	*exec.Cmd
	t *testing.T

	mu      sync.Mutex
	printed bytes.Buffer
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.printed.Write(data)
}

func (p *process) String() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.printed.String()
}

func (u *user) start(args ...string) *process {
	p := &process{Cmd: u.writ(args...), t: u.t}
	p.Stdout, p.Stderr = p, p
	p.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the terminal of whoever runs the tests
	must(u.t, p.Start())
	return p
}

func eventually(condition func() bool) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if condition() {
			return true
		}
	}
	return false
}

func (p *process) expect(text string) {
	p.t.Helper()
	if !eventually(func() bool { return strings.Contains(p.String(), text) }) {
		p.t.Fatalf("%q never came in %q", text, p)
	}
}

func (p *process) signal(signal syscall.Signal) { must(p.t, p.Process.Signal(signal)) }

func (p *process) expectExit(want int) {
	p.t.Helper()
	if err := p.Wait(); p.ProcessState.ExitCode() != want {
		p.t.Fatalf("got %v, want exit status %d:\n%s", err, want, p)
	}
}

func firstLine(t *testing.T, from io.Reader) string {
	line, err := bufio.NewReader(from).ReadString('\n')
	must(t, err)
	return line
}
