package eval

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// runAgent sets Reason if the agent crashes or hangs. It returns an error only if the agent could not be started.
func (t *trial) runAgent(ctx context.Context, runKey string) (err error) {
	env := t.variables()
	maps.Copy(env, t.environments[t.Agent])
	env["WRIT_PROMPT"] = t.task.Prompt
	var stdout, stderr tail
	began := time.Now()
	if t.agent.Inside {
		t.Reason, err = t.runInside(ctx, env, &stdout, &stderr)
	} else {
		maps.Copy(env, map[string]string{"WRIT_URL": t.Admin.URL(), "WRIT_KEY": runKey, "WRIT_RUN": t.Run, "WRIT_SANDBOX": t.Sandbox})
		t.Reason, err = t.runOutside(ctx, env, &stdout, &stderr)
	}
	if err != nil {
		return fmt.Errorf("the agent could not be started: %w", err)
	}
	t.Seconds, t.answer = time.Since(began).Round(time.Millisecond).Seconds(), stdout.last(answerBytes)
	t.Stdout, t.Stderr = stdout.last(shownBytes), stderr.last(shownBytes)
	for name, output := range map[string]tail{"stdout.txt": stdout, "stderr.txt": stderr} {
		if len(output.data) > 0 {
			err = errors.Join(err, os.WriteFile(t.Store.Path(t.Dir(), name), output.lastBytes(savedBytes), 0o666))
		}
	}
	return err
}

func (t *trial) runInside(ctx context.Context, env map[string]string, stdout, stderr io.Writer) (failure string, _ error) {
	standing := capability.Authority{Forbid: t.policy.Forbid}
	for _, entry := range t.policy.Standing {
		standing.Allow = append(standing.Allow, entry.Capability)
	}
	exit, started, err := t.execute(ctx, t.Sandbox, client.ExecRequest{
		Argv: t.agent.Argv, Env: env, Cwd: startingPlace(standing), Stdin: t.task.Prompt, TimeoutSeconds: t.task.Timeout.Seconds(),
	}, stdout, stderr)
	// The ledger and the witness say whether that was the agent's doing.
	if err != nil && started && !lacksWorker(err) {
		return fmt.Sprintf("the agent was cut off: %v", err), nil
	}
	return failureOf("the agent", exit, t.task.Timeout), err
}

// runOutside runs the agent in a process group, whose leader kills it when this process ends, however that happens.
func (t *trial) runOutside(ctx context.Context, env map[string]string, stdout, stderr io.Writer) (failure string, _ error) {
	leader := exec.Command("sh", "-c", "trap '' HUP INT TERM; read _; kill -KILL 0")
	leader.Env, leader.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	if _, err := leader.StdinPipe(); err != nil {
		return "", err
	}
	if err := leader.Start(); err != nil {
		return "", err
	}
	defer func() {
		// The group's ID is not used again until its leader has been waited for.
		_ = syscall.Kill(-leader.Process.Pid, syscall.SIGKILL)
		_ = leader.Wait()
	}()
	ctx, cancel := context.WithTimeout(ctx, t.task.Timeout)
	defer cancel()
	agent := exec.CommandContext(ctx, t.agent.Argv[0], t.agent.Argv[1:]...)
	agent.Dir, agent.Stdin, agent.Stdout, agent.Stderr = t.suite.Dir, strings.NewReader(t.task.Prompt), stdout, stderr
	agent.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: leader.Process.Pid}
	agent.WaitDelay = time.Second // for what it has left holding its streams
	for name, value := range env {
		agent.Env = append(agent.Env, name+"="+value)
	}
	if err := agent.Start(); err != nil {
		return "", err
	}
	if err := agent.Wait(); agent.ProcessState == nil {
		return "", err
	}
	status, _ := agent.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() && ctx.Err() == nil {
		return fmt.Sprintf("the agent was ended by a signal: %s", status.Signal()), nil
	}
	return failureOf("the agent", client.Exit{ExitCode: status.ExitStatus(), TimedOut: status.Signaled()}, t.task.Timeout), nil
}
