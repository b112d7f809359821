//go:build linux

package gvisor

import (
	"io"
	"os"

	"gvisor.dev/gvisor/pkg/sentry/control"
	"gvisor.dev/gvisor/pkg/state/statefile"
	"gvisor.dev/gvisor/pkg/urpc"
	"gvisor.dev/gvisor/runsc/boot"

	"github.com/writ-sandbox/writ/internal/host/substrate"
	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// freezer calls the kernel process itself, since a host that has locked itself in cannot run runsc.
type freezer struct {
	kernel *urpc.Client
	// maxFiles bounds the archive of files, in which a sparse one would fill the machine's disk.
	maxFiles int64
}

func (f freezer) Freeze() error { return f.kernel.Call(boot.ContMgrPause, nil, nil) }

func (f freezer) Thaw() error { return f.kernel.Call(boot.ContMgrResume, nil, nil) }

func (f freezer) Save(dir *os.Root) error {
	// Without Resume, gVisor closes outside connections in the middle of saving, which wedges programs that poll them.
	options := control.SaveOpts{Metadata: statefile.CompressionLevelNone.ToMetadata(), HavePagesFile: true, Resume: true}
	for _, part := range []string{layout.PartKernel, layout.PartPageTable, layout.PartPages} {
		file, err := substrate.OpenPart(dir, part)
		if err != nil {
			return err
		}
		defer file.Close()
		options.Files = append(options.Files, file)
	}
	if err := f.saveFiles(dir); err != nil {
		return err
	}
	return f.kernel.Call(boot.ContMgrCheckpoint, &options, nil)
}

func (f freezer) saveFiles(dir *os.Root) error {
	file, err := substrate.OpenPart(dir, layout.PartFiles)
	if err != nil {
		return err
	}
	defer file.Close()
	archive, kernelEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	archived := make(chan error, 1)
	go func() {
		defer kernelEnd.Close()
		archived <- f.kernel.Call(boot.FsTarRootfsUpperLayer, &control.TarRootfsUpperLayerOpts{
			ContainerID: containerID, FilePayload: urpc.FilePayload{Files: []*os.File{kernelEnd}},
		}, nil)
	}()
	size, err := io.Copy(file, io.LimitReader(archive, f.maxFiles))
	archive.Close()
	// A guest must not be able to stop its own pause by what it stores.
	if failure := <-archived; err == nil && (failure != nil || size == f.maxFiles) {
		return file.Truncate(0)
	}
	return err
}
