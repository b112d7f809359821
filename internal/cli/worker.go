package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/identity"
)

func (a *app) workerCommand() *cobra.Command {
	var options WorkerOptions
	command := a.leaf("worker", "Run sandboxes for a server elsewhere", func(ctx context.Context, _ []string) error { return a.work(ctx, options) })
	command.Long = command.Short + ".\n\nSandboxes go on running when it stops, and the next writ worker takes them over."
	command.Example = `  writ worker --join https://writ.example.com:7070 --name east-1 --token "$(writ workers token)"`
	flags := command.Flags()
	flags.StringSliceVar(&options.Join, "join", nil, "the server's `URL`, or several replicas'")
	flags.Var(flagValue(&options.Token, "TOKEN", parseName), "token", "from writ workers token, or set WRIT_JOIN_TOKEN; needed the first time")
	flags.Var(flagValue(&options.Name, "NAME", parseName), "name", "what the worker is called")
	flags.Var(flagValue(&options.Listen, "ADDRESS", parseName), "listen", "where it takes the server's calls (default a free port, facing the server)")
	flags.Var(flagValue(&options.Advertise, "HOST[:PORT]", parseName), "advertise", "how the server reaches that, if it differs")
	flags.Var(flagValue(&options.DataDir, "DIR", parseName), "data", "where its state is kept (default ~/.local/state/writ/worker-NAME)")
	flags.Var(flagValue(&options.Pod, "DIR", parseName), "pod", "on Kubernetes, where the pod's name, uid, token and root are; the chart sets it")
	a.daemonFlags(command, &options.Log)
	slotsFlag(flags, &options.Slots)
	poolFlag(flags, &options.Pool)
	substrateFlag(flags, &options.Substrate)
	return command
}

func substrateFlag(flags *pflag.FlagSet, substrate *string) {
	flags.Var(flagValue(substrate, "NAME", func(text string) (string, error) {
		return text, identity.CheckSubstrate(text)
	}), "substrate", "what sandboxes run under: gvisor (default) or firecracker")
}

func slotsFlag(flags *pflag.FlagSet, slots *int64) {
	flags.Var(flagValue(slots, "N", func(text string) (int64, error) {
		count, err := strconv.ParseInt(text, 10, 32)
		if err != nil || count < 1 {
			return 0, errors.New("it must be a whole number above zero")
		}
		return count, nil
	}), "slots", "how many sandboxes may run here (default one for each 64 MB of memory)")
}

func poolFlag(flags *pflag.FlagSet, pool *int64) {
	*pool = 4
	flags.Var(flagValue(pool, "N", func(text string) (int64, error) {
		count, err := strconv.ParseInt(text, 10, 32)
		if err != nil || count < 0 {
			return 0, errors.New("it must be a whole number, or 0 for no pool")
		}
		return count, nil
	}), "pool", "how many sandboxes to boot ahead of need, under gVisor")
}

func (a *app) work(ctx context.Context, options WorkerOptions) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	options.Token = cmp.Or(options.Token, os.Getenv("WRIT_JOIN_TOKEN"))
	worker, err := a.Machine.Work(ctx, options)
	if err != nil {
		return err
	}
	a.warnUnenforced(worker.Unenforced, client.Limits{})
	a.print(map[string]string{"name": worker.Name}, "Worker "+worker.Name+" is ready")
	sayReady(options.Log)
	select {
	case <-ctx.Done():
	case err = <-worker.Dismissed:
		if options.Pod != "" {
			err = nil // that is how a pod's work ends, and it must not be started again
		}
	}
	stop() // a second signal ends the process at once
	return errors.Join(err, worker.Close())
}
