package main

import (
	"context"

	"github.com/writ-sandbox/writ/internal/cli"
	"github.com/writ-sandbox/writ/internal/worker/microvm"
)

func (linux) PrepareKernel(ctx context.Context, deb string) (cli.Kernel, error) {
	kernel, err := microvm.PrepareKernel(ctx, deb)
	return cli.Kernel{Dir: kernel.Dir, Release: kernel.Release}, err
}
