//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/writ-sandbox/writ/client"
)

const (
	evalPolicy = "{scope: [{type: fs, mount: /work, mode: write}], standing: [{type: fs, mount: /work, mode: write}]}"
	evalAgent  = "writ exec $WRIT_SANDBOX -- touch /work/done"
	evalCheck  = "test -e /work/done"
	// evalBatch is how many trials share one start of the harness, and one set of reports.
	evalBatch = 8
)

// evalCommand runs a program as one who has Writ's programs and the server's key.
func (b *bench) evalCommand(script string, env ...string) *exec.Cmd {
	bin, _ := filepath.Abs(b.server.Bin) // without it, the command fails
	command := exec.Command("sh", "-c", script)
	command.Dir = b.dir
	command.Env = append(env, "PATH="+bin+":"+os.Getenv("PATH"), "WRIT_URL="+b.server.URL, "WRIT_KEY="+b.server.AdminKey)
	return command
}

// runHarness fails unless the first trial was completed, and all were scored.
func (b *bench) runHarness(check string, trials, parallel int, watch func(pid int, wait func() error) error) error {
	suite := fmt.Sprintf("{policy: bench-eval, agents: {agent: %q}, tasks: [{name: task, check: %s}]}", evalAgent, check)
	_, err := b.server.Admin.PutPolicy(b.ctx, "bench-eval", []byte(evalPolicy))
	harness := b.evalCommand(fmt.Sprintf("exec writ eval suite.yaml --server --fresh --trials %d --parallel %d", trials, parallel))
	if err = errors.Join(err, os.WriteFile(filepath.Join(b.dir, "suite.yaml"), []byte(suite), 0o600), harness.Start()); err == nil {
		err = watch(harness.Process.Pid, harness.Wait)
	}
	if err == nil {
		err = b.evalCommand("grep -q completed_within_budget suite-results/trials/agent/task/1/result.json").Run()
	}
	if err != nil {
		return fmt.Errorf("writ eval: %w", err)
	}
	return nil
}

// trialByHand has the check in a sandbox of its own, as the harness does, or else in the agent's.
func (b *bench) trialByHand(apart bool) error {
	admin := b.server.Admin
	id, err := b.create("bench-eval")
	if err == nil {
		err = b.evalCommand(evalAgent, "WRIT_SANDBOX="+id).Run()
	}
	if err != nil {
		return err
	}
	var snapshot client.Snapshot
	if apart {
		snapshot, err = admin.CreateSnapshot(b.ctx, id)
		deleteErr := admin.DeleteSandbox(b.ctx, id)
		sandbox, createErr := admin.CreateSandbox(b.ctx, client.SandboxRequest{Policy: "bench-eval", Snapshot: snapshot.ID, FromFiles: true})
		id, err = sandbox.ID, errors.Join(err, deleteErr, createErr, admin.DeleteSnapshot(b.ctx, snapshot.ID))
	}
	step := client.StepRequest{Step: "check", Capabilities: []client.Capability{client.Write("/work")}}
	checked, execErr := admin.Exec(b.ctx, id, client.ExecRequest{Argv: []string{"sh", "-c", evalCheck}, Step: client.StepChoice{Request: &step}})
	if execErr == nil && checked.ExitCode != 0 {
		execErr = errors.New("the check failed")
	}
	return errors.Join(err, execErr, admin.DeleteSandbox(b.ctx, id))
}

func (b *bench) eval() error {
	perTrial := func(batch func() error) operation {
		return func() (time.Duration, error) {
			took, err := timed(batch)()
			return took / evalBatch, err
		}
	}
	byHand := func(apart bool) operation {
		return perTrial(func() (err error) {
			for i := 0; i < evalBatch && err == nil; i++ {
				err = b.trialByHand(apart)
			}
			return err
		})
	}
	times, err := takeTurns(max(b.rounds/4, 1), perTrial(func() error {
		return b.runHarness(strconv.Quote(evalCheck), evalBatch, 1, func(_ int, wait func() error) error { return wait() })
	}), byHand(true), byHand(false))
	if err == nil {
		b.table.compare("A trial of `writ eval`", times[0], "the same sandboxes and commands, directly", times[1], 1.1)
		b.table.compare("The same", times[0], "with the check in the agent's own sandbox", times[2], 0)
	}
	return err
}

// evalMemory takes 100 and 1,000 trials at the default number of rounds.
func (b *bench) evalMemory() error {
	few := max(b.rounds*100/24, 1)
	var peaks [2]float64
	for i, trials := range []int{few, 10 * few} {
		err := b.runHarness(`{run: "true", capabilities: []}`, trials, 4, func(pid int, wait func() error) (err error) {
			peaks[i], err = peakMemory(pid, wait)
			return err
		})
		if err != nil {
			return err
		}
	}
	megabytes := func(bytes float64) string { return fmt.Sprintf("%.1f MB", bytes/1e6) }
	b.table.ratio(fmt.Sprintf("The peak memory of `writ eval`, %d trials", 10*few), megabytes(peaks[1]), fmt.Sprint(few, " trials"), megabytes(peaks[0]), peaks[1]/peaks[0], 1.2)
	return nil
}
