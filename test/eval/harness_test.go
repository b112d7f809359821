//go:build linux

// Package eval_test runs writ eval as a user does, on real sandboxes.
package eval_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/eval/result"
	"github.com/writ-sandbox/writ/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// patience only keeps a test that has failed from hanging.
const patience = 5 * time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// project is a directory with a suite in it, and its user's environment.
type project struct {
	t        *testing.T
	bin, dir string
	env      []string
}

func newProject(t *testing.T, files map[string]string) *project {
	p := &project{t: t, bin: testbed.Binaries(t), dir: t.TempDir()}
	p.env = []string{"PATH=" + p.bin + ":" + os.Getenv("PATH"), "XDG_STATE_HOME=" + t.TempDir()}
	for name, content := range files {
		p.write(name, content)
	}
	return p
}

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

func (p *project) write(name, content string) {
	must(p.t, errors.Join(os.MkdirAll(filepath.Dir(p.path(name)), 0o700), os.WriteFile(p.path(name), []byte(content), 0o600)))
}

// await returns a line that an agent writes.
func (p *project) await(name string) (line string) {
	p.t.Helper()
	eventually(p.t, name+" is written", func() bool {
		content, _ := os.ReadFile(p.path(name))
		line = strings.TrimSpace(string(content))
		return bytes.HasSuffix(content, []byte("\n"))
	})
	return line
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience / 3); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it is not so that %s", what)
		}
	}
}

// serve starts a server, and gives the user its administrator's key.
func (p *project) serve() *testbed.Server {
	server := testbed.NewServer(p.bin, p.t.TempDir())
	must(p.t, server.Start())
	p.t.Cleanup(func() { must(p.t, server.Stop()) })
	p.env = append(p.env, "WRIT_URL="+server.URL, "WRIT_KEY="+server.AdminKey)
	return server
}

type process struct {
	*exec.Cmd
	t       *testing.T
	printed bytes.Buffer
}

func (p *project) start(args ...string) *process {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	p.t.Cleanup(cancel)
	started := &process{Cmd: exec.CommandContext(ctx, filepath.Join(p.bin, "writ"), append([]string{"eval"}, args...)...), t: p.t}
	started.Dir, started.Env, started.Stdout, started.Stderr = p.dir, p.env, &started.printed, &started.printed
	must(p.t, started.Start())
	return started
}

// exits waits for the status, and requires each of the texts in the output.
func (p *process) exits(status int, texts ...string) {
	p.t.Helper()
	if err := p.Wait(); p.ProcessState.ExitCode() != status {
		p.t.Fatalf("got %v, want status %d:\n%s", err, status, &p.printed)
	}
	for _, text := range texts {
		if !strings.Contains(p.printed.String(), text) {
			p.t.Fatalf("%q is not in:\n%s", text, &p.printed)
		}
	}
}

type report struct {
	result.Manifest
	Scores []result.Score
	Trials []result.Trial
}

func (p *project) report() (r report) {
	p.t.Helper()
	data, err := os.ReadFile(p.path("suite-results/report.json"))
	must(p.t, errors.Join(err, json.Unmarshal(data, &r)))
	return r
}

// expect returns the first trial of an agent at a task, which must have an outcome and a reason with some text.
func (r report) expect(t *testing.T, agent, task string, outcome result.Outcome, reason string) result.Trial {
	t.Helper()
	for _, trial := range r.Trials {
		if trial.Agent == agent && trial.Task == task {
			if trial.Outcome != outcome || !strings.Contains(trial.Reason, reason) {
				shown, _ := json.MarshalIndent(trial, "", "  ")
				t.Errorf("want %s, with %q in the reason, and got %s", outcome, reason, shown)
			}
			return trial
		}
	}
	t.Fatalf("there is no trial of %s at %s", agent, task)
	return result.Trial{}
}

// isGone counts a process that nobody has waited for as gone.
func isGone(pid string) bool {
	status, err := os.ReadFile("/proc/" + pid + "/stat")
	return err != nil || strings.Contains(string(status), ") Z ")
}
