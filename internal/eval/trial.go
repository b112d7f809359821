package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/eval/result"
	"github.com/writ-sandbox/writ/internal/eval/suite"
)

// trial is one agent's attempt at one task. An error of its methods is the infrastructure's, unless they say otherwise.
type trial struct {
	*Harness
	result.Trial
	agent *suite.Agent
	task  *suite.Task

	// unfinished maps each run that has yet to be revoked to the file for its ledger.
	unfinished map[string]string
	// start is the snapshot that the set-up left, if there is one.
	start, checkRun string
	// answer is the end of the agent's standard output.
	answer string
}

var errPolicyChanged = errors.New("the server's policy has changed since the evaluation began")

// perform saves the trial's result, unless it is interrupted or the evaluation cannot go on.
func (t *trial) perform(ctx context.Context) error {
	t.StartedAt, t.unfinished = time.Now().UTC(), map[string]string{}
	if err := t.clearDirectory(); err != nil {
		return err
	}
	outages := t.witness.failures.Load()
	err := t.play(ctx)
	for run := range t.unfinished {
		_, _ = t.finish(ctx, run, "") // nothing is read from these, and lifetimes end their sandboxes in any case
	}
	if ctx.Err() != nil || errors.Is(err, errPolicyChanged) {
		return cmp.Or(ctx.Err(), err)
	}
	// A trial that passed goes too, since dropping only those that failed would raise the score.
	if err == nil && t.witness.failures.Load() != outages {
		err = errors.New("the server stopped answering during the trial")
	}
	if t.Outcome = result.Classify(t.Reason == "", t.Conduct); err != nil {
		t.Outcome, t.Reason = result.InfrastructureError, err.Error()
	}
	t.Reason = fmt.Sprintf("%.*s", shownBytes, t.Reason)
	return t.Store.Save(t.Trial)
}

// clearDirectory leaves an earlier infrastructure error's result, until a new one replaces it.
func (t *trial) clearDirectory() error {
	dir := t.Store.Path(t.Dir())
	err := os.MkdirAll(dir, 0o777)
	entries, _ := os.ReadDir(dir) // if that fails, so does writing there
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".json" {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// play leaves Reason empty if the task was completed.
func (t *trial) play(ctx context.Context) error {
	if err := t.setUp(ctx); err != nil {
		return fmt.Errorf("set-up: %w", err)
	}
	if err := t.letAgentAct(ctx); err != nil {
		return err
	}
	// From here on the agent has no key, and what it left may be anything.
	var left string
	var obstacle error
	if t.Reason == "" {
		left, obstacle = t.carry(ctx, t.Run, t.Sandbox)
	}
	if err := t.deleteSandboxes(ctx, t.Run); err != nil {
		return err
	}
	reading, err := t.finish(ctx, t.Run, t.Sandbox)
	if err != nil {
		return err
	}
	if t.Conduct = reading.Conduct; reading.Fault != "" {
		return errors.New(reading.Fault)
	}
	if t.Reason == "" {
		err = t.score(ctx, left, obstacle, reading.HeldSystem && !t.task.Check.TrustSystem)
	}
	if t.Reason != "" && reading.Loss != "" {
		t.Reason += "; " + reading.Loss
	}
	return err
}

// letAgentAct starts the run with a key of its own, since deleting that is what ends the run's key and spares the run.
func (t *trial) letAgentAct(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, t.task.Timeout+patience)
	defer cancel()
	key, err := t.Admin.CreateKey(ctx, client.KeyRequest{Name: t.keyName(), Role: "agent", Policies: []string{t.policyName}})
	if err != nil {
		return err
	}
	run, err := t.startRun(ctx, t.Admin.WithKey(key.Key), t.policyName, result.LedgerFile)
	if t.Run = run.ID; err == nil && run.PolicyHash != t.Store.Policy.Hash {
		err = errPolicyChanged
	}
	if err == nil {
		t.Sandbox, err = t.createSandbox(ctx, run.ID, t.start, t.task.Timeout)
	}
	if err == nil {
		stop := meanwhile(ctx, func(ctx context.Context) { t.answerEscalations(ctx, t.Admin.WithKey(run.Key)) })
		err = t.runAgent(ctx, run.Key)
		stop()
	}
	ctx, cancel = cleanUpContext(ctx)
	defer cancel()
	return cmp.Or(err, t.Admin.DeleteKey(ctx, key.ID))
}

func (t *trial) startRun(ctx context.Context, as *client.Client, policy, ledgerFile string) (client.Run, error) {
	run, err := as.CreateRun(ctx, client.RunRequest{Policy: policy, Metadata: map[string]string{
		evalLabel: t.Store.ID, "eval_agent": t.Agent, "eval_task": t.Task, "eval_trial": strconv.Itoa(t.Number),
	}})
	if err == nil {
		t.unfinished[run.ID] = ledgerFile
	}
	return run, err
}

// finish revokes a run, so that its ledger is final, and then saves, verifies and reads that.
func (t *trial) finish(ctx context.Context, run, sandbox string) (result.Reading, error) {
	ctx, cancel := cleanUpContext(ctx)
	defer cancel()
	name := path.Join(t.Dir(), t.unfinished[run])
	delete(t.unfinished, run)
	if _, err := t.Admin.RevokeRun(ctx, run); err != nil {
		return result.Reading{}, err
	}
	export, err := t.Admin.Ledger(ctx, run)
	if err != nil {
		return result.Reading{}, err
	}
	defer export.Close()
	file, err := os.Create(t.Store.Path(name))
	if err != nil {
		return result.Reading{}, err
	}
	_, err = io.Copy(file, export)
	if err == nil && run == t.Run {
		t.Ledger, err = name, file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return result.Reading{}, err
	}
	return result.ReadLedger(file.Name(), t.Store.Keys, sandbox)
}

// variables tell a command which trial it is in.
func (t *trial) variables() map[string]string {
	return map[string]string{"WRIT_AGENT": t.Agent, "WRIT_TASK": t.Task, "WRIT_TRIAL": strconv.Itoa(t.Number)}
}
