//go:build linux

package main

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/writ-sandbox/writ/client"
)

func (b *bench) create(policy string) (string, error) {
	sandbox, err := b.server.Admin.CreateSandbox(b.ctx, client.SandboxRequest{Policy: policy})
	return sandbox.ID, err
}

func (b *bench) deleteAll(sandboxes []string) error {
	var deleting errgroup.Group
	deleting.SetLimit(8)
	for _, sandbox := range sandboxes {
		deleting.Go(func() error { return b.server.Admin.DeleteSandbox(b.ctx, sandbox) })
	}
	return deleting.Wait()
}

// exec returns the output of a command that must succeed.
func (b *bench) exec(sandbox string, request client.ExecRequest) (string, error) {
	result, err := b.server.Admin.Exec(b.ctx, sandbox, request)
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("%v exited with %d: %s", request.Argv, result.ExitCode, result.Stderr)
	}
	return result.Stdout, err
}

func (b *bench) runTrue(sandbox, step string) error {
	_, err := b.exec(sandbox, client.ExecRequest{Argv: []string{"true"}, Step: client.StepChoice{ID: step}})
	return err
}

// settled lets an operation's aftermath pass, so that the other side is not timed beside it.
func settled(operate operation) operation {
	return func() (time.Duration, error) {
		defer time.Sleep(20 * time.Millisecond)
		return operate()
	}
}

func (b *bench) wholeStep(sandbox string) operation {
	request := client.StepRequest{Step: "bench", Capabilities: []client.Capability{client.Write("/work/out")}}
	return timed(func() error {
		step, err := b.server.Admin.OpenStep(b.ctx, sandbox, request)
		if err == nil {
			err = b.runTrue(sandbox, step.ID)
		}
		if err == nil {
			_, err = b.server.Admin.CloseStep(b.ctx, step.ID)
		}
		return err
	})
}

func (b *bench) step(runsc peer) (err error) {
	const container = "writ-bench-exec"
	sandbox, createErr := b.create("default")
	bundle, bundleErr := runsc.bundle("sleep", "3600")
	if err := errors.Join(createErr, bundleErr, b.awaitPool()); err != nil {
		return err
	}
	if err := runsc.command("run", "--detach", "--bundle", bundle, container).Run(); err != nil {
		return fmt.Errorf("start runsc: %w", err)
	}
	defer func() {
		err = errors.Join(err, runsc.call("delete", "--force", container), b.server.Admin.DeleteSandbox(b.ctx, sandbox))
	}()
	step := b.wholeStep(sandbox)
	times, err := takeTurns(10*b.rounds, settled(step), settled(timed(func() error { return runsc.call("exec", container, "true") })))
	if err != nil {
		return err
	}
	b.table.compare("Open a step, run `true`, close it", times[0], "`runsc exec`", times[1], 0.75)
	if times, err = takeTurns(b.rounds, settled(step), b.sandboxRuntime()); err != nil {
		return err
	}
	b.table.compare("The same", times[0], "`true` under sandbox-runtime", times[1], 0.1)
	if times, err = takeTurns(10*b.rounds, step); err == nil {
		b.table = append(b.table, [6]string{"The same, with no pause between steps", times[0].String()})
	}
	return err
}

func (b *bench) wholeRun() error {
	times, err := takeTurns(b.rounds, timed(func() error {
		command := exec.Command(filepath.Join(b.server.Bin, "writ"), "run", "--", "true")
		command.Env = []string{"XDG_STATE_HOME=" + filepath.Join(b.dir, "state")}
		_, err := output(command)
		return err
	}), b.sandboxRuntime())
	if err == nil {
		b.table.compare("`writ run -- true`, the whole process", times[0], "`true` under sandbox-runtime", times[1], 0.75)
	}
	return err
}
