// Package fleet knows the workers that have registered, and is the provisioner for them.
package fleet

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
)

// Provisioner is how the control plane gets a place for an execution.
type Provisioner interface {
	// Acquire returns a worker with a slot for the sandbox: the one named, or any if the name is empty.
	Acquire(ctx context.Context, sandbox, worker string) (Worker, error)
}

// Worker is a worker as it registered. Its address only locates it.
type Worker struct {
	Name, Address, Substrate string
	// Unenforced names the limits that it cannot enforce.
	Unenforced []string
	// Transport verifies that it reaches this worker.
	Transport *http.Transport
}

// Fleet is safe for concurrent use.
type Fleet struct {
	identity mtls.Identity

	mu      sync.Mutex
	workers map[string]Worker
	// keyVersions are the key sets that workers have acknowledged. acknowledged is closed and replaced at each.
	keyVersions  map[string]int64
	acknowledged chan struct{}
}

// New returns an empty fleet, to which the control plane calls as identity.
func New(identity mtls.Identity) *Fleet {
	return &Fleet{identity: identity, workers: map[string]Worker{}, keyVersions: map[string]int64{}, acknowledged: make(chan struct{})}
}

// Register adds a worker, or replaces one that has restarted.
func (f *Fleet) Register(worker Worker) {
	worker.Transport = f.identity.Transport(mtls.WorkerName(worker.Name))
	f.mu.Lock()
	defer f.mu.Unlock()
	if old, known := f.workers[worker.Name]; known {
		old.Transport.CloseIdleConnections()
	}
	f.workers[worker.Name] = worker
}

// Find returns a worker by its name.
func (f *Fleet) Find(name string) (Worker, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	worker, known := f.workers[name]
	return worker, known
}

// Workers lists them by name.
func (f *Fleet) Workers() []Worker {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.SortedFunc(maps.Values(f.workers), func(a, b Worker) int { return strings.Compare(a.Name, b.Name) })
}

// Acquire implements Provisioner.
func (f *Fleet) Acquire(_ context.Context, _, name string) (Worker, error) {
	for _, worker := range f.Workers() {
		if name == "" || name == worker.Name {
			return worker, nil
		}
	}
	if name != "" {
		return Worker{}, fault.New(fault.NotFound, "there is no worker %.64q", name)
	}
	return Worker{}, fault.New(fault.Unavailable, "no worker is ready")
}

// AcknowledgeKeys notes which key set a worker checks grants against.
func (f *Fleet) AcknowledgeKeys(worker string, version int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.keyVersions[worker] = version
	close(f.acknowledged)
	f.acknowledged = make(chan struct{})
}

// AwaitKeys returns when every worker has a key set at least as new as version.
func (f *Fleet) AwaitKeys(ctx context.Context, version int64) error {
	for {
		behind, changed := f.findBehind(version)
		if behind == "" {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fault.New(fault.Unavailable, "worker %s has not taken the new key; the old one stays in use", behind)
		}
	}
}

func (f *Fleet) findBehind(version int64) (string, chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for name := range f.workers {
		if f.keyVersions[name] < version {
			return name, f.acknowledged
		}
	}
	return "", nil
}
