//go:build linux

// Package worker runs the executions of one machine. It compares every call's
// grant with its own records, and owns its hosts from their start to their removal.
package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/worker/cgroup"
	"github.com/writ-sandbox/writ/internal/worker/evidence"
)

// Substrate is what this worker's hosts run guests under.
const Substrate = "gvisor"

// Config describes a worker.
type Config struct {
	Name string
	// Dir holds a directory for each execution. No other worker may use it at the same time.
	Dir                     string
	HostBinary, GuestBinary string
	// Mounts are shown to every sandbox. No caller can ask for one.
	Mounts []*pb.Mount
	// Hidden directories are left out of them.
	Hidden []string
	// Tethered hosts end with this process, instead of waiting for the next worker.
	Tethered bool
	Control  pb.ControlServiceClient
	Log      *slog.Logger
}

// Worker serves the control plane's calls.
type Worker struct {
	config  Config
	cgroups cgroup.Parents
	bootID  string
	keys    atomic.Pointer[keys]

	// life ends at Close, which waits for routines.
	life     context.Context
	end      context.CancelFunc
	routines sync.WaitGroup

	mu         sync.Mutex
	executions map[string]*execution
	// retired are the executions that ended so lately that a grant for them could still arrive.
	retired map[string]identity.Route
}

type keys struct {
	set    *pb.KeySet
	public signing.KeySet
}

// New finds the executions that an earlier worker left. It admits nothing before Join.
func New(config Config) (*Worker, error) {
	bootID, err := evidence.BootID()
	if err = errors.Join(err, os.MkdirAll(config.Dir, 0o700)); err != nil {
		return nil, err
	}
	w := &Worker{config: config, cgroups: cgroup.Discover(), bootID: bootID, executions: map[string]*execution{}, retired: map[string]identity.Route{}}
	w.life, w.end = context.WithCancel(context.Background())
	w.keys.Store(&keys{})
	entries, err := os.ReadDir(config.Dir)
	for _, entry := range entries {
		err = errors.Join(err, w.recover(filepath.Join(config.Dir, entry.Name())))
	}
	return w, err
}

func (w *Worker) recover(dir string) error {
	r, err := readRecord(dir)
	if errors.Is(err, errNewerRecord) {
		return err
	}
	if err != nil {
		// Nothing was started before the record was written, unless the machine has crashed since.
		return os.RemoveAll(dir)
	}
	e := w.newExecution(r)
	e.journal.offset = unknownOffset
	if err := e.journal.open(dir); err != nil {
		return err
	}
	if r.Processes != nil && r.BootID == w.bootID {
		// Checking after the pidfd is open proves that it is this process's.
		if watched, err := watchProcess(r.Processes.Bridge.PID); err == nil && r.Processes.Bridge.Exists() {
			e.process = watched
			e.connect(*r.Processes)
		} else if err == nil {
			watched.forget()
		}
	}
	close(e.started)
	w.executions[r.Route.Sandbox] = e
	return nil
}

// Unenforced names the limits that this machine does not let the worker enforce.
func (w *Worker) Unenforced() []string { return w.cgroups.Unenforced() }

// Join registers with the control plane. It returns once the executions that
// have ended, or that nobody wants any more, are in the ledger and cleared away.
func (w *Worker) Join(ctx context.Context, address string) error {
	request := &pb.RegisterRequest{Address: address, Substrate: Substrate, Unenforced: w.Unenforced()}
	found := w.all()
	for _, e := range found {
		request.Executions = append(request.Executions, e.journal.execution)
	}
	answer, err := w.config.Control.Register(ctx, request)
	if err == nil {
		err = w.setKeys(answer.GetKeys())
	}
	if err != nil {
		return fmt.Errorf("register with the control plane: %w", err)
	}
	w.routines.Go(w.syncKeys)
	for _, e := range found {
		for _, unwanted := range answer.GetUnwanted() {
			if unwanted.GetSandbox() == e.record.Route.Sandbox {
				e.stop("it was no longer wanted")
			}
		}
		w.routines.Go(func() { w.tend(w.life, e) })
	}
	for _, e := range found {
		if !e.running() || e.stopReason.Load() != nil {
			if err := await(ctx, e.finished); err != nil {
				return fmt.Errorf("clear up after %s: %w", e.record.Route.Sandbox, err)
			}
		}
	}
	return nil
}

func (w *Worker) syncKeys() {
	for w.life.Err() == nil {
		answer, err := w.config.Control.Sync(w.life, &pb.SyncRequest{KeysVersion: w.keys.Load().set.GetVersion()})
		if err == nil {
			err = w.setKeys(answer.GetKeys())
		}
		if err != nil {
			pause(w.life, retryPause)
		}
	}
}

func (w *Worker) setKeys(set *pb.KeySet) error {
	public, err := guard.DecodeKeys(set)
	if err == nil {
		w.keys.Store(&keys{set, public})
	}
	return err
}

// Close leaves running sandboxes for the next worker, unless they are tethered. No call may be in progress.
func (w *Worker) Close() {
	w.end()
	w.routines.Wait()
}

func (w *Worker) all() []*execution {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.executions))
}

func (w *Worker) retire(e *execution) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.executions, e.record.Route.Sandbox)
	w.rememberLocked(e.record.Route)
	close(e.finished)
}

func (w *Worker) rememberLocked(route identity.Route) {
	w.retired[route.Sandbox] = route
	time.AfterFunc(grant.Lifetime+2*grant.Skew, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.retired[route.Sandbox] == route {
			delete(w.retired, route.Sandbox)
		}
	})
}

func await(ctx context.Context, event chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
