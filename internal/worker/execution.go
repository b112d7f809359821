//go:build linux

package worker

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sync/semaphore"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/wire/bootlink"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/worker/cgroup"
	"github.com/writ-sandbox/writ/internal/worker/evidence"
	"github.com/writ-sandbox/writ/internal/worker/shelf"
)

const (
	retryPause = 500 * time.Millisecond
	// gatherPause lets journal lines gather into one commit. A step's close does not wait for it.
	gatherPause = 100 * time.Millisecond
	// hostURL is what a worker calls. The execution's transport decides where that is.
	hostURL = "http://next"
)

// execution is a host that this worker answers for.
type execution struct {
	dir string
	// current is the record's route, for those who do not hold lifecycle.
	current atomic.Pointer[identity.Route]

	// These are set before started is closed, and but for the record's route do not change after.
	record    record
	link      bootlink.Link
	process   *hostProcess
	transport *http.Transport
	host      pb.HostServiceClient
	launchErr error
	started   chan struct{}

	journal  journal
	activity activity
	// stopReason is set if the worker ends the execution itself, which ends wanted.
	stopReason atomic.Pointer[string]
	wanted     context.Context
	abandon    context.CancelFunc
	// finished is closed when the ending is in the ledger and nothing is left on the machine.
	finished chan struct{}

	// lifecycle is held through activating and saving.
	lifecycle *semaphore.Weighted
	// snapshotting is taken first for a save that callers can ask for at will, so that a queue of those delays no operation.
	snapshotting *semaphore.Weighted
	saved        *pb.Manifest
	held         atomic.Bool

	keysMu      sync.Mutex
	keysVersion int64
}

func (w *Worker) newExecution(r record) *execution {
	e := &execution{
		dir: filepath.Join(w.config.Dir, executionsDir, r.Route.Sandbox), record: r, process: goneProcess(),
		lifecycle: semaphore.NewWeighted(1), snapshotting: semaphore.NewWeighted(1), started: make(chan struct{}), finished: make(chan struct{}),
		journal: journal{control: w.config.Control, execution: &pb.Execution{Sandbox: r.Route.Sandbox, Generation: r.Route.Generation}},
	}
	e.wanted, e.abandon = context.WithCancel(w.life)
	e.current.Store(&r.Route)
	e.activity.touch()
	return e
}

func (e *execution) route() identity.Route { return *e.current.Load() }

// connect makes every new connection to the host verify its processes first.
func (e *execution) connect(processes evidence.Sandbox) {
	e.record.Processes = &processes
	e.transport = &http.Transport{
		DisableCompression: true, MaxIdleConnsPerHost: 16, IdleConnTimeout: 30 * time.Second, MaxResponseHeaderBytes: 16 << 10,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := processes.Dial(ctx, filepath.Join(e.dir, hostDir, bootlink.BridgeSocket))
			if err == nil {
				return conn, nil
			}
			// Nothing has been sent. A host that fails the checks because it is dying is no impostor.
			select {
			case <-e.process.exited:
				return nil, identity.ErrRefreshRoute
			case <-time.After(retryPause):
				return nil, err
			}
		},
	}
	e.host = pb.NewHostServiceClient(guard.Caller{Transport: e.transport}, hostURL, connect.WithReadMaxBytes(layout.MaxMessage))
}

func (e *execution) running() bool { return isClosed(e.started) && !isClosed(e.process.exited) }

func (e *execution) serving() bool { return e.running() && e.stopReason.Load() == nil }

// shareKeys brings the host's keys up to date, so that it knows any key that the worker has accepted.
func (e *execution) shareKeys(ctx context.Context, keys *pb.KeySet) error {
	e.keysMu.Lock()
	defer e.keysMu.Unlock()
	if e.keysVersion >= keys.GetVersion() {
		return nil
	}
	_, err := e.host.SetKeys(ctx, keys)
	if err == nil {
		e.keysVersion = keys.GetVersion()
	}
	return err
}

// stop leaves an execution that is being launched to its launch.
func (e *execution) stop(reason string) {
	e.stopReason.CompareAndSwap(nil, &reason)
	if e.abandon(); isClosed(e.started) {
		e.process.kill()
		// The kernel would be killed only once the host had closed its link, and each end of that takes Linux some 10 ms.
		if processes := e.record.Processes; processes != nil && !isClosed(e.process.exited) {
			processes.Kernel.Kill()
		}
	}
}

// tend carries the journal to the ledger while the host lives, and then
// clears up after it. If ctx ends first, the next worker takes over.
func (w *Worker) tend(ctx context.Context, e *execution) {
	defer e.letGo()
	alive, died := context.WithCancel(ctx)
	defer died()
	go func() {
		select {
		case <-e.process.exited:
			died()
		case <-alive.Done():
		}
	}()
	if e.record.Asks && e.running() {
		w.routines.Go(func() { w.carryQuestions(alive, e) })
	}
	for e.running() && alive.Err() == nil {
		err := e.journal.flush(alive, nil)
		if err == nil {
			_, err = e.host.AwaitJournal(alive, &pb.AwaitJournalRequest{Offset: e.journal.reported()})
		}
		if err != nil {
			pause(alive, retryPause)
		} else {
			e.activity.touch()
		}
		pause(alive, gatherPause)
	}
	for ending := w.ending(e); ctx.Err() == nil; {
		e.stop(ending.GetReason())
		err := e.journal.flush(ctx, ending)
		if err == nil {
			err = errors.Join(cgroup.Remove(e.record.Cgroups), os.RemoveAll(e.dir))
		}
		if err == nil {
			w.retire(e)
			return
		}
		w.config.Log.Warn("cannot clear up after an execution yet", "sandbox", e.route().Sandbox, "error", err)
		pause(ctx, retryPause)
	}
}

func (w *Worker) ending(e *execution) *pb.Ending {
	switch stopped := e.stopReason.Load(); {
	case e.record.BootID != w.bootID:
		return &pb.Ending{Reason: "its machine restarted", Gap: true}
	case e.launchErr != nil:
		_, damaged := errors.AsType[*shelf.Damage](e.launchErr)
		return &pb.Ending{Reason: e.launchErr.Error(), Inert: !e.record.Activated, Damaged: damaged}
	case !e.record.Activated:
		return &pb.Ending{Reason: "its worker stopped while it was starting", Inert: true}
	case cgroup.RanOutOfMemory(e.record.Cgroups):
		return &pb.Ending{Reason: "it exceeded its memory limit"}
	case stopped != nil:
		return &pb.Ending{Reason: *stopped}
	}
	return &pb.Ending{Reason: cmp.Or(lastWords(e.dir, 1), "its host died")}
}

func (e *execution) letGo() {
	e.abandon()
	e.process.forget()
	e.journal.file.Close()
	if e.link.UnixConn != nil {
		e.link.Close()
	}
	if e.transport != nil {
		e.transport.CloseIdleConnections()
	}
}

func pause(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}

func isClosed(channel chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
