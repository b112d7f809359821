//go:build linux

package worker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"connectrpc.com/connect"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/wire/durable"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/worker/evidence"
	"github.com/writ-sandbox/writ/internal/worker/shelf"
)

// agentFile is the guest's program: in the worker's directory the present one, and in an execution's the one that it runs.
const agentFile = "agent"

// installAgent keeps a copy that an upgrade does not change, with the time that a restore expects.
func (w *Worker) installAgent() error {
	if w.config.Unsaved {
		return nil
	}
	name := filepath.Join(w.config.Dir, agentFile)
	program, err := os.ReadFile(w.config.GuestBinary)
	if installed, _ := os.ReadFile(name); err == nil && !bytes.Equal(installed, program) {
		err = durable.Replace(name, program)
	}
	return cmp.Or(err, makeRunnable(name))
}

func makeRunnable(agent string) error {
	return errors.Join(os.Chmod(agent, 0o555), os.Chtimes(agent, layout.FixedTime, layout.FixedTime))
}

// furnish puts in an execution's directory what its guest starts from. Memory's pages, which are most of
// that, are verified while the guest's kernel reads them: it must not be activated before verified returns.
func (w *Worker) furnish(ctx context.Context, e *execution, request *pb.StartRequest) (verified func() error, err error) {
	manifest, agent, restore := request.GetSnapshot(), filepath.Join(e.dir, agentFile), filepath.Join(e.dir, hostDir, layout.RestoreDir)
	memory := request.GetOrigin() == pb.Origin_ORIGIN_MEMORY
	switch {
	case w.config.Unsaved:
		err = os.Symlink(w.config.GuestBinary, agent)
	case !memory:
		err = os.Link(filepath.Join(w.config.Dir, agentFile), agent)
	}
	var fetching, verifying errgroup.Group
	if err != nil || manifest == nil {
		return verifying.Wait, err
	}
	if err := os.Mkdir(restore, 0o700); err != nil {
		return verifying.Wait, err
	}
	for _, part := range manifest.GetParts() {
		if (part.GetName() == layout.PartFiles) == memory {
			continue
		}
		name := filepath.Join(restore, part.GetName())
		if part.GetName() == layout.PartAgent {
			name = agent
		}
		verify := func() error { return shelf.Verify(manifest.GetSnapshot(), part, name) }
		fetching.Go(func() error {
			if w.isPresentAgent(part) {
				// The host runs meanwhile, so nothing is written by a path that it could change.
				present, fetched := filepath.Join(w.config.Dir, agentFile), agent+".saved"
				verifying.Go(func() error {
					defer os.Remove(fetched)
					if err := shelf.Fetch(ctx, w.config.Shelf, manifest.GetSnapshot(), part, fetched); err != nil || shelf.Same(fetched, present) {
						return err
					}
					return cmp.Or(shelf.Verify(manifest.GetSnapshot(), part, fetched), errors.New("the worker's copy of the guest's program has changed"))
				})
				return os.Link(present, agent)
			}
			if err := shelf.Fetch(ctx, w.config.Shelf, manifest.GetSnapshot(), part, name); err != nil || part.GetName() != layout.PartPages {
				return cmp.Or(err, verify())
			}
			verifying.Go(verify)
			return nil
		})
	}
	if err = fetching.Wait(); err == nil && memory {
		err = makeRunnable(agent)
	}
	return verifying.Wait, err
}

// isPresentAgent reports whether a part is the guest's present program. A boot need not wait for that, and comparing is quicker than hashing.
func (w *Worker) isPresentAgent(part *pb.Part) bool {
	if part.GetName() != layout.PartAgent {
		return false
	}
	present, err := w.agentPart()
	return err == nil && proto.Equal(part, present)
}

func (s service) Save(ctx context.Context, request *pb.SaveRequest) (*pb.Manifest, error) {
	e, err := s.serving(ctx)
	if err != nil {
		return nil, err
	}
	if s.config.Unsaved || !sandboxID.MatchString(request.GetSnapshot()) {
		return nil, connect.NewError(connect.CodeInvalidArgument, errors.New("this sandbox cannot be saved"))
	}
	defer e.activity.begin()()
	if !request.GetHold() {
		if err := e.snapshotting.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer e.snapshotting.Release(1)
	}
	if err := e.lifecycle.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer e.lifecycle.Release(1)
	// Parts that a manifest describes are never written again, and those of a held guest would be the same.
	if e.saved.GetSnapshot() == request.GetSnapshot() {
		return e.saved, nil
	}
	manifest := &pb.Manifest{
		Version: layout.SnapshotVersion, Snapshot: request.GetSnapshot(),
		Machine: s.member.description.GetMachine(), Runtime: s.member.description.GetRuntime(),
	}
	if manifest.Parts, err = s.save(ctx, e, request); err != nil {
		return nil, err
	}
	e.saved = manifest
	return manifest, nil
}

func (w *Worker) save(ctx context.Context, e *execution, request *pb.SaveRequest) ([]*pb.Part, error) {
	// The host can write in its directory, so no name there is followed out of it.
	dir, err := os.OpenRoot(filepath.Join(e.dir, hostDir))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	files, parts := make([]*os.File, len(layout.Parts)), make([]*pb.Part, len(layout.Parts))
	for i, part := range layout.Parts {
		name := filepath.Join(layout.SaveDir, part)
		defer dir.Remove(name) //nolint:errcheck // the next save removes it, or the execution's end
		if files[i], err = createPart(dir, name); err != nil {
			return nil, err
		}
		defer files[i].Close()
	}
	var storing errgroup.Group
	store := func(i int) (err error) {
		parts[i], err = shelf.Store(ctx, w.config.Shelf, request.GetSnapshot(), layout.Parts[i], files[i])
		return err
	}
	agent := slices.Index(layout.Parts, layout.PartAgent)
	storing.Go(func() (err error) {
		parts[agent], err = w.storeAgent(ctx, e, request.GetSnapshot(), files[agent])
		return err
	})
	// The files must outlast the host's writing, even if the caller has gone.
	if _, err = e.host.Save(context.WithoutCancel(ctx), request); err == nil {
		e.held.CompareAndSwap(false, request.GetHold())
		for i := range files {
			if i != agent {
				storing.Go(func() error { return store(i) })
			}
		}
	}
	return parts, cmp.Or(err, storing.Wait())
}

// storeAgent hashes the guest's program only if an upgrade has replaced that since it started.
func (w *Worker) storeAgent(ctx context.Context, e *execution, snapshot string, file *os.File) (*pb.Part, error) {
	own, ownErr := evidence.FileAt(filepath.Join(e.dir, agentFile))
	present, presentErr := evidence.FileAt(filepath.Join(w.config.Dir, agentFile))
	if err := cmp.Or(ownErr, presentErr, copyFile(file, filepath.Join(e.dir, agentFile))); err != nil {
		return nil, err
	}
	part, err := w.agentPart()
	if err != nil || own != present {
		return shelf.Store(ctx, w.config.Shelf, snapshot, layout.PartAgent, file)
	}
	return part, w.config.Shelf.Put(ctx, snapshot, layout.PartAgent, file, part.GetSize())
}

// createPart makes a file that a host without privileges can write.
func createPart(dir *os.Root, name string) (*os.File, error) {
	if err := dir.RemoveAll(name); err != nil {
		return nil, err
	}
	file, err := dir.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil && filepath.Base(name) != layout.PartAgent {
		err = file.Chmod(0o666)
	}
	return file, err
}

func copyFile(to *os.File, from string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	_, err = io.Copy(to, source)
	return err
}
