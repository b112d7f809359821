//go:build linux

// Package node wires a control plane, its doors and a worker together in one
// process. They speak over mTLS with grants, as they would across machines.
package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/control"
	"github.com/writ-sandbox/writ/internal/wire/grace"
	"github.com/writ-sandbox/writ/internal/worker"
	"github.com/writ-sandbox/writ/internal/worker/shelf"
	"github.com/writ-sandbox/writ/internal/worker/uplink"
)

const loopback = "127.0.0.1:0"

// What a data directory holds, besides its worker's state.
const (
	databaseFile    = "writ.db"
	masterKeyFile   = "master.key"
	snapshotsDir    = "snapshots"
	volumesDir      = "volumes"
	credentialsFile = "worker.json"
)

var errInUse = errors.New("is in use by another Writ")

// node is the running parts.
type node struct {
	plane  *control.Plane
	worker *worker.Worker
	log    *slog.Logger
	// These let the calls that are under way finish before a planned stop.
	fromCallers, fromWorkers, fromControl grace.Period
	// closers run in reverse.
	closers []func() error
}

// lock keeps other processes out of a directory until this one closes it, or dies.
func lock(dir string) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		file.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("%s %w", dir, errInUse)
		}
		return nil, err
	}
	return file, nil
}

// claim makes and locks a data directory, and returns its absolute path.
func (n *node) claim(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return "", err
	}
	locked, err := lock(dir)
	if err == nil {
		n.closers = append(n.closers, locked.Close)
	}
	return dir, err
}

// within keeps in a directory what the configuration gives no other place.
func within(dir string, config control.Config) control.Config {
	config.Database, config.Blobs = cmp.Or(config.Database, filepath.Join(dir, databaseFile)), cmp.Or(config.Blobs, filepath.Join(dir, snapshotsDir))
	return config
}

// openPlane is for a directory that is locked.
func (n *node) openPlane(ctx context.Context, dir string, config control.Config) (err error) {
	config = within(dir, config)
	config.Dial, config.Log, config.Scratch = new(net.Dialer).DialContext, n.log, dir
	if n.plane, err = control.Open(ctx, config); err == nil {
		n.closers = append(n.closers, n.plane.Close)
	}
	return err
}

// startOwnWorker joins a worker to this process's control plane, which needs no token.
func (n *node) startOwnWorker(ctx context.Context, credentials uplink.Credentials, config worker.Config, at Listening) error {
	publicKey, err := credentials.PublicKey()
	if err != nil {
		return err
	}
	if credentials.Name, credentials.Certificates, err = n.plane.Fleet.JoinLocal(ctx, publicKey); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", loopback)
	if err != nil {
		return err
	}
	n.serve(tls.NewListener(listener, n.plane.Identity.ControlServer()), n.plane.Intake.Handler())
	config.Name, credentials.Root = credentials.Name, n.plane.Keyring.Keys().ClusterRoots
	link, err := uplink.New(credentials, []string{listener.Addr().String()})
	if err != nil {
		return err
	}
	return n.startWorker(ctx, link, config, at)
}

func (n *node) startWorker(ctx context.Context, link *uplink.Uplink, config worker.Config, at Listening) (err error) {
	if config.HostBinary, config.GuestBinary, err = Binaries(); err != nil {
		return err
	}
	if config.Control, config.Log = link, n.log; config.Shelf == nil {
		config.Shelf = shelf.Retrying{Shelf: shelf.Remote{Control: link}}
	}
	if n.worker, err = worker.New(config); err != nil {
		return err
	}
	n.closers = append(n.closers, func() error { n.worker.Close(); link.Close(); return nil })
	listener, address, err := at.open()
	if err != nil {
		return err
	}
	n.serve(tls.NewListener(listener, link.Identity.WorkerServer()), n.fromControl.Admit(n.worker.Handler(), grace.Unavailable))
	const patience = time.Minute
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return n.worker.Join(ctx, address)
}

// retireWorker lets the calls that its worker has taken finish, while the control plane holds the others.
func (n *node) retireWorker() {
	if n.worker != nil {
		n.worker.AnnounceRestart()
		n.fromControl.End()
	}
}

func (n *node) sweep() {
	var sweeping sync.WaitGroup
	sweeping.Go(n.plane.Sweep)
	n.closers = append(n.closers, func() error { n.plane.Stop(); sweeping.Wait(); return nil })
}

func (n *node) close() (err error) {
	if n.plane != nil {
		n.plane.Stop()
	}
	for _, closer := range slices.Backward(n.closers) {
		err = errors.Join(err, closer())
	}
	n.closers = nil
	return err
}
