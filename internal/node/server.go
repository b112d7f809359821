//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/control"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/pods"
	"github.com/writ-sandbox/writ/internal/control/ports"
	"github.com/writ-sandbox/writ/internal/control/signin"
	"github.com/writ-sandbox/writ/internal/control/telemetry"
	"github.com/writ-sandbox/writ/internal/control/webhook"
	"github.com/writ-sandbox/writ/internal/wire/durable"
	"github.com/writ-sandbox/writ/internal/worker"
	"github.com/writ-sandbox/writ/internal/worker/shelf"
	"github.com/writ-sandbox/writ/internal/worker/uplink"
)

// ServeOptions describe a server. What is left empty has a default.
type ServeOptions struct {
	Listen, DataDir, DefaultPolicy string
	// Without these, a server that listens beyond loopback makes its own certificate.
	TLSCert, TLSKey string
	// WebhookURL is told of escalations that wait, in messages signed with WebhookSecret.
	WebhookURL, WebhookSecret string
	// Replicas share all three.
	Database, Blobs, MasterKey string
	// PortsURL is where service ports are reached, with * for PORT-SANDBOX.
	PortsURL string
	// Kubernetes names an installation whose pods run sandboxes. AdminKey is a file with the first key.
	Kubernetes, AdminKey string
	// PublicURL is where people reach it, if that is not where it listens.
	PublicURL string
	// These are as signin.Config has them.
	Issuer, ClientID, ClientSecret, GroupsClaim, NameClaim string
	Roles, Scopes                                          []string
	SessionLifetime                                        time.Duration
	// Retain and Archive are as control.Config has them. Traces is a collector's URL.
	Retain          time.Duration
	Archive, Traces string
	// The rest is about its own worker, and about all workers.
	NoWorker                           bool
	Substrate                          string
	WorkerListen, WorkerAdvertise      string
	Slots, Pool                        int64
	Lease, GiveUp, CertificateLifetime time.Duration
	Log                                *slog.Logger
}

// Server is a running writ serve.
type Server struct {
	URL, Console string
	// AdminKeyFile is empty if another replica has made the first key.
	AdminKeyFile string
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
		return nil, errors.Join(err, s.node.close())
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, options ServeOptions) error {
	dir, err := orStateDir(options.DataDir, serverDir)
	if err == nil {
		dir, err = s.node.claim(dir)
	}
	if err != nil {
		return err
	}
	config, err := planeConfig(dir, options)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", options.Listen)
	if err != nil {
		return err
	}
	host, err := s.locate(listener.Addr(), options)
	if err == nil {
		err = s.connect(ctx, &config, options)
	}
	if err == nil {
		err = s.node.openPlane(ctx, dir, config)
	}
	if err == nil {
		err = s.startOn(ctx, listener, host, dir, options)
	}
	if err != nil {
		listener.Close()
	}
	return err
}

func planeConfig(dir string, options ServeOptions) (config control.Config, err error) {
	config = control.Config{
		Database: options.Database, Blobs: options.Blobs, MasterKey: options.MasterKey, DefaultPolicy: options.DefaultPolicy,
		SessionLifetime: options.SessionLifetime, Retain: options.Retain, Archive: options.Archive,
		Timing: fleet.Timing{Lease: options.Lease, GiveUp: options.GiveUp, Certificate: options.CertificateLifetime},
	}
	if options.Database == "" && !options.NoWorker {
		config.Volumes = filepath.Join(dir, volumesDir)
	}
	if config.Database != "" && (config.MasterKey == "" || config.Blobs == "") {
		// Replicas on one machine then agree without being told.
		if dir, err = stateDir(""); err == nil {
			err = os.MkdirAll(dir, 0o700)
		}
		config.Blobs = cmp.Or(config.Blobs, filepath.Join(dir, snapshotsDir))
	}
	config.MasterKey = cmp.Or(config.MasterKey, filepath.Join(dir, masterKeyFile))
	if err == nil && options.DefaultPolicy != "" {
		err = ids.CheckName("policy", options.DefaultPolicy)
	}
	if err == nil && options.WebhookURL != "" {
		config.Webhook, err = webhook.New(options.WebhookURL, options.WebhookSecret)
	}
	if err == nil && options.Kubernetes != "" {
		config.Cluster, err = pods.InCluster(options.Kubernetes)
	}
	return config, err
}

