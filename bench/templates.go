//go:build linux

package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/testbed/images"
)

// importImage makes a template of about so many megabytes, in ten files for each.
func (b *bench) importImage(template string, megabytes int) error {
	programs, err := images.Programs("true")
	if err != nil {
		return err
	}
	layers, content := [][]byte{programs}, make([]byte, 100_000)
	rand.Read(content)
	for left := megabytes*10 - len(programs)/len(content); left > 0; {
		var files []images.Entry
		for text := string(content); left > 0 && len(files) < 1000; left-- {
			files = append(files, images.File(fmt.Sprintf("opt/%d/%d", left/100, left), text))
		}
		layers = append(layers, images.Layer(files...))
	}
	image, err := images.New(v1.Config{}, layers...)
	if err != nil {
		return err
	}
	saved, saving := io.Pipe()
	go func() {
		saving.CloseWithError(tarball.Write(name.MustParseReference("bench.invalid/image"), image, saving))
	}()
	upload, err := b.server.Admin.UploadBuildFiles(b.ctx, saved)
	if err != nil {
		return err
	}
	build, err := b.server.Admin.StartBuild(b.ctx, template, client.Recipe{Version: 1, Archive: upload.ID})
	if err == nil {
		_, err = b.server.Admin.AwaitBuild(b.ctx, build.ID, func(string) {})
	}
	return err
}

func (b *bench) imageSize() error {
	if err := errors.Join(b.importImage("large", 1000), b.importImage("small", 10)); err != nil {
		return err
	}
	from := func(template string) operation {
		return func() (time.Duration, error) {
			start := time.Now()
			sandbox, err := b.server.Admin.CreateSandbox(b.ctx, client.SandboxRequest{Template: template})
			if err != nil {
				return 0, err
			}
			err = b.runTrue(sandbox.ID, "")
			return time.Since(start), errors.Join(err, b.server.Admin.DeleteSandbox(b.ctx, sandbox.ID))
		}
	}
	times, err := takeTurns(b.rounds, from("large"), from("small"))
	if err == nil {
		b.table.compare("Create to first result, from a cached 1 GB image", times[0], "A 10 MB image", times[1], 1.2)
	}
	return err
}
