package eval

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/eval/suite"
)

// carry returns a sandbox of the check's run that has another sandbox's files, or "" if the check reads none.
func (t *trial) carry(ctx context.Context, run, sandbox string) (string, error) {
	if len(t.task.Check.Inputs()) == 0 {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	snapshot, err := t.save(ctx, run, sandbox)
	if err != nil {
		return "", err
	}
	return t.createForCheck(ctx, snapshot)
}

func (t *trial) createForCheck(ctx context.Context, snapshot string) (string, error) {
	if t.checkRun == "" {
		run, err := t.startRun(ctx, t.Admin, t.stagePolicies[&t.task.Check], "check.jsonl")
		if err != nil {
			return "", err
		}
		t.checkRun = run.ID
	}
	return t.createSandbox(ctx, t.checkRun, snapshot, t.task.Check.Timeout)
}

// score runs the check on what the agent left, unless an obstacle kept that from being carried over.
// An obstacle is the agent's failure if the same work succeeds without the agent, and nothing else points to the infrastructure.
func (t *trial) score(ctx context.Context, left string, obstacle error, distrust bool) error {
	stage := t.task.Check
	if obstacle == nil {
		var exit client.Exit
		if exit, t.CheckOutput, obstacle = t.check(ctx, left, stage, distrust); obstacle == nil {
			if stage.ErrorStatus != 0 && exit.ExitCode == stage.ErrorStatus && !exit.TimedOut {
				return fmt.Errorf("the check could not tell, and exited with status %d", exit.ExitCode)
			}
			t.Reason = failureOf("the check", exit, stage.Timeout)
			return nil
		}
	}
	if lacksWorker(obstacle) || t.rehearse(ctx, distrust) != nil {
		return fmt.Errorf("check: %w", obstacle)
	}
	// A sandbox that ends with its run would read as revoked by an operator.
	if err := t.deleteSandboxes(ctx, t.checkRun); err != nil {
		return err
	}
	reading, err := t.finish(ctx, t.checkRun, "")
	if err == nil && reading.Fault != "" {
		err = fmt.Errorf("check: %s", reading.Fault)
	}
	t.Reason = fmt.Sprintf("what the agent left could not be checked: %v", obstacle)
	return err
}

// rehearse takes a sandbox that no agent has touched through all that a check needs.
func (t *trial) rehearse(ctx context.Context, distrust bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if t.checkRun != "" {
		if err := t.deleteSandboxes(ctx, t.checkRun); err != nil {
			return err
		}
	}
	sandbox, err := t.createForCheck(ctx, t.start)
	if err == nil {
		sandbox, err = t.carry(ctx, t.checkRun, sandbox)
	}
	if err != nil {
		return err
	}
	stage := t.task.Check
	stage.Argv, t.answer = []string{"true"}, ""
	_, _, err = t.check(ctx, sandbox, stage, distrust)
	return err
}

// check uses the sandbox that has the agent's files, unless its programs cannot be trusted. Then only the inputs go on, to a new one.
func (t *trial) check(ctx context.Context, left string, stage suite.Stage, distrust bool) (_ client.Exit, output string, err error) {
	ctx, cancel := context.WithTimeout(ctx, stage.Timeout+patience)
	defer cancel()
	sandbox := left
	if left == "" || distrust {
		if sandbox, err = t.createForCheck(ctx, t.start); err == nil && left != "" {
			err = t.copyInputs(ctx, left, sandbox)
		}
	}
	if err == nil && left != "" && stage.Files != "" {
		err = t.dropLinks(ctx, sandbox)
	}
	if err == nil {
		err = t.place(ctx, sandbox, stage.Files, suite.CheckDir, true)
	}
	if err != nil {
		return client.Exit{}, "", err
	}
	return t.runStage(ctx, sandbox, "check", stage, t.answer)
}

const inputArchive = "/tmp/.writ-inputs.tar"

// copyInputs may run the agent's own tar, which can only say what the agent left. The step that unpacks can write nowhere else.
func (t *trial) copyInputs(ctx context.Context, from, to string) error {
	inputs := t.task.Check.Inputs()
	return t.inStep(ctx, from, "pack inputs", inputs, func(packing string) error {
		if err := t.runAsRoot(ctx, from, packing, slices.Concat([]string{"tar", "-cf", inputArchive}, inputs)...); err != nil {
			return err
		}
		archive, err := t.Admin.Files(from, packing).As("root").Read(ctx, inputArchive)
		if err != nil {
			return err
		}
		defer archive.Close()
		return t.inStep(ctx, to, "unpack inputs", inputs, func(unpacking string) error {
			err := t.runAsRoot(ctx, to, unpacking, slices.Concat([]string{"find"}, inputs, []string{"-mindepth", "1", "-delete"})...)
			if err == nil {
				_, err = t.Admin.Files(to, unpacking).As("root").Write(ctx, inputArchive, archive, 0o600)
			}
			if err != nil {
				return err
			}
			return t.runAsRoot(ctx, to, unpacking, "sh", "-c", `tar -xf "$0" && rm "$0"`, inputArchive)
		})
	})
}

// runAsRoot runs one of the harness's own commands, in a step from inStep.
func (t *trial) runAsRoot(ctx context.Context, sandbox, step string, argv ...string) error {
	var output tail
	exit, _, err := t.execute(ctx, sandbox, client.ExecRequest{Argv: argv, Step: client.StepChoice{ID: step}, Cwd: "/", User: "root"}, &output, &output)
	if failure := failureOf(argv[0], exit, patience); err == nil && failure != "" {
		err = errors.New(failure + ": " + strings.TrimSpace(output.last(shownBytes)))
	}
	return err
}
