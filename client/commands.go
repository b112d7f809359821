package client

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
)

// ExecRequest describes a command. No shell is involved unless Argv names one.
type ExecRequest struct {
	Argv           []string          `json:"argv"`
	Step           StepChoice        `json:"step,omitzero"`
	Env            map[string]string `json:"env,omitempty"`
	Cwd            string            `json:"cwd,omitempty"`
	User           string            `json:"user,omitempty" doc:"user, or root with the root capability"`
	Stdin          string            `json:"stdin,omitempty"`
	KeepStdin      bool              `json:"keep_stdin,omitempty" doc:"Leave standard input open for more"`
	TimeoutSeconds float64           `json:"timeout_seconds,omitempty"`
	Background     bool              `json:"background,omitempty"`
	Terminal       *Terminal         `json:"terminal,omitempty"`
}

// Terminal gives a command a pseudo-terminal.
type Terminal struct {
	Rows           uint16 `json:"rows"`
	Cols           uint16 `json:"cols"`
	SeparateStderr bool   `json:"separate_stderr,omitempty" doc:"Keep standard error off the terminal"`
}

// Command is a command that has started.
type Command struct {
	ID   string   `json:"id"`
	PID  int      `json:"pid" doc:"As the processes of its step, or of standing, see it"`
	Step string   `json:"step,omitempty"`
	Argv []string `json:"argv,omitempty"`
	// Exit is nil while it runs. Only listings set it.
	Exit *Exit `json:"exit,omitempty"`
}

// Exit is how a command ended.
type Exit struct {
	ExitCode  int      `json:"exit_code" doc:"128 plus the signal's number, if one ended it"`
	TimedOut  bool     `json:"timed_out,omitempty"`
	StepEnded bool     `json:"step_ended,omitempty" doc:"It was killed because its step ended"`
	Denials   []Denial `json:"denials"`
}

// Denial is something that a command tried, and was refused.
type Denial struct {
	Protocol string      `json:"protocol"`
	Method   string      `json:"method,omitempty"`
	Host     string      `json:"host,omitempty"`
	Port     int         `json:"port,omitempty"`
	Path     string      `json:"path,omitempty"`
	Tool     string      `json:"tool,omitempty" doc:"Of a call to an MCP server"`
	Code     string      `json:"code"`
	Reason   string      `json:"reason"`
	Needs    *Capability `json:"needs,omitempty" doc:"What would have allowed it"`
}

// ExecResult is a command's outcome. For a background command only ID, PID and Step are set.
type ExecResult struct {
	ID   string `json:"id"`
	PID  int    `json:"pid"`
	Step string `json:"step,omitempty"`
	Outcome
}

// Outcome is the end of a command with its output, in which bytes that are not UTF-8 are replaced.
type Outcome struct {
	Exit
	Stdout    string `json:"stdout"`
	Stderr    string `json:"stderr"`
	Truncated bool   `json:"truncated,omitempty" doc:"Output past the limit was dropped"`
}

// CommandEvent is one line of a command's stream. One field is set.
type CommandEvent struct {
	Started *Command `json:"started,omitempty"`
	Output  *Output  `json:"output,omitempty"`
	Exit    *Exit    `json:"exit,omitempty"`
}

// Output is a piece of a command's output.
type Output struct {
	Offset int64  `json:"offset" doc:"Counts both streams. It jumps if output was dropped while nobody was attached"`
	Stderr bool   `json:"stderr,omitempty"`
	Data   []byte `json:"data"`
}

// Signal is the body that signals a command.
type Signal struct {
	Signal string `json:"signal" doc:"Such as TERM. KILL ends the whole process tree; others go to the process group"`
}

// Exec runs a command to its end, or starts it in the background. If its step waits for approval, the error is a *PendingError.
func (c *Client) Exec(ctx context.Context, sandbox string, r ExecRequest) (ExecResult, error) {
	return call[ExecResult](ctx, c, execAt("/v1/sandboxes/%s/exec", sandbox, r))
}

// ExecStream runs a command. Its events are Started, any Output, and Exit. Closing the stream early kills the command.
func (c *Client) ExecStream(ctx context.Context, sandbox string, r ExecRequest) (*Stream[CommandEvent], error) {
	return openStream[CommandEvent](ctx, c, execAt("/v1/sandboxes/%s/exec/stream", sandbox, r))
}

// Attach follows a command from an offset of its output. Closing the stream leaves the command running.
func (c *Client) Attach(ctx context.Context, sandbox, command string, offset int64) (*Stream[CommandEvent], error) {
	return openStream[CommandEvent](ctx, c, commandAt(http.MethodGet, sandbox, command, "output").where(query("offset", fmt.Sprint(offset))))
}

// Commands lists a sandbox's running commands, and the latest that have ended.
func (c *Client) Commands(ctx context.Context, sandbox string) (List[Command], error) {
	return call[List[Command]](ctx, c, at(http.MethodGet, "/v1/sandboxes/%s/commands", sandbox))
}

// SendInput writes up to 1 MiB to a command's input, and then closes that if end is set.
func (c *Client) SendInput(ctx context.Context, sandbox, command string, data []byte, end bool) error {
	return c.do(ctx, commandAt(http.MethodPost, sandbox, command, "input").where(query("close", strconv.FormatBool(end))).with(bytes.NewReader(data)))
}

// InputPosition places input in what one writer, under any name of its choosing, has sent.
type InputPosition struct {
	Writer string
	Offset int64
}

// SendInputAt is SendInput for a call that may be repeated, through any replica: no byte is written twice.
func (c *Client) SendInputAt(ctx context.Context, sandbox, command string, from InputPosition, data []byte, end bool) error {
	parameters := query("close", strconv.FormatBool(end), "writer", from.Writer, "offset", fmt.Sprint(from.Offset))
	return c.do(ctx, commandAt(http.MethodPost, sandbox, command, "input").where(parameters).with(bytes.NewReader(data)))
}

// Signal sends a signal, named as in TERM.
func (c *Client) Signal(ctx context.Context, sandbox, command, signal string) error {
	return c.do(ctx, commandAt(http.MethodPost, sandbox, command, "signal").with(Signal{signal}))
}

// Resize sets the size of a command's terminal.
func (c *Client) Resize(ctx context.Context, sandbox, command string, size Terminal) error {
	return c.do(ctx, commandAt(http.MethodPost, sandbox, command, "resize").with(size))
}

func commandAt(method, sandbox, command, action string) request {
	return at(method, "/v1/sandboxes/%s/commands/%s/%s", sandbox, command, action)
}

func execAt(format, sandbox string, r ExecRequest) request {
	call := at(http.MethodPost, format, sandbox).with(r)
	call.runsCommand = true
	return call
}
