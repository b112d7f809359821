package e2b

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/commands"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// StepVariable has a capability request or an open step's ID, in a command's environment.
const StepVariable = "WRIT_STEP"

type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args"`
	Envs map[string]string `json:"envs"`
	Cwd  string            `json:"cwd,omitempty"`
}

type terminal struct {
	Size struct{ Cols, Rows uint16 }
}

func (t *terminal) wire() *pb.Terminal {
	if t == nil {
		return nil
	}
	return &pb.Terminal{Cols: uint32(t.Size.Cols), Rows: uint32(t.Size.Rows)}
}

type startRequest struct {
	Process processConfig
	Pty     *terminal
	Tag     string
	Stdin   *bool
}

type selector struct {
	PID uint32
	Tag string
}

type input struct{ Stdin, Pty []byte }

// onProcess has the fields of every call on a running process.
type onProcess struct {
	Process selector
	Input   input
	Pty     *terminal
	Signal  any
}

type processInfo struct {
	Config processConfig `json:"config"`
	PID    uint32        `json:"pid"`
	Tag    string        `json:"tag,omitempty"`
}

type processEvent struct {
	Event map[string]any `json:"event"`
}

func event(kind string, body any) *processEvent { return &processEvent{map[string]any{kind: body}} }

// terminalMark begins the tag of a command that has a terminal.
const terminalMark = "\x1f"

func (d *door) processRoutes(mux *http.ServeMux) {
	const service = "/process.Process/"
	streaming(d, mux, service+"Start", *event("keepalive", empty{}), d.start)
	streaming(d, mux, service+"Connect", *event("keepalive", empty{}), d.attach)
	mux.Handle(service+"StreamInput", connect.NewClientStreamHandlerSimple(service+"StreamInput", d.streamInput, rpcOptions))
	unary(d, mux, service+"List", func(ctx context.Context, v visit, _ *empty) (map[string][]processInfo, error) {
		running, err := d.running(ctx, v)
		return map[string][]processInfo{"processes": convert(running, func(c *pb.CommandInfo) processInfo {
			argv := append(c.GetArgv(), "")[:max(len(c.GetArgv()), 1)]
			return processInfo{processConfig{argv[0], argv[1:], map[string]string{}, c.GetCwd()}, pidOf(c), strings.TrimPrefix(c.GetTag(), terminalMark)}
		})}, err
	})
	for name, act := range map[string]func(context.Context, visit, string, *onProcess) error{
		"SendInput": func(ctx context.Context, v visit, command string, r *onProcess) error {
			return d.write(ctx, v, command, r.Input)
		},
		"CloseStdin": func(ctx context.Context, v visit, command string, _ *onProcess) error {
			return d.Commands.Input(ctx, v.caller, v.sandbox.ID(), &pb.InputRequest{Command: command, Close: true})
		},
		"SendSignal": func(ctx context.Context, v visit, command string, r *onProcess) error {
			name := strings.TrimPrefix(fmt.Sprint(r.Signal), "SIGNAL_")
			return d.Commands.Signal(ctx, v.caller, v.sandbox.ID(), command, cmp.Or(map[string]string{"9": "KILL", "15": "TERM"}[name], name))
		},
		"Update": func(ctx context.Context, v visit, command string, r *onProcess) error {
			if r.Pty == nil {
				return nil
			}
			return d.Commands.Resize(ctx, v.caller, v.sandbox.ID(), command, r.Pty.wire())
		},
	} {
		unary(d, mux, service+name, func(ctx context.Context, v visit, r *onProcess) (empty, error) {
			command, err := d.selected(ctx, v, r.Process, false)
			if err != nil {
				return empty{}, err
			}
			return empty{}, act(ctx, v, command.GetCommand(), r)
		})
	}
}

// pidOf is a standing command's own. Each step numbers its processes from one, so its commands get numbers that no kernel gives.
func pidOf(command *pb.CommandInfo) uint32 {
	const beyondPIDs = 1 << 30
	if command.GetStep() == "" {
		return uint32(command.GetPid())
	}
	return beyondPIDs | crc32.ChecksumIEEE([]byte(command.GetCommand()))%beyondPIDs
}

func (d *door) running(ctx context.Context, v visit) ([]*pb.CommandInfo, error) {
	all, err := d.Commands.List(ctx, v.caller, v.sandbox.ID())
	return slices.DeleteFunc(all, func(c *pb.CommandInfo) bool { return c.GetExit() != nil || c.GetTag() == interpreterTag }), err
}

func (d *door) selected(ctx context.Context, v visit, by selector, evenEnded bool) (*pb.CommandInfo, error) {
	all, err := d.Commands.List(ctx, v.caller, v.sandbox.ID())
	for _, command := range slices.Backward(all) {
		named := (by.PID != 0 && by.PID == pidOf(command)) || (by.Tag != "" && by.Tag == strings.TrimPrefix(command.GetTag(), terminalMark))
		if named && (evenEnded || command.GetExit() == nil) {
			return command, nil
		}
	}
	return nil, cmp.Or[error](err, fault.Unknown("process"))
}

