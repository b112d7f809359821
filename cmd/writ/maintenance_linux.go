package main

import (
	"context"
	"io"

	"github.com/writ-sandbox/writ/internal/cli"
	"github.com/writ-sandbox/writ/internal/node"
)

func (linux) CheckBackup(archive io.Reader, masterKey string) (cli.Restored, error) {
	restored, err := node.CheckBackup(archive, masterKey)
	return cli.Restored(restored), err
}

func (linux) Restore(ctx context.Context, archive io.ReadSeeker, at cli.Places) (cli.Restored, error) {
	restored, err := node.Restore(ctx, archive, node.Places(at))
	return cli.Restored(restored), err
}

func (linux) RotateMaster(ctx context.Context, at cli.Places, by string, withdraw bool) (file, kept string, err error) {
	return node.RotateMaster(ctx, node.Places(at), by, withdraw)
}
