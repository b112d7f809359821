package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/cli/relay"
)

// cleanUpPatience bounds a call that has to be made even after an interrupt.
const cleanUpPatience = 30 * time.Second

func cleanUpContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanUpPatience)
}

// commandFlags say how a command runs.
type commandFlags struct {
	env       []string
	cwd, user string
	timeout   time.Duration
}

func (f *commandFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.env, "env", nil, "set `NAME[=VALUE]`; with no value, pass on this shell's")
	flags.StringVar(&f.cwd, "cwd", "", "start in `DIR` of the sandbox")
	flags.StringVar(&f.user, "user", "", "run as `NAME`: user, or root with the root capability")
	flags.Var(flagValue(&f.timeout, "DURATION", parseDuration), "timeout", "kill the command after this long")
}

func (f *commandFlags) request(argv []string) (client.ExecRequest, error) {
	request := client.ExecRequest{Argv: argv, Env: map[string]string{}, Cwd: f.cwd, User: f.user, TimeoutSeconds: f.timeout.Seconds()}
	if len(argv) == 0 || argv[0] == "" {
		return request, errors.New("name a command to run, after --")
	}
	// JSON would change such bytes without a word.
	if at := slices.IndexFunc(argv, func(arg string) bool { return !utf8.ValidString(arg) }); at >= 0 {
		return request, fmt.Errorf("argument %d of the command is not UTF-8", at)
	}
	for _, setting := range f.env {
		name, value, isSet := strings.Cut(setting, "=")
		if !isSet {
			value, isSet = os.LookupEnv(name)
		}
		switch {
		case name == "":
			return request, errors.New("--env needs a variable's name")
		case !isSet:
			return request, fmt.Errorf("--env %s: it is not set here", name)
		case !utf8.ValidString(name + "=" + value):
			return request, fmt.Errorf("--env %s: it is not UTF-8", name)
		}
		request.Env[name] = value
	}
	return request, nil
}

// job is a command, and the step to open around it, if any.
type job struct {
	command client.ExecRequest
	step    *policy.Request
	renew   bool
	// questioned is set if something else tells the user of steps that wait.
	questioned bool
}

// perform runs the job to its end, and says why it ended if that was not the command's own doing.
func (a *app) perform(ctx context.Context, r relay.Relay, j job) (relay.Result, error) {
	release := func() error { return nil }
	if j.step != nil {
		step, err := a.obtainStep(ctx, r.Client, r.Sandbox, j)
		if err != nil {
			return relay.Result{}, err
		}
		j.command.Step.ID = step.ID
		release = holdStep(ctx, r.Client, step, j.renew)
	}
	result, err := r.Run(ctx, j.command)
	var ending string
	if result.Exit.StepEnded {
		ending = howStepEnded(ctx, r.Client, j.command.Step.ID) // before release closes it
	}
	if err := release(); err != nil {
		a.report(err)
	}
	switch {
	case result.Exit.TimedOut:
		a.notes.Linef("writ: the command timed out, and was killed")
	case result.Exit.StepEnded:
		a.notes.Linef("writ: the step %s, and the command was killed", ending)
	}
	return result, err
}

// outcome turns the end of a relayed command into the program's own.
func outcome(ctx context.Context, exit client.Exit, err error) error {
	switch {
	case err != nil:
		return cmp.Or(context.Cause(ctx), err)
	case exit.ExitCode < 0 || exit.ExitCode > 255:
		return fmt.Errorf("the sandbox reported the exit status %d", exit.ExitCode)
	case exit.ExitCode != 0:
		return exitStatus(exit.ExitCode)
	}
	return nil
}