// connect completes what ties the server to other services.
func (s *Server) connect(ctx context.Context, config *control.Config, options ServeOptions) error {
	config.PublicURL = strings.TrimSuffix(cmp.Or(options.PublicURL, s.URL), "/")
	if parsed, err := url.Parse(config.PublicURL); err != nil || parsed.Hostname() == "" || ports.IsHost(parsed.Host) ||
		(config.PublicURL != "https://"+parsed.Host && config.PublicURL != "http://"+parsed.Host) {
		return errors.New("--public-url needs a URL without a path, such as https://writ.example.com")
	}
	if s.Console = config.PublicURL + "/console/"; config.Webhook != nil {
		config.Webhook.Console = s.Console
	}
	if options.Issuer != "" {
		config.SignIn = &signin.Config{
			Issuer: options.Issuer, ClientID: options.ClientID, ClientSecret: options.ClientSecret, RedirectURL: s.Console,
			Roles: options.Roles, Scopes: options.Scopes, GroupsClaim: options.GroupsClaim, NameClaim: options.NameClaim,
		}
	}
	traces, err := telemetry.Export(ctx, options.Traces, s.node.log)
	if traces != nil {
		config.Traces, s.node.closers = traces, append(s.node.closers, func() error {
			// A collector that is down must not hold up a restart.
			ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
			defer cancel()
			_ = traces.Shutdown(ctx)
			return nil
		})
	}
	return err
}

func (s *Server) startOn(ctx context.Context, listener net.Listener, host, dir string, options ServeOptions) error {
	config, portsURL, err := s.secure(host, dir, options)
	if err == nil && !options.NoWorker {
		err = s.startWorker(ctx, dir, options)
	}
	if err != nil {
		return err
	}
	if err := s.bootstrap(ctx, dir, options.AdminKey); err != nil {
		return err
	}
	s.node.sweep()
	s.node.serveAll(listener, config, portsURL)
	return nil
}

// bootstrap gives the operator a key if there is none: the one in a file, or else a new one.
func (s *Server) bootstrap(ctx context.Context, dir, given string) error {
	if s.AdminKeyFile = given; given != "" {
		secret, err := os.ReadFile(given)
		if err == nil {
			err = s.node.plane.Keys.Seed(ctx, string(secret))
		}
		if err != nil {
			return fmt.Errorf("--admin-key: %w", err)
		}
		return nil
	}
	keyFile := filepath.Join(dir, "admin.key")
	err := s.node.plane.Keys.Bootstrap(ctx, func(secret string) error { return durable.Replace(keyFile, []byte(secret+"\n")) })
	if _, missing := os.Stat(keyFile); missing == nil {
		s.AdminKeyFile = keyFile
	}
	return err
}

func (s *Server) startWorker(ctx context.Context, dir string, options ServeOptions) error {
	credentials, err := uplink.Load(filepath.Join(dir, credentialsFile))
	if err != nil {
		return err
	}
	config, at := worker.Config{Substrate: options.Substrate, Dir: dir, Slots: options.Slots, Pool: options.Pool, Volumes: s.node.plane.Volumes.Dir}, Listening{options.WorkerListen, options.WorkerAdvertise}
	if options.Blobs == "" && options.Database == "" {
		config.Shelf = shelf.Linked(filepath.Join(dir, snapshotsDir))
	}
	// Other replicas reach the worker where they could reach the API.
	if host, _, _ := net.SplitHostPort(options.Listen); at.Listen == "" && options.Database != "" {
		at.Listen = net.JoinHostPort(host, "0")
	}
	at.Listen = cmp.Or(at.Listen, loopback)
	if err = s.node.startOwnWorker(ctx, credentials, config, at); err == nil {
		s.Unenforced = s.node.worker.Unenforced()
	}
	return err
}

// Close finishes the calls that are under way, and leaves running sandboxes for the next server.
func (s *Server) Close() error {
	s.node.fromCallers.End()
	s.node.plane.Fleet.LengthenLeases()
	s.node.retireWorker()
	s.node.fromWorkers.End()
	return s.node.close()
}
