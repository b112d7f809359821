//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	"github.com/writ-sandbox/writ/internal/control"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/webhook"
	"github.com/writ-sandbox/writ/internal/wire/durable"
	"github.com/writ-sandbox/writ/internal/worker"
)

// ServeOptions describe a server.
type ServeOptions struct {
	Listen, DataDir, DefaultPolicy string
	// Without these, a server that listens beyond loopback makes its own certificate.
	TLSCert, TLSKey string
	// WebhookURL is told of escalations that wait, in messages signed with WebhookSecret.
	WebhookURL, WebhookSecret string
	Log                       *slog.Logger
}

// Server is a running writ serve.
type Server struct {
	URL, AdminKeyFile string
	// CAFile is what clients must trust, if the server made its own certificate.
	CAFile string
	// Unenforced names the limits that this machine does not let it enforce.
	Unenforced []string

	node node
}

// Serve returns once the server is listening, with the sandboxes of an earlier one taken over.
func Serve(ctx context.Context, options ServeOptions) (*Server, error) {
	s := &Server{node: node{log: cmp.Or(options.Log, slog.Default())}}
	if err := s.start(ctx, options); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, options ServeOptions) error {
	dir, err := filepath.Abs(options.DataDir)
	if err == nil && options.DefaultPolicy != "" {
		err = ids.CheckName("policy", options.DefaultPolicy)
	}
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return err
	}
	locked, err := lock(dir)
	if err != nil {
		return err
	}
	s.node.closers = append(s.node.closers, locked.Close)
	listener, err := net.Listen("tcp", options.Listen)
	if err != nil {
		return err
	}
	if err := s.startOn(ctx, listener, dir, options); err != nil {
		listener.Close()
		return err
	}
	return nil
}

func (s *Server) startOn(ctx context.Context, listener net.Listener, dir string, options ServeOptions) error {
	planeConfig := control.Config{MasterKey: filepath.Join(dir, masterKeyFile), DefaultPolicy: options.DefaultPolicy}
	var err error
	if options.WebhookURL != "" {
		if planeConfig.Webhook, err = webhook.New(options.WebhookURL, options.WebhookSecret); err != nil {
			return err
		}
	}
	if err := s.node.start(ctx, dir, planeConfig, worker.Config{}); err != nil {
		return err
	}
	s.Unenforced, s.AdminKeyFile = s.node.worker.Unenforced(), filepath.Join(dir, "admin.key")
	err = s.node.plane.Keys.Bootstrap(ctx, func(secret string) error { return durable.Replace(s.AdminKeyFile, []byte(secret+"\n")) })
	if err != nil {
		return err
	}
	config, err := s.secure(listener.Addr(), dir, options)
	if err == nil {
		s.node.serveAPI(listener, config)
	}
	return err
}

// Close leaves running sandboxes for the next server.
func (s *Server) Close() error { return s.node.close() }
