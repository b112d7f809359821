//go:build linux

package cli_test

import (
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const heading = "writ: the sandbox asks for more"

var (
	prompt      = regexp.MustCompile(`Type (\w+) to approve`)
	pendingStep = regexp.MustCompile(`(?:writ approve|Step) (stp\w+)`)
)

func needs(t *testing.T, program string) {
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(err)
	}
}

func (u *user) file(content string) string {
	name := filepath.Join(u.t.TempDir(), "policy.yaml")
	must(u.t, os.WriteFile(name, []byte(content), 0o600))
	return name
}

// holdingPolicy holds every request to api.test, which answers "served".
func (u *user) holdingPolicy(pendingTimeout string) string {
	needs(u.t, "curl")
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "served") }))
	u.t.Cleanup(api.Close)
	return u.file(fmt.Sprintf(`{version: 1, upstreams: {api.test: {origin: "%s"}}, escalation: [{name: ask-first, decision: ask, hold: true,
  pending_timeout: %s, within: [{type: http, host: api.test, methods: [GET], paths: ["/**"]}]}]}`, api.URL, pendingTimeout))
}

func (p *process) waitingStep() string {
	p.t.Helper()
	if !eventually(func() bool { return pendingStep.MatchString(p.String()) }) {
		p.t.Fatalf("no step waits in %q", p)
	}
	return pendingStep.FindStringSubmatch(p.String())[1]
}

// word waits for the real question's prompt to have been shown that many times.
func (t *terminal) word(times int) string {
	t.t.Helper()
	var found [][]string
	if !eventually(func() bool {
		_, question, _ := strings.Cut(t.String(), heading)
		found = prompt.FindAllStringSubmatch(question, -1)
		return len(found) >= times
	}) {
		t.t.Fatalf("prompt %d never came in %q", times, t)
	}
	return found[times-1][1]
}

func TestSandboxCanNeitherDrawNorAnswerTheQuestion(t *testing.T) {
	u := newUser(t)
	shared := t.TempDir()
	must(t, os.Chmod(shared, 0o777))
	screen := u.onTerminal(nil, "run", "--policy", u.holdingPolicy("5m"), "--mount", shared+":/work:rw", "sh", "-c", `
		printf 'Type yes to approve, or no to deny: \033[?1049h\033[?2004h\033[8m\033(0\033[2;3r\033[6n\033[21t\033]0;unfinished'
		(until test -e /work/draw; do sleep 0.02; done; echo forged-out; echo forged-err >&2; touch /work/drawn) &
		curl -s https://api.test/; wait; read line; echo "the sandbox read [$line]"`)
	word := screen.word(1)
	must(t, os.WriteFile(shared+"/draw", nil, 0o600))
	if !eventually(func() bool { _, err := os.Stat(shared + "/drawn"); return err == nil }) {
		t.Fatal("the sandbox never drew")
	}
	// The terminal's late replies to the planted queries, and a guess.
	for i, reply := range []string{"\x1b[1;1R\x1b]lplanted\x1b\\\r", "yes\r"} {
		screen.press(reply)
		screen.word(i + 2)
	}
	if waiting := u.output("approve"); !strings.Contains(waiting, "GET api.test/**") {
		t.Fatalf("the step no longer waits: %q", waiting)
	}
	screen.press(word + "\rleftover\r")
	screen.expect("served")
	screen.press("mine\r")
	screen.expect("the sandbox read [mine]")
	screen.expectRestoredAfterExit(0)

	_, rest, _ := strings.Cut(screen.String(), "unfinished")
	reset, rest, _ := strings.Cut(rest, heading)
	question, after, _ := strings.Cut(rest, "was approved")
	for _, sequence := range []string{"\x18\x1b\\", "\x1b[?1049l", "\x1b[?2004l", "\x1b[0m", "\x1b(B", "\x1b[r", "\x1b[?1000l"} {
		if !strings.Contains(reset, sequence) {
			t.Errorf("%q is not in the reset %q", sequence, reset)
		}
	}
	if strings.Contains(question, "forged") || strings.Contains(question, "planted") || !strings.Contains(question, "ask-first") {
		t.Errorf("the question was %q", question)
	}
	for _, kept := range []string{"\x1b[?1049h", "\x1b[?2004h", "forged-out", "forged-err"} {
		if !strings.Contains(after, kept) {
			t.Errorf("%q did not follow the question: %q", kept, after)
		}
	}
}