// takeStep removes StepVariable from an environment, and returns what it says.
func takeStep(env map[string]string) (id string, request *policy.Request, err error) {
	text, named := env[StepVariable]
	delete(env, StepVariable)
	if text = strings.TrimSpace(text); !named || (text != "" && !strings.ContainsAny(text, "{:")) {
		return text, nil, nil
	}
	parsed, err := policy.ParseRequest([]byte(text))
	if err != nil {
		return "", nil, fault.New(fault.Invalid, "%s: %v", StepVariable, err)
	}
	return "", &parsed, nil
}

func errPending(step store.Step) error {
	return fault.New(fault.EscalationRequired, "step %[1]s waits for approval, and nothing was run; once it is approved, run this again with %[2]s=%[1]s", step.ID, StepVariable)
}

func (d *door) start(ctx context.Context, v visit, r *startRequest, send func(*processEvent) error) (err error) {
	env := v.environment()
	maps.Copy(env, r.Process.Envs)
	request := commands.Request{
		Argv: append([]string{r.Process.Cmd}, r.Process.Args...), Env: env, User: v.user, Tag: r.Tag,
		KeepStdin: !isFalse(r.Stdin), Terminal: r.Pty.wire(), Detachable: true,
	}
	if request.StepID, request.StepRequest, err = takeStep(env); err != nil {
		return err
	}
	if r.Process.Cwd != "" {
		request.Cwd = fromHome(r.Process.Cwd)
	}
	if r.Pty != nil {
		request.Tag = terminalMark + r.Tag
	}
	if deadline, limited := ctx.Deadline(); limited {
		request.Timeout = time.Until(deadline)
	}
	out := relayed{send, r.Pty != nil, 0}
	return out.finish(d.Commands.Run(ctx, v.caller, v.sandbox.ID(), request, out))
}

func (d *door) attach(ctx context.Context, v visit, r *onProcess, send func(*processEvent) error) error {
	command, err := d.selected(ctx, v, r.Process, true)
	if err != nil {
		return err
	}
	out := relayed{send, strings.HasPrefix(command.GetTag(), terminalMark), pidOf(command)}
	return out.finish(d.Commands.Attach(ctx, v.caller, v.sandbox.ID(), command.GetCommand(), command.GetOffset(), out))
}

// relayed is a commands.Watcher that sends each event on.
type relayed struct {
	send     func(*processEvent) error
	terminal bool
	// pid is zero unless it is known before the start.
	pid uint32
}

func (r relayed) Started(command *pb.CommandInfo) error {
	return r.send(event("start", map[string]uint32{"pid": cmp.Or(r.pid, pidOf(command))}))
}

func (r relayed) Output(piece *pb.Output) error {
	stream := "stdout"
	if r.terminal {
		stream = "pty"
	} else if piece.GetStderr() {
		stream = "stderr"
	}
	return r.send(event("data", map[string][]byte{stream: piece.GetData()}))
}

func (r relayed) finish(result commands.Result, err error) error {
	exit := result.Exit
	switch {
	case result.Pending != nil:
		return errPending(*result.Pending)
	case err != nil:
		return err
	case exit.GetTimedOut():
		return context.DeadlineExceeded
	}
	code, status := exit.GetCode(), fmt.Sprint("exit status ", exit.GetCode())
	if exit.GetSignalled() {
		code, status = -1, fmt.Sprint("signal: ", syscall.Signal(exit.GetCode()-128))
	}
	end := map[string]any{"exitCode": code, "exited": !exit.GetSignalled(), "status": status}
	if exit.GetStepEnded() {
		status += ", because its step ended"
	}
	for _, denial := range result.Denials[:min(len(result.Denials), 3)] {
		status += "; Writ denied: " + denial.Reason
	}
	if code != 0 {
		end["error"] = status
	}
	return r.send(event("end", end))
}

func (d *door) write(ctx context.Context, v visit, command string, in input) error {
	for piece := range slices.Chunk(append(in.Stdin, in.Pty...), commands.MaxInput) {
		if err := d.Commands.Input(ctx, v.caller, v.sandbox.ID(), &pb.InputRequest{Command: command, Data: piece}); err != nil {
			return err
		}
	}
	return nil
}

func (d *door) streamInput(ctx context.Context, stream *connect.ClientStream[struct{ Start, Data *onProcess }]) (*empty, error) {
	var (
		command *pb.CommandInfo
		err     error
	)
	for v := visitOf(ctx); err == nil && stream.Receive(); {
		if message := stream.Msg(); message.Start != nil {
			command, err = d.selected(ctx, v, message.Start.Process, false)
		} else if message.Data != nil {
			err = d.write(ctx, v, command.GetCommand(), message.Data.Input)
		}
	}
	return &empty{}, cmp.Or(d.coded(err), stream.Err())
}
