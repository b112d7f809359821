package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/internal/eval"
	"github.com/writ-sandbox/writ/internal/eval/report"
	"github.com/writ-sandbox/writ/internal/eval/result"
)

func againstFlag(command *cobra.Command, name *string) {
	command.Flags().Var(flagValue(name, "NAME", parseName), "against", "fail unless the policy is the same as this one on the server of WRIT_URL")
}

// checkParity returns nil if no policy is named.
func checkParity(ctx context.Context, evaluated result.Part, name string) (*result.Parity, error) {
	if name == "" {
		return nil, nil //nolint:nilnil // nothing was compared
	}
	server, err := connect()
	if err != nil {
		return nil, err
	}
	parity, err := eval.CheckParity(ctx, evaluated, server, name)
	if errors.Is(err, eval.ErrNoParity) {
		err = withHint(err, "writ policy get %s prints the server's", name)
	}
	return parity, err
}

func auditedReport(store *result.Store) (report.Report, error) {
	if err := store.Audit(); err != nil {
		return report.Report{}, err
	}
	return report.Of(store)
}

// showReport saves and prints it, and fails if a trial has no score.
func (a *app) showReport(r report.Report) error {
	err := r.Save()
	if err == nil && a.asJSON {
		err = r.JSON(a.Stdout)
	} else if err == nil {
		r.Print(a.out)
	}
	unscored := 0
	for _, score := range r.Scores {
		unscored += score.Unscored()
	}
	if err == nil && unscored > 0 {
		return withHint(fmt.Errorf("there is no score for %s", result.Plural(unscored, "trial")), "writ eval, with the same suite and flags, runs just those")
	}
	return err
}

func (a *app) evalReportCommand() *cobra.Command {
	var against string
	command := a.leaf("report DIR", "Verify the ledgers of an evaluation, and write its reports again", func(ctx context.Context, args []string) error {
		store, err := result.Open(args[0])
		if err != nil {
			return err
		}
		parity, parityErr := checkParity(ctx, store.Policy, against)
		if parityErr != nil && !errors.Is(parityErr, eval.ErrNoParity) {
			return parityErr
		}
		r, err := auditedReport(store)
		if err == nil && against != "" {
			store.Parity = parity
			err = store.SaveManifest()
		}
		if err != nil {
			return err
		}
		return errors.Join(a.showReport(r), parityErr)
	})
	againstFlag(command, &against)
	return command
}

func (a *app) evalCompareCommand() *cobra.Command {
	var (
		gate    result.Gate
		measure string
	)
	command := a.leaf("compare BASELINE CANDIDATE", "Set two agents or two policies side by side", func(_ context.Context, args []string) error {
		var known bool
		if gate.Measure, known = map[string]result.Measure{result.Completion.Name: result.Completion, result.Clean.Name: result.Clean}[measure]; !known {
			return fmt.Errorf("--measure is %s or %s", result.Completion.Name, result.Clean.Name)
		}
		baseline, baselineErr := openSide(args[0])
		candidate, candidateErr := openSide(args[1])
		if err := cmp.Or(baselineErr, candidateErr); err != nil {
			return err
		}
		comparison, err := result.Compare(baseline, candidate)
		if err != nil {
			return err
		}
		if a.asJSON {
			a.out.JSON(comparison)
		} else {
			report.PrintComparison(a.out, comparison)
		}
		return gate.Check(comparison)
	})
	command.Long = command.Short + `.

Each side is a directory of results, or DIR:AGENT where that has several agents. Both must have the same tasks.
With --max-drop or --fail-if-worse it exits 1 if the candidate fails that test, or if a trial has no score.`
	flags := command.Flags()
	flags.Var(flagValue(&gate.MaxDrop, "POINTS", parsePoints), "max-drop", "fail if the rate fell by more than this many percentage points")
	flags.BoolVar(&gate.IfWorse, "fail-if-worse", false, "fail if the whole confidence interval of the change is below zero")
	flags.StringVar(&measure, "measure", result.Completion.Name, "the `RATE` that those go by: completed or within-budget")
	return command
}

func parsePoints(text string) (*float64, error) {
	points, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
	if err == nil && points >= 0 && points <= 100 {
		return &points, nil
	}
	return nil, errors.New("write a number from 0 to 100")
}

func openSide(dir string) (result.Side, error) {
	var agent string
	if _, err := os.Stat(dir); err != nil {
		if at := strings.LastIndex(dir, ":"); at > 0 {
			dir, agent = dir[:at], dir[at+1:]
		}
	}
	store, err := result.Open(dir)
	if err == nil {
		err = store.Audit()
	}
	if err != nil {
		return result.Side{}, err
	}
	return store.Side(agent)
}
