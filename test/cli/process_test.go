//go:build linux

package cli_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const idle = `echo ready; while :; do sleep 0.05; done`

func TestStreamsAreBinarySafe(t *testing.T) {
	sent := make([]byte, 8<<20)
	rand.Read(sent)
	command := newUser(t).writ("run", "cat")
	command.Stdin = bytes.NewReader(sent)
	if received, err := command.Output(); err != nil || !bytes.Equal(received, sent) {
		t.Errorf("got %d bytes of %d back, and %v", len(received), len(sent), err)
	}
}

func TestInputThatIsNeverReadDoesNotHoldTheRun(t *testing.T) {
	endless, err := os.Open("/dev/zero")
	must(t, err)
	defer endless.Close()
	command := newUser(t).writ("run", "sh", "-c", "head -c 3 | wc -c")
	command.Stdin = endless
	if output, err := command.Output(); err != nil || string(output) != "3\n" {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestClosedOutputEndsTheCommand(t *testing.T) {
	for _, script := range []string{"exec yes", "trap '' PIPE; while :; do echo y; done"} {
		u := newUser(t)
		p := &process{Cmd: u.writ("run", "sh", "-c", script), t: t}
		stdout, err := p.StdoutPipe()
		must(t, errors.Join(err, p.Start()))
		firstLine(t, stdout)
		stdout.Close()
		p.expectExit(141)
		u.expectNothingLeft()
	}
}

func TestSignalsArePassedOn(t *testing.T) {
	p := newUser(t).start("run", "sh", "-c", `for s in INT HUP QUIT USR1 USR2; do trap "echo got SIG$s" $s; done; trap 'exit 7' TERM; ulimit -c 0;`+idle)
	p.expect("ready")
	for _, signal := range []syscall.Signal{unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2} {
		p.signal(signal)
		p.expect("got " + unix.SignalName(signal))
	}
	p.signal(unix.SIGTERM)
	p.expectExit(7)
}

func TestSecondInterruptKills(t *testing.T) {
	u := newUser(t)
	p := u.start("run", "sh", "-c", `trap 'echo not yet' INT;`+idle)
	p.expect("ready")
	p.signal(unix.SIGINT)
	p.expect("not yet")
	p.signal(unix.SIGINT)
	p.expectExit(137)
	u.expectNothingLeft()
}

func TestInterruptDuringStartUpCleansUp(t *testing.T) {
	// Each interrupt comes later: when that many entries have appeared in the state directory.
	for _, entries := range []int{1, 5, 9, 12} {
		u := newUser(t)
		p := u.start("run", "sh", "-c", idle)
		eventually(func() bool { return len(u.stateEntries()) >= entries || strings.Contains(p.String(), "ready") })
		p.signal(unix.SIGINT)
		p.expectExit(130)
		u.expectNothingLeft()
	}
}

func TestKilledRunIsRecovered(t *testing.T) {
	u := newUser(t)
	p := u.start("run", "--name", "doomed", "sh", "-c", idle)
	p.expect("ready")
	p.signal(unix.SIGKILL)
	p.expectExit(-1)
	u.output("run", "true")
	u.expectNothingLeft()

	var timelines string
	for _, entry := range u.stateEntries() {
		if filepath.Ext(entry) == ".jsonl" {
			u.output("ledger", "verify", entry)
			timelines += u.output("ledger", "show", entry)
		}
	}
	if !strings.Contains(timelines, `step "doomed" granted`) {
		t.Errorf("the killed run's step is in no ledger:\n%s", timelines)
	}
}

func TestStepOutlivesItsTTLByRenewal(t *testing.T) {
	u := newUser(t)
	u.serve()
	put := u.writ("policy", "put", "brief", "-")
	put.Stdin = strings.NewReader("{version: 1, budget: {max_ttl: 3s}}")
	must(t, put.Run())
	sandbox := u.output("sandbox", "create", "--policy", "brief")
	run := regexp.MustCompile(`run +(\S+)`).FindStringSubmatch(u.output("sandbox", "get", sandbox))[1]

	p := u.start("exec", sandbox, "--name", "long", "sh", "-c", `trap 'exit 7' TERM;`+idle)
	p.expect("ready")
	var timeline string
	eventually(func() bool {
		timeline = u.output("ledger", "show", run)
		return strings.Count(timeline, "renewed") > 3 || strings.Contains(timeline, "expired")
	})
	p.signal(unix.SIGTERM)
	p.expectExit(7)
	if steps := u.output("step", "list", sandbox); !strings.Contains(steps, "closed") {
		t.Errorf("the step was not closed:\n%s", steps)
	}
}

func TestInterruptedDownloadKeepsTheOldFile(t *testing.T) {
	stalling := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, `{"type": "file", "mode": 420}`)
		if !strings.HasSuffix(r.URL.Path, "/stat") {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	}))
	defer stalling.Close()
	u := newUser(t)
	u.env = append(u.env, "WRIT_URL="+stalling.URL, "WRIT_KEY=key")
	file := filepath.Join(u.state, "report")
	must(t, os.WriteFile(file, []byte("old"), 0o600))
	p := u.start("cp", "box:/report", file)
	eventually(func() bool {
		partial, err := os.Stat(u.stateEntries()[0])
		return err == nil && partial.Name() != "report" && partial.Size() > 0
	})
	p.signal(unix.SIGINT)
	p.expectExit(130)
	if content, err := os.ReadFile(file); err != nil || string(content) != "old" || len(u.stateEntries()) != 1 {
		t.Errorf("got %q, %v, among %v", content, err, u.stateEntries())
	}
}

func (u *user) stateEntries() (paths []string) {
	_ = filepath.WalkDir(u.state, func(path string, _ fs.DirEntry, _ error) error {
		paths = append(paths, path)
		return nil
	})
	return paths[1:]
}

// expectNothingLeft looks for sockets, hosts, and databases but the blank one. It knows the user's hosts by their logs.
func (u *user) expectNothingLeft() {
	u.t.Helper()
	for _, path := range u.stateEntries() {
		info, err := os.Lstat(path)
		if err != nil || info.Mode()&fs.ModeSocket != 0 || (strings.Contains(path, ".db") && !strings.HasPrefix(filepath.Base(path), "blank-")) {
			u.t.Errorf("%s is left", path)
		}
	}
	descriptors, err := filepath.Glob("/proc/[0-9]*/fd/2")
	must(u.t, err)
	for _, descriptor := range descriptors {
		if file, _ := os.Readlink(descriptor); strings.HasPrefix(file, u.state) {
			u.t.Errorf("%s still holds %s", descriptor, file)
		}
	}
}
