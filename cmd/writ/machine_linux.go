package main

import (
	"context"

	"github.com/writ-sandbox/writ/internal/cli"
	"github.com/writ-sandbox/writ/internal/doctor"
	"github.com/writ-sandbox/writ/internal/node"
)

type linux struct{}

func thisMachine() cli.Machine {
	doctor.BecomeProbe()
	return linux{}
}

func (linux) Serve(ctx context.Context, options cli.ServeOptions) (cli.Server, error) {
	server, err := node.Serve(ctx, node.ServeOptions(options))
	if err != nil {
		return cli.Server{}, err
	}
	return cli.Server{URL: server.URL, Console: server.Console, AdminKeyFile: server.AdminKeyFile, CAFile: server.CAFile, Unenforced: server.Unenforced, Close: server.Close}, nil
}

func (linux) Work(ctx context.Context, options cli.WorkerOptions) (cli.Worker, error) {
	worker, err := node.Work(ctx, node.WorkerOptions(options))
	if err != nil {
		return cli.Worker{}, err
	}
	return cli.Worker{Name: worker.Name, Unenforced: worker.Unenforced, Dismissed: worker.Dismissed, Close: worker.Close}, nil
}

func (linux) Guard(ctx context.Context, options cli.GateOptions) (cli.Worker, error) {
	gate, err := node.Guard(ctx, node.GateOptions(options))
	if err != nil {
		return cli.Worker{}, err
	}
	return cli.Worker{Name: gate.Name, Dismissed: gate.Dismissed, Close: gate.Close}, nil
}

func (linux) StartPrivate(ctx context.Context, options cli.PrivateOptions) (cli.Private, error) {
	converted := node.PrivateOptions{PolicyDir: options.PolicyDir, LookupEnv: options.LookupEnv, Substrate: options.Substrate, Image: options.Image, Progress: options.Progress}
	converted.Unattended, converted.Snapshots = options.Unattended, options.Snapshots
	for _, mount := range options.Mounts {
		converted.Mounts = append(converted.Mounts, node.Mount(mount))
	}
	private, err := node.StartPrivate(ctx, converted)
	if err != nil {
		return cli.Private{}, err
	}
	return cli.Private{Client: private.Client, Approver: private.Approver, Unenforced: private.Unenforced, Close: private.Close}, nil
}

func (linux) FindPrivates() ([]cli.Found, error) {
	privates, err := node.FindPrivates()
	var found []cli.Found
	for _, private := range privates {
		found = append(found, cli.Found{PID: private.PID, Approver: private.Approver})
	}
	return found, err
}

func (linux) PrivateLedgerDir() (string, error) { return node.PrivateLedgerDir() }

func (linux) Examine(ctx context.Context) ([]cli.Finding, error) {
	machine, err := doctor.ThisMachine(ctx)
	if err != nil {
		return nil, err
	}
	var findings []cli.Finding
	for _, finding := range machine.Examine() {
		findings = append(findings, cli.Finding(finding))
	}
	return findings, ctx.Err()
}

func (linux) Mend(ctx context.Context) (string, error) {
	machine, err := doctor.ThisMachine(ctx)
	if err != nil {
		return "", err
	}
	return machine.Mend(ctx)
}
