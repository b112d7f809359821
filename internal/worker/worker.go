//go:build linux

// Package worker runs the executions of one machine. It compares every call's
// grant with its own records, and owns its hosts from their start to their removal.
package worker

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/lease"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/worker/cgroup"
	"github.com/writ-sandbox/writ/internal/worker/evidence"
	"github.com/writ-sandbox/writ/internal/worker/images"
	"github.com/writ-sandbox/writ/internal/worker/shelf"
)

// What a worker's directory holds.
const (
	executionsDir = "executions"
	retiredDir    = "retired"
	imagesDir     = "images"
	poolDir       = "pool"
	leaseFile     = "lease"
)

// Uplink is a worker's way to the control plane.
type Uplink interface {
	pb.ControlServiceClient
	Reconnect()
	Recertify(chain [][]byte) error
}

// Config describes a worker.
type Config struct {
	Name string
	// Pod is its pod's UID. Kubernetes then keeps the limits, and nothing outlasts the worker.
	Pod string
	// Substrate is what its hosts run guests under, by default gVisor.
	Substrate string
	// Dir is its state. No other worker may use it at the same time.
	Dir                     string
	HostBinary, GuestBinary string
	// Mounts are shown to every sandbox. No caller can ask for one.
	Mounts []*pb.Mount
	// Volumes is the directory that has them, if this worker is a server's own.
	Volumes string
	// Images is a cache on the same file system as Dir, in place of the one in it.
	Images string
	// Hidden directories are left out of mounts.
	Hidden []string
	// Tethered hosts end with this process, instead of waiting for the next worker.
	Tethered bool
	// Unsaved spares the copy of the guest's program that snapshots need, and refuses them.
	Unsaved bool
	// Slots is how many executions it takes. Zero means as many as its memory suggests.
	Slots int64
	// Pool is how many sandboxes it boots ahead of need, while it has slots for them. Pods and Firecracker have no pool.
	Pool    int64
	Control Uplink
	Shelf   shelf.Shelf
	Log     *slog.Logger
}

// Worker serves the control plane's calls.
type Worker struct {
	config    Config
	substrate substrate
	cgroups   cgroup.Parents
	images    *images.Cache
	bootID    string
	// agentPart describes the guest's present program, which most snapshots have.
	agentPart func() (*pb.Part, error)
	keys      atomic.Pointer[keys]
	// hasKeys is closed once keys has the control plane's.
	hasKeys chan struct{}
	lease   lease.Lease
	// hostsLease is the lease's file as hosts inherit it.
	hostsLease *os.File
	member     member
	pool       pool

	// life ends at Close, which waits for routines.
	life     context.Context
	end      context.CancelFunc
	routines sync.WaitGroup
	// asking ends just before. Those who carry hosts' questions share the lock, which Close then takes for good.
	asking    context.Context
	askNoMore context.CancelFunc
	carrying  sync.RWMutex

	mu         sync.Mutex
	executions map[string]*execution
	retired    tombstones
	// session is zero while the worker is registering, and registered is closed once it has.
	session    int64
	registered chan struct{}
}

type keys struct {
	set    *pb.KeySet
	public signing.KeySet
}

// New finds the executions that an earlier worker left. It admits nothing before Join.
func New(config Config) (*Worker, error) {
	config.Substrate = cmp.Or(config.Substrate, identity.GVisor)
	bootID, err := evidence.BootID()
	executions := filepath.Join(config.Dir, executionsDir)
	if err = errors.Join(err, os.MkdirAll(executions, 0o700)); err != nil {
		return nil, err
	}
	w := &Worker{config: config, bootID: bootID, executions: map[string]*execution{}, registered: make(chan struct{}), hasKeys: make(chan struct{})}
	if config.Pod == "" {
		w.cgroups = cgroup.Discover()
	}
	if w.substrate, err = findSubstrate(config.Substrate); err != nil {
		return nil, err
	}
	w.life, w.end = context.WithCancel(context.Background())
	w.asking, w.askNoMore = context.WithCancel(w.life)
	w.keys.Store(&keys{})
	w.agentPart = sync.OnceValues(func() (*pb.Part, error) {
		return shelf.Describe(layout.PartAgent, filepath.Join(config.Dir, agentFile))
	})
	if w.pool.changed = make(chan struct{}, 1); config.Pod != "" || config.Substrate != identity.GVisor {
		w.config.Pool = 0
	}
	left, _ := os.ReadDir(filepath.Join(config.Dir, poolDir)) // there may have been no pool
	for _, entry := range left {
		w.clearPooled(filepath.Join(config.Dir, poolDir, entry.Name()))
	}
	w.images = &images.Cache{Dir: cmp.Or(config.Images, filepath.Join(config.Dir, imagesDir)), Shelf: config.Shelf}
	images.Prune(w.images.Dir)
	if w.lease, w.hostsLease, err = lease.Create(filepath.Join(config.Dir, leaseFile)); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(executions)
	for _, entry := range entries {
		err = errors.Join(err, w.recover(filepath.Join(executions, entry.Name())))
	}
	// A deadline from before the machine started means nothing.
	if !slices.ContainsFunc(w.all(), (*execution).running) {
		w.lease.Set(0)
	}
	return w, errors.Join(err, w.retired.open(filepath.Join(config.Dir, retiredDir)), w.installAgent())
}

func (w *Worker) recover(dir string) error {
	r, err := readRecord(dir)
	if _, unread := errors.AsType[*fs.PathError](err); errors.Is(err, errNewerRecord) || (unread && !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	if err != nil {
		// Nothing was started before the record was written, unless the machine has crashed since.
		return os.RemoveAll(dir)
	}
	if r.Route.Sandbox == "" {
		// It had just been taken from the pool.
		w.clearPooled(dir)
		return nil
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
		} else if r.Processes.Bridge.Exists() {
			return err
		}
	}
	close(e.started)
	w.executions[r.Route.Sandbox] = e
	return nil
}

// Unenforced names the limits that this machine does not let the worker enforce.
func (w *Worker) Unenforced() []string {
	if w.config.Pod != "" {
		return nil
	}
	return slices.DeleteFunc(w.cgroups.Unenforced(), func(limit string) bool { return limit == "memory" && w.substrate.sized })
}

// Close leaves running sandboxes for the next worker, unless they are tethered. No call may be in progress.
func (w *Worker) Close() {
	w.finishQuestions()
	w.end()
	w.routines.Wait()
	w.AnnounceRestart()
	w.hostsLease.Close()
}

func (w *Worker) all() []*execution {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.executions))
}

func (w *Worker) retire(e *execution) {
	w.mu.Lock()
	defer w.mu.Unlock()
	route := e.route()
	delete(w.executions, route.Sandbox)
	w.retired.add(route)
	close(e.finished)
}

func await(ctx context.Context, event chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
