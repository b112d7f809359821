//go:build !linux

package main

import (
	"context"
	"errors"
	"io"

	"github.com/writ-sandbox/writ/internal/cli"
)

var errNeedsLinux = errors.New("sandboxes need Linux: run writ serve on a Linux machine or VM, and set WRIT_URL and WRIT_KEY here")

type clientOnly struct{}

func thisMachine() cli.Machine { return clientOnly{} }

func (clientOnly) Serve(context.Context, cli.ServeOptions) (cli.Server, error) {
	return cli.Server{}, errNeedsLinux
}

func (clientOnly) Work(context.Context, cli.WorkerOptions) (cli.Worker, error) {
	return cli.Worker{}, errNeedsLinux
}

func (clientOnly) Guard(context.Context, cli.GateOptions) (cli.Worker, error) {
	return cli.Worker{}, errors.New("a gate needs Linux")
}

func (clientOnly) StartPrivate(context.Context, cli.PrivateOptions) (cli.Private, error) {
	return cli.Private{}, errNeedsLinux
}

func (clientOnly) FindPrivates() ([]cli.Found, error) { return nil, nil }

func (clientOnly) PrivateLedgerDir() (string, error) { return "", errNeedsLinux }

func (clientOnly) Examine(context.Context) ([]cli.Finding, error) { return nil, errNeedsLinux }

func (clientOnly) Mend(context.Context) (string, error) { return "", errNeedsLinux }

func (clientOnly) PrepareKernel(context.Context, string) (cli.Kernel, error) {
	return cli.Kernel{}, errNeedsLinux
}

var errNeedsServer = errors.New("this is done on the server's own machine, under Linux")

func (clientOnly) CheckBackup(io.Reader, string) (cli.Restored, error) {
	return cli.Restored{}, errNeedsServer
}

func (clientOnly) Restore(context.Context, io.ReadSeeker, cli.Places) (cli.Restored, error) {
	return cli.Restored{}, errNeedsServer
}

func (clientOnly) RotateMaster(context.Context, cli.Places, string, bool) (file, kept string, err error) {
	return "", "", errNeedsServer
}
