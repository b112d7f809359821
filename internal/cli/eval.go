package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/cli/relay"
	"github.com/writ-sandbox/writ/internal/eval"
	"github.com/writ-sandbox/writ/internal/eval/report"
	"github.com/writ-sandbox/writ/internal/eval/result"
	"github.com/writ-sandbox/writ/internal/eval/suite"
)

type evalFlags struct {
	out, policy, against, substrate string
	agents, tasks                   []string
	trials, parallel                int64
	onServer, fresh                 bool
}

func (a *app) evalCommand() *cobra.Command {
	var f evalFlags
	command := a.leaf("eval SUITE", "Score agents on a suite of tasks, under a policy", func(ctx context.Context, args []string) error {
		return a.evaluate(ctx, f, args[0])
	})
	command.Long = command.Short + `.

Each trial is a run under that policy, whose key the agent is given. Denials and escalations
are read from its ledger, and are part of the result. The same command again resumes: it runs
the trials that have no result, or had an infrastructure error.

It exits 0 if every trial was scored, however the agents did. writ eval compare can fail a CI job.`
	command.Example = `  writ eval suite.yaml --trials 10 --against invoices
  writ eval compare suite-results:old suite-results:new --max-drop 5`
	flags := command.Flags()
	flags.SortFlags = false
	flags.Var(flagValue(&f.out, "DIR", parseName), "out", "where results and reports go (default NAME-results)")
	flags.Var(flagValue(&f.trials, "N", parseCount), "trials", "how often each agent tries each task (default the suite's)")
	flags.Var(flagValue(&f.parallel, "N", parseCount), "parallel", "how many trials run at once (default one for each processor)")
	flags.StringSliceVar(&f.agents, "agent", nil, "only the agents with these `NAMES`")
	flags.StringSliceVar(&f.tasks, "task", nil, "only the tasks with these `NAMES`")
	flags.Var(flagValue(&f.policy, "FILE|NAME", parseName), "policy", "in place of the suite's policy")
	againstFlag(command, &f.against)
	flags.BoolVar(&f.onServer, "server", false, "run on the server of WRIT_URL, with an administrator's WRIT_KEY, instead of this machine")
	substrateFlag(flags, &f.substrate)
	flags.BoolVar(&f.fresh, "fresh", false, "discard the directory's earlier results")
	command.AddCommand(a.evalReportCommand(), a.evalCompareCommand())
	return command
}

func (a *app) evaluate(ctx context.Context, f evalFlags, file string) (err error) {
	s, err := f.loadSuite(file)
	if err != nil {
		return err
	}
	h := &eval.Harness{Parallel: cmp.Or(int(f.parallel), runtime.GOMAXPROCS(0))}
	if f.onServer {
		if h.Admin, err = connect(); err != nil {
			return err
		}
	}
	if h.Plan, err = eval.NewPlan(ctx, s, h.Admin, f.policy != ""); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	manifest := h.Manifest()
	if manifest.Parity, err = checkParity(ctx, manifest.Policy, f.against); err != nil {
		return err
	}
	if h.Store, err = result.Begin(f.out, manifest, f.fresh); errors.Is(err, result.ErrOtherEvaluation) {
		return withHint(err, "name another directory with --out, or discard them with --fresh")
	} else if err != nil {
		return err
	}
	defer h.Store.Close()
	before, err := auditedReport(h.Store)
	if err != nil {
		return err
	}
	ctx, signals := relay.CatchSignals(ctx)
	defer signals.Release()
	progress := a.newProgress(before)
	if h.Ended = progress.add; progress.left() > 0 {
		err = a.runHarness(ctx, h, s, f.substrate, progress)
	}
	if ctx.Err() != nil {
		a.notes.Linef("writ: interrupted; the same command resumes")
	} else if err != nil && progress.ended == 0 {
		return err
	}
	after, reportErr := report.Of(h.Store)
	if reportErr == nil {
		reportErr = a.showReport(after)
	}
	return cmp.Or(context.Cause(ctx), err, reportErr)
}

// loadSuite applies the flags to a suite, and settles where its results go.
func (f *evalFlags) loadSuite(file string) (suite.Suite, error) {
	s, err := suite.Load(file)
	if err != nil {
		return s, err
	}
	if f.policy != "" {
		if s.Policy, err = suite.LoadPolicy(".", f.policy); err != nil {
			return s, fmt.Errorf("--policy: %w", err)
		}
	}
	if s.Trials = cmp.Or(int(f.trials), s.Trials); s.Trials > suite.MaxTrials {
		return s, fmt.Errorf("--trials: the limit is %d", suite.MaxTrials)
	}
	if f.onServer && f.substrate != "" {
		return s, errors.New("--substrate is for this machine; on a server, the template and the workers decide")
	}
	f.out = cmp.Or(f.out, s.Name+"-results")
	out, err := filepath.Abs(f.out)
	if slices.ContainsFunc(s.Tasks, func(t suite.Task) bool { return t.Check.Holds(out) || t.Setup != nil && t.Setup.Holds(out) }) {
		return s, withHint(fmt.Errorf("%s would be among a task's files", f.out), "name another directory with --out")
	}
	var agentsErr, tasksErr error
	s.Agents, agentsErr = only("agent", s.Agents, f.agents, func(agent suite.Agent) string { return agent.Name })
	s.Tasks, tasksErr = only("task", s.Tasks, f.tasks, func(task suite.Task) string { return task.Name })
	return s, cmp.Or(err, agentsErr, tasksErr)
}

// only keeps all if no name is given.
func only[T any](kind string, all []T, names []string, nameOf func(T) string) ([]T, error) {
	for _, name := range names {
		if !slices.Contains(convertAll(all, nameOf), name) {
			return nil, fmt.Errorf("--%s: the suite has no %[1]s %q", kind, name)
		}
	}
	return slices.DeleteFunc(all, func(one T) bool { return len(names) > 0 && !slices.Contains(names, nameOf(one)) }), nil
}

func (a *app) runHarness(ctx context.Context, h *eval.Harness, s suite.Suite, substrate string, progress *evalProgress) (err error) {
	if h.Admin == nil {
		private, startErr := a.Machine.StartPrivate(ctx, PrivateOptions{
			PolicyDir: cmp.Or(s.Policy.Dir, s.Dir), LookupEnv: os.LookupEnv, Substrate: substrate, Image: s.Image, Unattended: true, Snapshots: true,
			Progress: func(format string, args ...any) { a.notes.Linef("writ: "+format, args...) },
		})
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, private.Close()) }()
		a.warnUnenforced(private.Unenforced, client.Limits{})
		if h.Admin = private.Client; s.Image != "" {
			h.Template = imageTemplate
		}
	}
	defer progress.show()()
	return h.Evaluate(ctx)
}
