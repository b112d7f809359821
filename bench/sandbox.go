//go:build linux

package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/writ-sandbox/writ/client"
)

func (b *bench) create(policy string) (string, error) {
	sandbox, err := b.server.Admin.CreateSandbox(b.ctx, client.SandboxRequest{Policy: policy})
	return sandbox.ID, err
}

func (b *bench) runTrue(sandbox, step string) error {
	result, err := b.server.Admin.Exec(b.ctx, sandbox, client.ExecRequest{Argv: []string{"true"}, Step: client.StepChoice{ID: step}})
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("true exited with %d: %s", result.ExitCode, result.Stderr)
	}
	return err
}

func (b *bench) coldStart(runsc, runc peer) error {
	ours := func() (time.Duration, error) {
		start := time.Now()
		sandbox, err := b.create("default")
		if err != nil {
			return 0, err
		}
		err = b.runTrue(sandbox, "")
		return time.Since(start), errors.Join(err, b.server.Admin.DeleteSandbox(b.ctx, sandbox))
	}
	runscRun, runscErr := runsc.runTrue()
	runcRun, runcErr := runc.runTrue()
	if err := errors.Join(runscErr, runcErr); err != nil {
		return err
	}
	times, err := takeTurns(b.rounds, ours, runscRun, runcRun)
	if err == nil {
		b.table.compare("Create to first result, cold", times[0], "`runsc run`", times[1], 2)
		b.table.compare("The same", times[0], "`runc run`", times[2], 0)
	}
	return err
}

func (b *bench) step(runsc peer) (err error) {
	const container = "writ-bench-exec"
	sandbox, createErr := b.create("default")
	bundle, bundleErr := runsc.bundle("sleep", "3600")
	if err := errors.Join(createErr, bundleErr); err != nil {
		return err
	}
	if err := runsc.command("run", "--detach", "--bundle", bundle, container).Run(); err != nil {
		return fmt.Errorf("start runsc: %w", err)
	}
	defer func() {
		err = errors.Join(err, runsc.call("delete", "--force", container), b.server.Admin.DeleteSandbox(b.ctx, sandbox))
	}()
	request := client.StepRequest{Step: "bench", Capabilities: []client.Capability{client.Write("/work/out")}}
	times, err := takeTurns(10*b.rounds, timed(func() error {
		step, err := b.server.Admin.OpenStep(b.ctx, sandbox, request)
		if err == nil {
			err = b.runTrue(sandbox, step.ID)
		}
		if err == nil {
			_, err = b.server.Admin.CloseStep(b.ctx, step.ID)
		}
		return err
	}), timed(func() error { return runsc.call("exec", container, "true") }))
	if err == nil {
		b.table.compare("Open a step, run `true`, close it", times[0], "`runsc exec`", times[1], 1)
	}
	return err
}
