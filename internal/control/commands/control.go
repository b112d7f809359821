package commands

import (
	"cmp"
	"context"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// ask makes a call that is not a stream. Commands are found by their IDs, whichever step has them.
func ask[Request, Answer any](
	ctx context.Context, c Commands, caller access.Caller, sandbox string, replay router.Replay,
	procedure func(pb.CommandServiceClient, context.Context, Request) (Answer, error), request Request,
) (answer Answer, err error) {
	target, err := c.Broker.Enter(ctx, caller, sandbox, "")
	if err != nil {
		return answer, err
	}
	return router.Ask(ctx, target, replay, func(ctx context.Context, link router.Link) (Answer, error) {
		return procedure(link.Commands(), ctx, request)
	})
}

// List returns a sandbox's running commands, and the latest that have ended.
func (c Commands) List(ctx context.Context, caller access.Caller, sandbox string) ([]*pb.CommandInfo, error) {
	list, err := ask(ctx, c, caller, sandbox, router.Repeatable, pb.CommandServiceClient.ListCommands, &pb.ListCommandsRequest{})
	return list.GetCommands(), err
}

// Input waits until the command has taken the data, however long that is. A caller that names a writer may repeat the call.
func (c Commands) Input(ctx context.Context, caller access.Caller, sandbox string, input *pb.InputRequest) error {
	target, err := c.Broker.Enter(ctx, caller, sandbox, "")
	if err = cmp.Or(err, checkInput(input.GetData())); err != nil {
		return err
	}
	if input.GetWriter() == "" && input.GetOffset() > 0 {
		return fault.New(fault.Invalid, "offset needs a writer")
	}
	input.Command, input.Writer = router.Clip(input.GetCommand()), cmp.Or(input.GetWriter(), ids.New("wrt"))
	return target.Do(ctx, router.Deduplicated, func(ctx context.Context, link router.Link) error {
		_, err := link.Commands().Input(ctx, input)
		return err
	})
}

// Signal sends a signal by its name.
func (c Commands) Signal(ctx context.Context, caller access.Caller, sandbox, id, signal string) error {
	_, err := ask(ctx, c, caller, sandbox, router.Once, pb.CommandServiceClient.Signal, &pb.SignalRequest{Command: router.Clip(id), Signal: signal})
	return err
}

// Resize sets the size of a command's terminal.
func (c Commands) Resize(ctx context.Context, caller access.Caller, sandbox, id string, size *pb.Terminal) error {
	_, err := ask(ctx, c, caller, sandbox, router.Repeatable, pb.CommandServiceClient.Resize, &pb.ResizeRequest{Command: router.Clip(id), Terminal: size})
	return err
}

// Measure returns what a sandbox's guest says that it uses.
func (c Commands) Measure(ctx context.Context, caller access.Caller, sandbox string) (*pb.Usage, error) {
	return ask(ctx, c, caller, sandbox, router.Repeatable, pb.CommandServiceClient.Measure, &pb.MeasureRequest{})
}
