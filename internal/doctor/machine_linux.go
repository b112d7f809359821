package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/node"
	"github.com/writ-sandbox/writ/internal/worker/cgroup"
	"github.com/writ-sandbox/writ/internal/worker/microvm"
)

// ThisMachine describes the machine that the process runs on. Its trials end with ctx.
func ThisMachine(ctx context.Context) (Machine, error) {
	writ, err := os.Executable()
	if err != nil {
		return Machine{}, err
	}
	data, stateErr := node.DefaultDataDir()
	m := Machine{
		Files: os.DirFS("/"), Arch: runtime.GOARCH, IsRoot: os.Geteuid() == 0,
		Writ: writ, StateDir: filepath.Dir(data), Unenforced: cgroup.Discover().Unenforced(), Firecracker: findFirecracker(),
	}
	m.Try = func(trial Trial) error {
		switch {
		case trial == WriteState && stateErr != nil:
			return stateErr
		case trial == WriteState:
			return tryWriting(m.StateDir)
		case trial == RunSandbox:
			return trySandbox(ctx, identity.GVisor)
		case trial == RunMicroVM:
			return trySandbox(ctx, identity.Firecracker)
		}
		return probe(ctx, writ, trial)
	}
	return m, nil
}

func findFirecracker() *Firecracker {
	program, err := microvm.FindFirecracker()
	if errors.Is(err, microvm.ErrNoFirecracker) {
		return &Firecracker{Absent: true}
	}
	f := &Firecracker{Named: os.Getenv("WRIT_FIRECRACKER") != "", Version: program.Version, Tested: microvm.Tested, ProgramErr: err, DevicesErr: microvm.CheckDevices()}
	if err == nil && os.Geteuid() == 0 {
		jailer, err := microvm.FindJailer(program)
		f.Jailer, f.JailerErr = jailer.Path, err
	}
	kernel, err := microvm.FindKernel()
	f.Kernel, f.KernelErr = "Linux "+kernel.Release+", in "+kernel.Dir, err
	return f
}

// Mend installs the AppArmor profile if this machine needs it, and returns its path.
func (m Machine) Mend(ctx context.Context) (string, error) {
	return m.InstallProfile("/etc/apparmor.d", func(file string) error {
		return run(exec.CommandContext(ctx, "apparmor_parser", "--replace", file))
	})
}

// run prefers what a program said to its exit status.
func run(command *exec.Cmd) error {
	output, err := command.CombinedOutput()
	if said := bytes.TrimSpace(output); err != nil && len(said) > 0 {
		return errors.New(string(said))
	}
	return err
}

func tryWriting(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	trial, err := os.MkdirTemp(dir, ".doctor-")
	if err != nil {
		return err
	}
	return os.Remove(trial)
}

func trySandbox(ctx context.Context, substrate string) error {
	private, err := node.StartPrivate(ctx, node.PrivateOptions{Substrate: substrate, LookupEnv: os.LookupEnv})
	if err != nil {
		return err
	}
	run, err := private.Client.CreateRun(ctx, client.RunRequest{})
	if err == nil {
		// Its ledger would pass for that of the user's latest run.
		defer os.Remove(filepath.Join(private.LedgerDir, run.ID+".jsonl"))
		err = runTrue(ctx, private.Client, run.ID)
	}
	return errors.Join(err, private.Close())
}

func runTrue(ctx context.Context, c *client.Client, run string) error {
	sandbox, err := c.CreateSandbox(ctx, client.SandboxRequest{Run: run})
	if err != nil {
		return err
	}
	result, err := c.Exec(ctx, sandbox.ID, client.ExecRequest{Argv: []string{"true"}})
	if err == nil && result.ExitCode != 0 {
		return fmt.Errorf("true exited with %d: %s", result.ExitCode, result.Stderr)
	}
	return err
}
