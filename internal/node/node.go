//go:build linux

// Package node wires a control plane, its API and a worker together in one
// process. They speak over mTLS with grants, as they would across machines.
package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/api/rest"
	"github.com/writ-sandbox/writ/internal/control"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/worker"
)

const (
	localWorker   = "local"
	loopback      = "127.0.0.1:0"
	databaseFile  = "writ.db"
	masterKeyFile = "master.key"
)

var errInUse = errors.New("is in use by another Writ")

// node is the running parts.
type node struct {
	plane  *control.Plane
	worker *worker.Worker
	log    *slog.Logger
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

// start brings up the control plane and the worker in a directory that the caller has locked.
func (n *node) start(ctx context.Context, dir string, planeConfig control.Config, workerConfig worker.Config) (err error) {
	planeConfig.Database, planeConfig.Log = filepath.Join(dir, databaseFile), n.log
	if n.plane, err = control.Open(ctx, planeConfig); err != nil {
		return err
	}
	n.closers = append(n.closers, n.plane.Close)
	controlAddress, err := n.serveOnLoopback(n.plane.Intake.Handler(), n.plane.Identity.ControlServer())
	if err != nil {
		return err
	}
	workerConfig.Name, workerConfig.Dir, workerConfig.Log = localWorker, filepath.Join(dir, "executions"), n.log
	if err := n.startWorker(ctx, controlAddress, workerConfig); err != nil {
		return err
	}
	sweepCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var sweeping sync.WaitGroup
	sweeping.Go(func() { n.plane.Sweep(sweepCtx) })
	n.closers = append(n.closers, func() error { stop(); sweeping.Wait(); return nil })
	return nil
}

func (n *node) startWorker(ctx context.Context, controlAddress string, config worker.Config) error {
	identity, err := n.plane.Keyring.Keys().Identity(mtls.WorkerName(config.Name))
	if err != nil {
		return err
	}
	if config.HostBinary, config.GuestBinary, err = Binaries(); err != nil {
		return err
	}
	transport := identity.Transport(mtls.ControlName)
	config.Control = pb.NewControlServiceClient(&http.Client{Transport: transport}, "https://"+controlAddress)
	if n.worker, err = worker.New(config); err != nil {
		return err
	}
	n.closers = append(n.closers, func() error { n.worker.Close(); transport.CloseIdleConnections(); return nil })
	address, err := n.serveOnLoopback(n.worker.Handler(), identity.WorkerServer())
	if err != nil {
		return err
	}
	const patience = time.Minute
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return n.worker.Join(ctx, address)
}

func (n *node) serveOnLoopback(handler http.Handler, config *tls.Config) (address string, err error) {
	listener, err := net.Listen("tcp", loopback)
	if err != nil {
		return "", err
	}
	n.serve(listener, handler, config)
	return listener.Addr().String(), nil
}

func (n *node) serveAPI(listener net.Listener, config *tls.Config) {
	n.serve(listener, rest.Handler(n.plane), config)
}

// serve runs a server until close, which cuts its connections and waits for its handlers.
func (n *node) serve(listener net.Listener, handler http.Handler, config *tls.Config) {
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	var serving sync.RWMutex
	server := &http.Server{
		ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(n.log.Handler(), slog.LevelDebug),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !serving.TryRLock() {
				panic(http.ErrAbortHandler)
			}
			defer serving.RUnlock()
			handler.ServeHTTP(w, r)
		}),
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			n.log.Error("a listener has failed", "address", listener.Addr(), "error", err)
		}
	}()
	n.closers = append(n.closers, func() error {
		defer serving.Lock()
		return server.Close()
	})
}

func (n *node) close() (err error) {
	for _, closer := range slices.Backward(n.closers) {
		err = errors.Join(err, closer())
	}
	n.closers = nil
	return err
}
