package commands

import (
	"cmp"
	"context"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// List returns a sandbox's running commands, and the latest that have ended.
func (c Commands) List(ctx context.Context, caller access.Caller, sandbox string) ([]*pb.CommandInfo, error) {
	target, err := c.Broker.Enter(ctx, caller, sandbox, "")
	if err != nil {
		return nil, err
	}
	list, err := router.Call(ctx, target.Commands().ListCommands, &pb.ListCommandsRequest{})
	return list.GetCommands(), err
}

// Input waits until the command has taken the data, however long that is.
func (c Commands) Input(ctx context.Context, caller access.Caller, sandbox, id string, data []byte, end bool) error {
	target, err := c.Broker.Enter(ctx, caller, sandbox, "")
	if err = cmp.Or(err, checkInput(data)); err == nil {
		_, err = target.Commands().Input(ctx, &pb.InputRequest{Command: router.Clip(id), Data: data, Close: end})
	}
	return router.Explain(err)
}

// Signal sends a signal by its name.
func (c Commands) Signal(ctx context.Context, caller access.Caller, sandbox, id, signal string) error {
	target, err := c.Broker.Enter(ctx, caller, sandbox, "")
	if err == nil {
		_, err = router.Call(ctx, target.Commands().Signal, &pb.SignalRequest{Command: router.Clip(id), Signal: signal})
	}
	return err
}

// Resize sets the size of a command's terminal.
func (c Commands) Resize(ctx context.Context, caller access.Caller, sandbox, id string, size *pb.Terminal) error {
	target, err := c.Broker.Enter(ctx, caller, sandbox, "")
	if err == nil {
		_, err = router.Call(ctx, target.Commands().Resize, &pb.ResizeRequest{Command: router.Clip(id), Terminal: size})
	}
	return err
}
