package e2b

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/control/commands"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	interpreterPort = 49999
	// interpreterTemplate is the default of the code interpreter's SDKs.
	interpreterTemplate = "code-interpreter-v1"
	// interpreterTag keeps the commands that carry these calls out of listings.
	interpreterTag = "\x1einterpreter"

	maxNotice    = 1 << 20
	maxComplaint = 2 << 10
)

// The interpreter keeps all of its state in the sandbox, so that it goes with a pause or a fork, and any replica can serve it.
//
//go:embed writ_interpreter/*.py
var interpreterFiles embed.FS

func interpreterSource(name string) string {
	source, _ := interpreterFiles.ReadFile("writ_interpreter/" + name) // it is embedded
	return string(source)
}

// question is the first line of a call to the interpreter.
type question struct {
	Call     string `json:"call"`
	Context  string `json:"context_id"`
	Language string `json:"language"`
	Cwd      string `json:"cwd"`
}

// notice is a line of the interpreter's for this door.
type notice struct {
	Kind, Message string
	Body          json.RawMessage
	PID           int32
	Adopted       bool
}

// orBase lets the SDKs' default template work until the tenant has built one of that name.
func (d *door) orBase(c call, template string) string {
	if template != interpreterTemplate {
		return template
	}
	if _, err := d.Templates.Find(c, c.caller, template); fault.Is(err, fault.NotFound) {
		return lifecycle.BaseTemplate
	}
	return template
}

func (d *door) interpreterRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /execute", d.execute)
	for pattern, name := range map[string]string{
		"GET /contexts": "list", "POST /contexts": "create", "DELETE /contexts/{id}": "remove", "POST /contexts/{id}/restart": "restart",
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			var x exchange
			asked, err := decode[question](call{request: r, response: w})
			if asked.Call, asked.Context = name, r.PathValue("id"); err == nil {
				err = d.converse(r.Context(), visitOf(r.Context()), asked, &x)
			}
			if err != nil {
				d.refuse(w, r, err)
				return
			}
			d.answer(w, reply{http.StatusOK, x.last.Body}, nil)
		})
	}
	return mux
}

// converse makes one call, through a command of standing's that relays it. It starts the interpreter if need be.
func (d *door) converse(ctx context.Context, v visit, asked question, x *exchange) error {
	const notStarted = 75
	line, err := json.Marshal(asked)
	if err != nil {
		return err
	}
	relay := commands.Request{Argv: []string{"python3", "-I", "-S", "-c", interpreterSource("relay.py")}, Stdin: append(line, '\n'), KeepStdin: true}
	code, err := d.runHelper(ctx, v, relay, x)
	if err == nil && code == notStarted {
		if code, err = d.runHelper(ctx, v, interpreterStart(), x); err == nil && code == 0 {
			code, err = d.runHelper(ctx, v, relay, x)
		}
	}
	const noProgram = 127
	switch message := x.last.Message[:min(len(x.last.Message), maxComplaint)]; {
	case err != nil, x.last.Kind == "answer":
		return err
	case x.last.Kind == "missing":
		return fault.New(fault.NotFound, "%s", message)
	case x.last.Kind == "refusal":
		return fault.New(fault.Invalid, "%s", message)
	case code == noProgram:
		return fault.New(fault.Invalid, "the code interpreter needs python3 on the sandbox's PATH, with ipykernel installed")
	}
	return fault.New(fault.Invalid, "the code interpreter is not running: %s", cmp.Or(strings.TrimSpace(string(x.complaint)), "it has ended"))
}

func interpreterStart() commands.Request {
	sources := map[string]string{}
	files, _ := interpreterFiles.ReadDir("writ_interpreter") // it is embedded
	for _, file := range files {
		sources[file.Name()] = interpreterSource(file.Name())
	}
	packed, _ := json.Marshal(sources) // they are texts
	return commands.Request{Argv: []string{"python3", "-c", sources["start.py"]}, Stdin: packed, Timeout: time.Minute}
}

func (d *door) runHelper(ctx context.Context, v visit, request commands.Request, x *exchange) (code int32, err error) {
	// In the home directory, a file of the user's could be imported in place of a module.
	request.Cwd, request.Tag = "/", interpreterTag
	request.Env = v.environment()
	result, err := d.Commands.Run(ctx, v.caller, v.sandbox.ID(), request, x)
	return result.Exit.GetCode(), cmp.Or(x.err, err)
}

// exchange is a commands.Watcher that takes the lines that start with ! as notices. It keeps none of the others.
type exchange struct {
	// Both are nil unless the call runs a cell.
	onNotice func(notice) error
	onOutput func([]byte) error

	command           string
	last              notice
	notice, complaint []byte
	midLine           bool
	err               error
}

func (x *exchange) Started(command *pb.CommandInfo) error {
	x.command = command.GetCommand()
	return nil
}

func (x *exchange) Output(piece *pb.Output) error {
	if piece.GetStderr() {
		x.complaint = append(x.complaint, piece.GetData()...)
		x.complaint = x.complaint[max(len(x.complaint)-maxComplaint, 0):]
		return nil
	}
	for part := range bytes.Lines(piece.GetData()) {
		if x.err = x.take(part); x.err != nil {
			// A fault would be taken for the sandbox's, and the relay left running with its kernel's turn.
			return context.Canceled
		}
	}
	return nil
}

// take is given at most one line, or a part of one.
func (x *exchange) take(part []byte) error {
	ends := part[len(part)-1] == '\n'
	if len(x.notice) == 0 && (x.midLine || part[0] != '!') {
		if x.midLine = !ends; x.onOutput == nil {
			return nil
		}
		return x.onOutput(part)
	}
	if x.notice = append(x.notice, part...); len(x.notice) <= maxNotice && !ends {
		return nil
	}
	text := x.notice[1:]
	if x.last, x.notice = (notice{}), nil; len(text) >= maxNotice || json.Unmarshal(text, &x.last) != nil {
		return fault.New(fault.Invalid, "the sandbox's code interpreter gave an answer that cannot be read")
	}
	if x.onNotice == nil {
		return nil
	}
	return x.onNotice(x.last)
}
