package rest

import (
	"net/http"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/control/commands"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// OfCommand are the parameters that name a command.
type OfCommand struct {
	ID      string `path:"id"`
	Command string `path:"command"`
}

func (d door) commandRoutes() {
	const sandbox, command = "/v1/sandboxes/{id}", "/v1/sandboxes/{id}/commands/{command}"
	serveOrPend(d, operation{route: "POST " + sandbox + "/exec", id: "exec", summary: "Run a command", status: http.StatusOK, body: client.ExecRequest{}}, d.exec)
	d.documentPending(serveStream(d, operation{route: "POST " + sandbox + "/exec/stream", id: "exec-stream", summary: "Run a command, and stream its output", body: client.ExecRequest{}},
		client.CommandEvent{}, d.execStream))
	serve(d, operation{route: "GET " + sandbox + "/commands", id: "list-commands", summary: "List running and lately ended commands"},
		func(x exchange, in *byID) (client.List[client.Command], error) {
			found, err := d.Commands.List(x, x.caller, in.ID)
			return list(found, commandBody), err
		})
	type from struct {
		OfCommand
		Offset int64 `query:"offset" minimum:"0"`
	}
	serveStream(d, operation{route: "GET " + command + "/output", id: "attach", summary: "Follow a command's output"}, client.CommandEvent{},
		func(x exchange, in *from, out *stream) error {
			return streamed{out}.finish(d.Commands.Attach(x, x.caller, in.ID, in.Command, in.Offset, streamed{out}))
		})
	type input struct {
		OfCommand
		Close  bool   `query:"close" doc:"End the input after these bytes"`
		Writer string `query:"writer" maxLength:"64" doc:"Any name. Bytes that the command has had from this writer are passed over"`
		Offset int64  `query:"offset" minimum:"0" doc:"How much the writer has sent before these bytes"`
	}
	serveEmpty(d, operation{route: "POST " + command + "/input", id: "send-input", summary: "Write to a command's input", body: bytesBody{}},
		func(x exchange, in *input) error {
			data, err := x.body(commands.MaxInput)
			if err != nil {
				return err
			}
			return d.Commands.Input(x, x.caller, in.ID, &pb.InputRequest{Command: in.Command, Data: data, Close: in.Close, Writer: router.Clip(in.Writer), Offset: in.Offset})
		})
	serveEmpty(d, operation{route: "POST " + command + "/signal", id: "signal", summary: "Signal a command", body: client.Signal{}},
		func(x exchange, in *OfCommand) error {
			signal, err := decode(x, maxBody, onlyField("signal"))
			if err != nil {
				return err
			}
			return d.Commands.Signal(x, x.caller, in.ID, in.Command, signal)
		})
	serveEmpty(d, operation{route: "POST " + command + "/resize", id: "resize", summary: "Set the size of a command's terminal", body: client.Terminal{}},
		func(x exchange, in *OfCommand) error {
			size, err := decode(x, maxBody, decodeTerminal)
			if err != nil {
				return err
			}
			return d.Commands.Resize(x, x.caller, in.ID, in.Command, size)
		})
}

func commandBody(info *pb.CommandInfo) client.Command {
	body := client.Command{ID: info.GetCommand(), PID: int(info.GetPid()), Step: info.GetStep(), Argv: info.GetArgv()}
	if info.GetExit() != nil {
		body.Exit = new(exitBody(commands.Result{Exit: info.GetExit()}))
	}
	return body
}
