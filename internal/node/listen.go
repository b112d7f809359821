//go:build linux

package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/writ-sandbox/writ/internal/api/e2b"
	"github.com/writ-sandbox/writ/internal/api/rest"
	"github.com/writ-sandbox/writ/internal/control/ports"
	"github.com/writ-sandbox/writ/internal/wire/grace"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
)

// Listening says where a worker takes the control plane's calls.
type Listening struct {
	// Listen is an address, and Advertise the host, or host and port, by which replicas reach it if that differs.
	Listen, Advertise string
}

func (l Listening) open() (_ net.Listener, address string, err error) {
	listener, err := net.Listen("tcp", l.Listen)
	if err != nil {
		return nil, "", err
	}
	host, port, err := net.SplitHostPort(listener.Addr().String())
	if _, _, withoutPort := net.SplitHostPort(l.Advertise); withoutPort == nil {
		return listener, l.Advertise, err
	}
	if err == nil && l.Advertise == "" && net.ParseIP(host).IsUnspecified() {
		host, err = os.Hostname()
	}
	return listener, net.JoinHostPort(cmp.Or(l.Advertise, host), port), err
}

// serve runs a server until close, which cuts its connections and waits for its handlers.
func (n *node) serve(listener net.Listener, handler http.Handler) {
	var serving sync.RWMutex
	// Closing a server does not reach the connections that have become tunnels.
	open, cut := context.WithCancel(context.Background())
	server := &http.Server{
		ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog:    slog.NewLogLogger(n.log.Handler(), slog.LevelDebug),
		BaseContext: func(net.Listener) context.Context { return open },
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
		defer cut()
		return server.Close()
	})
}

// serveAll takes the API, service ports and workers on one listener. Without a configuration only workers speak TLS.
func (n *node) serveAll(listener net.Listener, config *tls.Config, portsURL ports.Template) {
	forWorkers := n.plane.Identity.ControlServer()
	if config == nil {
		listener = sniff(listener, forWorkers)
	} else {
		config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if hello.ServerName == mtls.ControlName {
				return forWorkers.GetConfigForClient(hello)
			}
			return nil, nil //nolint:nilnil // the API's own
		}
		listener = tls.NewListener(listener, config)
	}
	intake, doors := n.plane.Intake.Handler(), n.plane.Telemetry.Watch(e2b.Handler(n.plane, portsURL, rest.Handler(n.plane, portsURL)))
	intake, doors = n.fromWorkers.Admit(intake, grace.Unavailable), n.fromCallers.Admit(doors, rest.Restarting)
	n.serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS != nil && r.TLS.ServerName == mtls.ControlName {
			intake.ServeHTTP(w, r)
		} else {
			doors.ServeHTTP(w, r)
		}
	}))
}
