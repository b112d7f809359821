//go:build linux

package firecracker

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/host/substrate"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// maxState is far above the size of Firecracker's state.
const maxState = 16 << 20

// Freeze leaves the guest's kernel and its first process running, to archive the files. A restored guest is still frozen so.
func (v *vm) Freeze() error { return v.setFrozen(true) }

func (v *vm) Thaw() error {
	if err := v.wake(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return err
	}
	return v.setFrozen(false)
}

// freezePatience is how long a guest may take to answer. No step's end can be confirmed meanwhile.
const freezePatience = time.Minute

func (v *vm) setFrozen(frozen bool) error {
	defer time.AfterFunc(freezePatience, v.kill).Stop()
	_, err := v.order(&pb.Order{Order: &pb.Order_Frozen{Frozen: frozen}}, nil)
	return err
}

// wake undoes what Save has done beyond Freeze.
func (v *vm) wake() error {
	if v.paused {
		if err := v.api.do(setState("Resumed")); err != nil {
			return err
		}
		v.paused = false
	}
	if v.orders != nil {
		return nil
	}
	return v.attach(new(v.control.Detach()))
}

func (v *vm) Save(dir *os.Root) error {
	parts := map[string]*os.File{}
	for _, name := range []string{layout.PartFiles, layout.PartKernel, layout.PartPageTable, layout.PartPages} {
		file, err := substrate.OpenPart(dir, name)
		if err != nil {
			return err
		}
		defer file.Close()
		parts[name] = file
	}
	err := v.wake()
	if err == nil {
		err = v.saveFiles(parts[layout.PartFiles])
	}
	if err == nil {
		err = v.snapshot()
	}
	if err != nil {
		return err
	}
	table := &pb.PageTable{Name: v.name}
	if table.Memory, err = pack(parts[layout.PartPages], v.memory, v.spec.Limits.GetMemoryBytes()); err != nil {
		return err
	}
	if table.Disk, err = pack(parts[layout.PartPages], v.disk, v.spec.Limits.GetDiskBytes()); err != nil {
		return err
	}
	encoded, err := proto.Marshal(table)
	_, tableErr := parts[layout.PartPageTable].Write(encoded)
	_, stateErr := io.Copy(parts[layout.PartKernel], io.NewSectionReader(v.state, 0, maxState))
	return errors.Join(err, tableErr, stateErr)
}

func (v *vm) saveFiles(to *os.File) error {
	limit := 2 * v.spec.Limits.GetDiskBytes()
	var writeErr error
	_, err := v.order(&pb.Order{Order: &pb.Order_Archive{Archive: limit}}, func() error {
		chunks := &io.LimitedReader{R: v.orders.Chunks(), N: limit + 1}
		_, writeErr = io.Copy(to, chunks)
		// A full disk must leave the guest running.
		if _, err := io.Copy(io.Discard, chunks); err != nil || chunks.N == 0 {
			return cmp.Or(err, errors.New("its archive has no end"))
		}
		return nil
	})
	// A guest must not be able to stop its own pause by what it stores.
	if _, refused := errors.AsType[refusal](err); refused {
		err = to.Truncate(0)
	}
	return cmp.Or(err, writeErr)
}

// snapshot lays the pages that have changed over the file of memory, which so stays whole. If that file is mapped, those pages are copies already.
// The machine is never paused without a snapshot, after which the vsock of Firecracker 1.16 would take no connection.
func (v *vm) snapshot() error {
	v.control.Detach()
	_, err := v.order(&pb.Order{Order: &pb.Order_Detach{Detach: true}}, nil)
	v.orders.Close()
	if v.orders = nil; err != nil {
		return err
	}
	if err := v.api.do(setState("Paused")); err != nil {
		return err
	}
	v.paused = true
	return v.api.do(put("/snapshot/create", fields{"snapshot_type": "Diff", "snapshot_path": inside(stateFile), "mem_file_path": inside(memoryFile)}))
}

// unpack gives this machine files of its own, since it goes on to change them.
func (v *vm) unpack() error {
	part := func(name string) string { return path.Join(v.spec.RestoreDir, name) }
	table := &pb.PageTable{}
	encoded, tableErr := os.ReadFile(part(layout.PartPageTable))
	state, stateErr := os.ReadFile(part(layout.PartKernel))
	pages, err := os.Open(part(layout.PartPages))
	if err = errors.Join(err, tableErr, stateErr, proto.Unmarshal(encoded, table)); err != nil {
		return err
	}
	defer pages.Close()
	if table.GetMemory().GetSize() != v.spec.Limits.GetMemoryBytes() || table.GetDisk().GetSize() != v.spec.Limits.GetDiskBytes() {
		return errors.New("the snapshot's memory or disk has another size than this sandbox's; start from its files instead, with from_files")
	}
	v.name = table.GetName()
	_, err = v.state.Write(state)
	return errors.Join(err, unpack(v.memory, pages, table.GetMemory()), unpack(v.disk, pages, table.GetDisk()))
}

func (v *vm) load() error {
	return v.api.do(put("/snapshot/load", fields{
		"snapshot_path": inside(stateFile), "mem_backend": fields{"backend_type": "File", "backend_path": inside(memoryFile)},
		"track_dirty_pages": true, "resume_vm": true,
	}))
}
