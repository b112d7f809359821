package rest

import (
	"math"
	"net/http"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/commands"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	maxExecBody = 4 << 20
	// maxBufferedOutput is for each of stdout and stderr.
	maxBufferedOutput = 8 << 20
	maxArgv           = 16384
)

// execAnswer is a client.ExecResult that leaves out what a background command does not have yet.
type execAnswer struct {
	ID   string `json:"id"`
	PID  int    `json:"pid"`
	Step string `json:"step,omitempty"`
	*client.Outcome
}

func (d door) exec(x exchange, in *byID) (execAnswer, *store.Step, error) {
	request, err := decode(x, maxExecBody, decodeExecRequest)
	if err != nil {
		return execAnswer{}, nil, err
	}
	var collected buffered
	result, err := d.Commands.Run(x, x.caller, in.ID, request, &collected)
	if result.Exit != nil {
		collected.answer.Outcome = &client.Outcome{
			Exit: exitBody(result), Stdout: string(collected.stdout), Stderr: string(collected.stderr), Truncated: collected.truncated,
		}
	}
	return collected.answer, result.Pending, err
}

func (d door) execStream(x exchange, in *byID, out *stream) error {
	request, err := decode(x, maxExecBody, decodeExecRequest)
	if err != nil {
		return err
	}
	return streamed{out}.finish(d.Commands.Run(x, x.caller, in.ID, request, streamed{out}))
}

func decodeExecRequest(n *document.Node) commands.Request {
	n.Required().OnlyFields([]string{"argv", "step", "env", "cwd", "user", "stdin", "keep_stdin", "timeout_seconds", "background", "terminal"})
	request := commands.Request{
		Argv: texts(n.Get("argv").Required(), maxArgv), Env: map[string]string{}, Cwd: n.Get("cwd").Text(), User: n.Get("user").Text(),
		Stdin: []byte(n.Get("stdin").Text()), KeepStdin: n.Get("keep_stdin").Bool(), Background: n.Get("background").Bool(),
		Timeout: time.Duration(n.Get("timeout_seconds").Number(lifecycle.MaxLifetime.Seconds()) * float64(time.Second)),
	}
	for _, variable := range n.Get("env").Entries(document.MaxKeys) {
		request.Env[variable.Key()] = variable.Required().Text()
	}
	if step := n.Get("step"); step.IsMapping() {
		request.StepRequest = new(policy.DecodeRequest(step))
	} else {
		// An empty ID is a caller's mistake, and must not mean standing.
		request.StepID = step.Name()
	}
	if terminal := n.Get("terminal"); terminal.Given() {
		request.Terminal = decodeTerminal(terminal)
	}
	return request
}

func decodeTerminal(n *document.Node) *pb.Terminal {
	n.Required().OnlyFields([]string{"rows", "cols", "separate_stderr"})
	return &pb.Terminal{
		Rows: uint32(n.Get("rows").Number(math.MaxUint16)), Cols: uint32(n.Get("cols").Number(math.MaxUint16)),
		SeparateStderr: n.Get("separate_stderr").Bool(),
	}
}

// buffered is a commands.Watcher that keeps the first part of the output.
type buffered struct {
	answer         execAnswer
	stdout, stderr []byte
	truncated      bool
}

func (b *buffered) Started(command *pb.CommandInfo) error {
	b.answer = execAnswer{ID: command.GetCommand(), PID: int(command.GetPid()), Step: command.GetStep()}
	return nil
}

func (b *buffered) Output(piece *pb.Output) error {
	kept := &b.stdout
	if piece.GetStderr() {
		kept = &b.stderr
	}
	fits := min(len(piece.GetData()), maxBufferedOutput-len(*kept))
	*kept = append(*kept, piece.GetData()[:fits]...)
	b.truncated = b.truncated || fits < len(piece.GetData())
	return nil
}

// streamed is a commands.Watcher that sends each event on.
type streamed struct{ *stream }

func (s streamed) Started(command *pb.CommandInfo) error {
	return s.send(client.CommandEvent{Started: new(commandBody(command))})
}

func (s streamed) Output(piece *pb.Output) error {
	return s.send(client.CommandEvent{Output: &client.Output{Offset: piece.GetOffset(), Stderr: piece.GetStderr(), Data: piece.GetData()}})
}

func (s streamed) finish(result commands.Result, err error) error {
	if result.Pending != nil {
		s.mediaType, s.status = "application/json", http.StatusAccepted
		return s.send(stepBody(*result.Pending))
	}
	if err != nil || result.Exit == nil {
		return err
	}
	return s.send(client.CommandEvent{Exit: new(exitBody(result))})
}

func exitBody(result commands.Result) client.Exit {
	return client.Exit{
		ExitCode: int(result.Exit.GetCode()), TimedOut: result.Exit.GetTimedOut(), StepEnded: result.Exit.GetStepEnded(),
		Denials: list(result.Denials, denialBody).Items,
	}
}

func denialBody(a ledger.Action) client.Denial {
	body := client.Denial{Protocol: a.Protocol, Method: a.Method, Host: a.Host, Port: a.Port, Path: a.Path, Tool: a.Tool, Code: a.Code, Reason: a.Reason}
	if a.Needs != nil {
		body.Needs = new(capabilityBody(*a.Needs))
	}
	return body
}
