package eval

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/client"
)

// createSandbox starts from a snapshot's files, or from the template if that is empty. It waits for a worker that has room.
func (t *trial) createSandbox(ctx context.Context, run, snapshot string, use time.Duration) (string, error) {
	request := client.SandboxRequest{Run: run, Snapshot: snapshot, FromFiles: snapshot != "", Limits: t.suite.Limits, LifetimeSeconds: int64((use + 3*patience).Seconds())}
	if snapshot == "" {
		request.Template = cmp.Or(t.task.Template, t.Template)
	}
	for began := time.Now(); ; {
		sandbox, err := t.Admin.CreateSandbox(ctx, request)
		if !lacksWorker(err) || time.Since(began) > time.Minute || !pause(ctx, 5*retryPause) {
			return sandbox.ID, err
		}
	}
}

// lacksWorker reports whether a call failed because its worker was full, gone or out of reach.
func lacksWorker(err error) bool {
	problem, ok := errors.AsType[*client.Error](err)
	return ok && problem.Code == "unavailable" && !strings.HasPrefix(problem.Detail, "the sandbox did not") && strings.Contains(problem.Detail, "worker")
}

// save ends a run's sandboxes, and returns a snapshot of one of them.
func (t *trial) save(ctx context.Context, run, sandbox string) (string, error) {
	snapshot, err := t.Admin.CreateSnapshot(ctx, sandbox)
	if err != nil {
		return "", err
	}
	return snapshot.ID, t.deleteSandboxes(ctx, run)
}

// deleteSandboxes includes those that an agent made, which would otherwise keep their workers from the check.
func (t *trial) deleteSandboxes(ctx context.Context, run string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return each(ctx, t.Admin.Sandboxes, run, func(sandbox client.Sandbox) error {
		if err := t.Admin.DeleteSandbox(ctx, sandbox.ID); client.ErrorCode(err) != "not_found" {
			return err
		}
		return nil
	})
}

// inStep calls use with a step that holds root and can write to some directories.
func (t *trial) inStep(ctx context.Context, sandbox, name string, dirs []string, use func(step string) error) error {
	request := client.StepRequest{Step: name, Capabilities: []client.Capability{client.Root()}, TTLSeconds: int(patience.Seconds())}
	for _, dir := range dirs {
		request.Capabilities = append(request.Capabilities, client.Write(dir))
	}
	step, err := t.Admin.OpenStep(ctx, sandbox, request)
	if err != nil {
		return err
	}
	if err = use(step.ID); err == nil {
		_, err = t.Admin.CloseStep(ctx, step.ID)
	}
	return err
}
