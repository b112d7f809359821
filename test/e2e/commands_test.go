//go:build linux

package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/client"
)

func TestABufferedCommand(t *testing.T) {
	b := defaultBox(t)
	result := must(b.Exec(ctx, b.ID, client.ExecRequest{
		Argv: []string{"sh", "-c", `cat; echo "$0 $NAME $PWD"; echo warning >/dev/stderr; exit 7`, "a b; $(c)"},
		Env:  map[string]string{"NAME": "é\"x"}, Cwd: "/work", Stdin: "input\n",
	}))(t)
	equal(t, result.Stdout, "input\na b; $(c) é\"x /work\n")
	equal(t, result.Stderr, "warning\n")
	equal(t, result.ExitCode, 7)

	equal(t, must(b.Exec(ctx, b.ID, client.ExecRequest{Argv: []string{"no-such-program"}}))(t).ExitCode, 127)
	equal(t, must(b.Exec(ctx, b.ID, client.ExecRequest{Argv: []string{"/etc/passwd"}}))(t).ExitCode, 126)
	refused(t, errorOf(b.Exec(ctx, b.ID, client.ExecRequest{Argv: []string{"true"}, Cwd: "/missing"})), "invalid_request")
	refused(t, errorOf(b.Exec(ctx, b.ID, client.ExecRequest{Argv: []string{"true"}, Stdin: strings.Repeat("x", 1<<20+1)})), "too_large")
}

func TestBufferedOutputIsCutAtItsLimitAndStreamedOutputIsNot(t *testing.T) {
	b := defaultBox(t)
	const script = "seq 2000000"
	result := b.try("", script)
	equal(t, len(result.Stdout), 8<<20)
	equal(t, result.Truncated && result.ExitCode == 0, true)

	streamed := b.talk("", script)
	for want := 1; want <= 2000000; want++ {
		if line, _ := streamed.output.ReadString('\n'); line != fmt.Sprintln(want) {
			t.Fatalf("line %d is %q", want, line)
		}
	}
}

func TestACommandReturnsThoughItsDaemonHoldsItsOutput(t *testing.T) {
	b := defaultBox(t)
	pid, _, _ := strings.Cut(b.run("", "(sleep 0.05; while echo chatter; do sleep 0.01; done) & echo $!"), "\n")
	b.run("", "sleep 0.3; kill "+pid)
}

func TestEndingACommandEndsItsWholeTree(t *testing.T) {
	b := defaultBox(t)
	neighbour := b.talk("", repl)
	const script = heartbeat + "; echo up; sleep 100"

	killed := b.talk("", script)
	killed.line()
	ok(t, b.Signal(ctx, b.ID, killed.ID, "KILL"))
	b.run("", heartbeatHasStopped)
	equal(t, (<-killed.exit).ExitCode, 137)

	request := shell("", script)
	request.TimeoutSeconds = 2
	result := must(b.Exec(ctx, b.ID, request))(t)
	equal(t, result.TimedOut && result.Stdout == "up\n", true)
	b.run("", heartbeatHasStopped)

	abandoned := must(b.ExecStream(ctx, b.ID, shell("", script)))(t)
	must(abandoned.Next())(t)
	must(abandoned.Next())(t)
	abandoned.Close()
	eventually(t, "an abandoned command is killed", func() bool { return b.try("", heartbeatHasStopped).ExitCode == 0 })
	equal(t, neighbour.ask("echo untouched"), "untouched")
}

func TestABackgroundCommand(t *testing.T) {
	b := defaultBox(t)
	request := shell("", `echo $$; trap 'echo terminated; exit 3' TERM; read -r line; echo "$line"; touch /work/read; sleep 100 & wait`)
	request.Background, request.KeepStdin = true, true
	started := must(b.Exec(ctx, b.ID, request))(t)
	listed := must(b.Commands(ctx, b.ID))(t).Items[0]
	equal(t, listed.ID == started.ID && listed.Exit == nil, true)
	ok(t, b.SendInput(ctx, b.ID, started.ID, []byte("hello\n"), true))
	refused(t, b.SendInput(ctx, b.ID, started.ID, []byte("more"), false), "conflict")
	b.run("", "until [ -e /work/read ]; do sleep 0.01; done; sleep 0.2")
	refused(t, b.Signal(ctx, b.ID, started.ID, "NOPE"), "invalid_request")
	ok(t, b.Signal(ctx, b.ID, started.ID, "sigterm"))

	whole := fmt.Sprintf("%d\nhello\nterminated\n", started.PID)
	for _, offset := range []int{0, 3} {
		stream := must(b.Attach(ctx, b.ID, started.ID, int64(offset)))(t)
		output := ""
		event := must(stream.Next())(t)
		for ; event.Exit == nil; event = must(stream.Next())(t) {
			if event.Output != nil {
				output += string(event.Output.Data)
			}
		}
		stream.Close()
		equal(t, output, whole[offset:])
		equal(t, event.Exit.ExitCode, 3)
	}
	refused(t, b.Signal(ctx, b.ID, "cmdunknown", "TERM"), "not_found")
}

func TestAStepAroundABackgroundCommandClosesWithIt(t *testing.T) {
	b := defaultBox(t)
	request := client.ExecRequest{Argv: []string{"cat"}, Background: true, KeepStdin: true, Step: client.StepChoice{Request: &client.StepRequest{Step: "s"}}}
	started := must(b.Exec(ctx, b.ID, request))(t)
	equal(t, must(b.Step(ctx, started.Step))(t).State, "open")
	ok(t, b.SendInput(ctx, b.ID, started.ID, nil, true))
	eventually(t, "the step is closed", func() bool { return must(b.Step(ctx, started.Step))(t).State == "closed" })
}

func TestATerminal(t *testing.T) {
	b := newBox(t, anyFiles)
	request := shell(b.open(), `
		trap 'stty size' WINCH; trap 'echo interrupted' INT; stty -echo; tty; stty size
		until read -r line; do :; done; echo "[$line]"
		stty raw; echo raw; head -c1 | od -An -tx1`)
	request.Terminal = &client.Terminal{Rows: 24, Cols: 80}
	terminal := b.talkTo(request)
	equal(t, terminal.line(), "/dev/pts/0")
	equal(t, terminal.line(), "24 80")
	equal(t, b.run("", "ls /dev/pts"), "ptmx")
	ok(t, b.Resize(ctx, b.ID, terminal.ID, client.Terminal{Rows: 50, Cols: 132}))
	terminal.send("dropped\x03")
	terminal.send("typed\n")
	seen := []string{terminal.line(), terminal.line(), terminal.line()}
	slices.Sort(seen)
	equal(t, strings.Join(seen, ","), "50 132,[typed],interrupted")
	terminal.until("raw")
	equal(t, terminal.ask("\x03"), "03")
	equal(t, (<-terminal.exit).ExitCode, 0)
}
