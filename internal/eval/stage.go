package eval

import (
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/cli/transfer"
	"github.com/writ-sandbox/writ/internal/eval/suite"
)

// setUp leaves a snapshot for the agent's sandbox to start from. Its processes do not outlive it.
func (t *trial) setUp(ctx context.Context) error {
	stage := t.task.Setup
	if stage == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, stage.Timeout+patience)
	defer cancel()
	run, err := t.startRun(ctx, t.Admin, t.stagePolicies[stage], "setup.jsonl")
	if err != nil {
		return err
	}
	sandbox, err := t.createSandbox(ctx, run.ID, "", stage.Timeout)
	if err != nil {
		return err
	}
	if err := t.place(ctx, sandbox, stage.Files, suite.WorkDir, false); err != nil {
		return err
	}
	if stage.Argv != nil {
		exit, output, err := t.runStage(ctx, sandbox, "setup", *stage, "")
		if t.SetupOutput = output; err != nil {
			return err
		} else if failure := failureOf("its command", exit, stage.Timeout); failure != "" {
			return errors.New(failure)
		}
	}
	t.start, err = t.save(ctx, run.ID, sandbox)
	return err
}

// place copies what a directory of this machine holds, unless its name is empty.
func (t *trial) place(ctx context.Context, sandbox, source, destination string, alone bool) error {
	if source == "" {
		return nil
	}
	return t.inStep(ctx, sandbox, "place files", []string{destination}, func(step string) error {
		files := t.Admin.Files(sandbox, step)
		for more := alone; more; {
			planted, err := files.As("root").List(ctx, destination)
			for i := 0; i < len(planted.Items) && err == nil; i++ {
				err = files.As("root").Remove(ctx, path.Join(destination, path.Base(planted.Items[i].Path)), true)
			}
			if more = planted.Truncated; err != nil {
				return err
			}
		}
		_, err := transfer.Upload(ctx, files.As("user"), source+"/.", destination)
		return err
	})
}

// runStage runs a stage's command in a step that holds the stage's capabilities, and returns the end of its output.
func (t *trial) runStage(ctx context.Context, sandbox, name string, stage suite.Stage, input string) (client.Exit, string, error) {
	capabilities, err := recast[[]client.Capability](stage.Capabilities)
	if err != nil {
		return client.Exit{}, "", err
	}
	step := client.StepRequest{Step: name, Capabilities: capabilities, TTLSeconds: min(int((stage.Timeout + patience).Seconds()), 24*60*60)}
	var output tail
	exit, _, err := t.execute(ctx, sandbox, client.ExecRequest{
		Argv: stage.Argv, Step: client.StepChoice{Request: &step}, Env: t.variables(), Cwd: startingPlace(capability.Authority{Allow: stage.Capabilities}),
		Stdin: input, TimeoutSeconds: stage.Timeout.Seconds(),
	}, &output, &output)
	for _, denial := range exit.Denials {
		_, _ = fmt.Fprintf(&output, "\nwrit: denied: %s", denial.Reason) // it writes to memory
	}
	return exit, output.last(shownBytes), err
}

// startingPlace is the work directory if a command can see it, and otherwise the default.
func startingPlace(held capability.Authority) string {
	if capability.AccessTo(held.Files(), suite.WorkDir) == capability.AccessNone {
		return ""
	}
	return suite.WorkDir
}