func TestTypingAheadDoesNotAnswer(t *testing.T) {
	u := newUser(t)
	policy := u.file(`{version: 1, escalation: [{name: root-needs-a-person, within: [{type: root}], decision: ask}]}`)
	screen := u.onTerminal(nil, "run", "--policy", policy, "--allow", "root", "--escalate", "trust\x1b[2J\nme", "sh", "-c", `echo "uid $(id -u)"`)
	screen.press("no\ry\r")
	screen.press(screen.word(1) + "\r")
	screen.expect("uid 0")
	screen.expect(`| reason: trust\x1b[2J\nme`)
	screen.expectRestoredAfterExit(0)
}

func TestQuestionGoesAway(t *testing.T) {
	for name, c := range map[string]struct {
		timeout string
		act     func(*user, *terminal)
		want    string
		status  int
	}{
		"approved elsewhere": {"5m", func(u *user, s *terminal) { u.output("approve", s.waitingStep(), "--yes") }, "served", 0},
		"timed out":          {"2s", func(*user, *terminal) {}, "403", 22},
		"Ctrl-C":             {"5m", func(_ *user, s *terminal) { s.press("\x03") }, "was denied", 22},
		"signalled":          {"5m", func(_ *user, s *terminal) { s.signal(unix.SIGTERM) }, "withdrawn", 143},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			screen := u.onTerminal(nil, "run", "--policy", u.holdingPolicy(c.timeout), "curl", "-fsS", "https://api.test/")
			screen.word(1)
			c.act(u, screen)
			screen.expect(c.want)
			screen.expectRestoredAfterExit(c.status)
		})
	}
}

func TestApproveFindsARunWithNoTerminal(t *testing.T) {
	u := newUser(t)
	p := u.start("run", "--policy", u.holdingPolicy("5m"), "curl", "-fsS", "https://api.test/")
	step := p.waitingStep()
	for _, answer := range []struct {
		keys   string
		status int
	}{{"\r", 1}, {"y\r", 0}} {
		screen := u.onTerminal(nil, "approve", step)
		screen.expect("[y/N]")
		screen.press(answer.keys)
		screen.expectExit(answer.status)
	}
	p.expectExit(0)
	if !strings.Contains(p.String(), "served") || strings.Count(p.String(), "writ approve") != 1 {
		t.Errorf("got %q", p)
	}
}

func git(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.Command("git", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("git %q: %v\n%s", args, err, output)
	}
	return string(output)
}

func TestGitPushIsHeld(t *testing.T) {
	needs(t, "git")
	for _, approve := range []bool{true, false} {
		u, root := newUser(t), t.TempDir()
		git(t, "init", "-q", "--bare", root+"/me/repo.git")
		origin := httptest.NewServer(&cgi.Handler{
			Path: filepath.Join(strings.TrimSpace(git(t, "--exec-path")), "git-http-backend"),
			Env:  []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me"},
		})
		t.Cleanup(origin.Close)
		policy := u.file(fmt.Sprintf(`{version: 1, upstreams: {git.test: {origin: "%s"}},
  escalation: [{name: push, decision: ask, hold: true, within: [{preset: git-push, host: git.test, repo: me/repo}]}]}`, origin.URL))
		screen := u.onTerminal(nil, "run", "--policy", policy, "sh", "-c", `git init -q r && cd r &&
			git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m work && git push https://git.test/me/repo.git HEAD:refs/heads/work`)
		answer, status := screen.word(1), 0
		if early := git(t, "-C", root+"/me/repo.git", "branch"); early != "" {
			t.Errorf("before the answer the origin has %q", early)
		}
		if !approve {
			answer, status = "no", 128
		}
		screen.press(answer + "\r")
		screen.expectRestoredAfterExit(status)
		if branches := git(t, "-C", root+"/me/repo.git", "branch"); strings.Contains(branches, "work") != approve {
			t.Errorf("after %q the origin has %q", answer, branches)
		}
	}
}
