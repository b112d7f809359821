// Package control is the control plane: it authorises callers, decides, records, signs and routes.
package control

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/backup"
	"github.com/writ-sandbox/writ/internal/control/blobs"
	"github.com/writ-sandbox/writ/internal/control/broker"
	"github.com/writ-sandbox/writ/internal/control/catalog"
	"github.com/writ-sandbox/writ/internal/control/commands"
	"github.com/writ-sandbox/writ/internal/control/files"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/intake"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/pods"
	"github.com/writ-sandbox/writ/internal/control/ports"
	"github.com/writ-sandbox/writ/internal/control/quota"
	"github.com/writ-sandbox/writ/internal/control/retention"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/runs"
	"github.com/writ-sandbox/writ/internal/control/signin"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/control/telemetry"
	"github.com/writ-sandbox/writ/internal/control/templates"
	"github.com/writ-sandbox/writ/internal/control/terms"
	"github.com/writ-sandbox/writ/internal/control/volumes"
	"github.com/writ-sandbox/writ/internal/control/webhook"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
)

// Config describes a control plane.
type Config struct {
	// Database is as store.Open takes it, and Blobs as blobs.Open does. MasterKey is a file, which is made if it is missing.
	Database, Blobs, MasterKey string
	DefaultPolicy              string
	// Scratch is a directory on disk for the images that are being made.
	Scratch string
	// Volumes is the directory that has them, or empty.
	Volumes string
	Local   *catalog.Local
	// Webhook announces escalations that wait, unless it is nil.
	Webhook *webhook.Sender
	// PublicURL is where people reach the API and the console.
	PublicURL string
	// SignIn is nil without a provider.
	SignIn          *signin.Config
	SessionLifetime time.Duration
	// Retain is how long a run is kept after its end, or zero for ever. Archive, as blobs.Open takes it, then gets its ledger.
	Retain  time.Duration
	Archive string
	// Traces is nil without a collector.
	Traces trace.TracerProvider
	// Cluster gives pods, unless it is nil.
	Cluster pods.Cluster
	// Dial reaches workers.
	Dial   mtls.Dial
	Timing fleet.Timing
	Log    *slog.Logger
}

// Plane is the parts that doors call.
type Plane struct {
	Keys      access.Keys
	Catalog   catalog.Catalog
	Runs      runs.Runs
	Sandboxes *lifecycle.Lifecycle
	Steps     *broker.Broker
	Commands  commands.Commands
	Files     files.Files
	Ports     ports.Ports
	Tokens    access.Tokens
	Volumes   volumes.Volumes
	Templates *templates.Templates
	Keyring   *keyring.Keyring
	Fleet     *fleet.Fleet
	Quotas    *quota.Limiter
	Backups   backup.Source
	Telemetry *telemetry.Telemetry
	// SignIn is nil without a provider.
	SignIn    *signin.Provider
	PublicURL string
	// Intake is what workers call, over a listener with Identity.
	Intake   intake.Intake
	Identity mtls.Identity
	Log      *slog.Logger
	// Stop hands this replica's operations to the others, or to the next.
	Stop context.CancelFunc

	life    context.Context
	store   *store.Store
	routes  *router.Router
	webhook *webhook.Sender
	// retention is nil if runs are kept for ever.
	retention *retention.Retention
}

// Open opens the stores and the keys.
func Open(ctx context.Context, config Config) (*Plane, error) {
	master, masterErr := keyring.OpenMaster(config.MasterKey)
	parts, partsErr := blobs.Open(ctx, config.Blobs)
	if err := cmp.Or(masterErr, partsErr); err != nil {
		return nil, err
	}
	db, err := store.Open(ctx, config.Database)
	if err != nil {
		return nil, err
	}
	p := &Plane{store: db, webhook: config.Webhook, Log: config.Log, PublicURL: config.PublicURL, Quotas: &quota.Limiter{Store: db}}
	if p.Keyring, err = keyring.Open(ctx, db, master); err == nil {
		p.Identity, err = p.Keyring.Control(), backup.Settle(ctx, db, p.Keyring)
	}
	if err == nil && config.SignIn != nil {
		p.SignIn, err = signin.New(*config.SignIn, master, config.Log)
	}
	var archive blobs.Store
	if err == nil && config.Archive != "" {
		archive, err = blobs.Open(ctx, config.Archive)
	}
	if err == nil && db.Shared() {
		err = requireSharedBlobs(ctx, db, parts)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	p.life, p.Stop = context.WithCancel(context.WithoutCancel(ctx))
	p.Fleet = fleet.New(db, p.Keyring, p.Identity, config.Dial, config.Timing)
	p.routes = &router.Router{Store: db, Keyring: p.Keyring, Fleet: p.Fleet}
	p.Keys = access.Keys{Store: db, SessionLifetime: config.SessionLifetime}
	p.Catalog = catalog.Catalog{Store: db, Master: master, Local: config.Local}
	compiled := terms.NewCache(db)
	p.Runs = runs.Runs{Store: db, Terms: compiled, Catalog: p.Catalog, Keyring: p.Keyring, DefaultPolicy: config.DefaultPolicy}
	p.Steps = &broker.Broker{Store: db, Terms: compiled, Catalog: p.Catalog, Router: p.routes}
	p.Sandboxes = &lifecycle.Lifecycle{Store: db, Runs: p.Runs, Broker: p.Steps, Router: p.routes, Provisioner: p.Fleet, Blobs: parts, Life: p.life}
	p.routes.Resume = p.Sandboxes.ResumeOnDemand
	p.Commands = commands.Commands{Store: db, Broker: p.Steps, Life: p.life}
	p.Files = files.Files{Store: db, Broker: p.Steps}
	p.Ports = ports.Ports{Store: db, Router: p.routes}
	p.Tokens = access.Tokens{Store: db, Master: master}
	p.Volumes = volumes.Volumes{Store: db, Master: master, Dir: config.Volumes}
	p.Templates = &templates.Templates{
		Store: db, Blobs: parts, Tokens: p.Tokens, Sandboxes: p.Sandboxes, Commands: p.Commands, Files: p.Files, Scratch: config.Scratch, Life: p.life, Log: p.Log,
	}
	p.Sandboxes.Launch = p.Templates.Launch
	p.Backups = backup.Source{Store: db, Blobs: parts, Master: master, Scratch: config.Scratch, Volumes: config.Volumes}
	if config.Retain > 0 {
		p.retention = &retention.Retention{Runs: p.Runs, Period: config.Retain, Archive: archive, Scratch: config.Scratch}
	}
	p.watch(config.Traces)
	p.Intake = intake.Intake{
		Store: db, Keyring: p.Keyring, Fleet: p.Fleet, Lifecycle: p.Sandboxes, Broker: p.Steps, Blobs: parts, Limiter: p.Quotas, Telemetry: p.Telemetry, Log: p.Log,
	}
	if config.Cluster != nil {
		roots := func() []byte { return p.Keyring.Keys().ClusterRoots }
		p.Intake.Pods = &pods.Pods{Store: db, Fleet: p.Fleet, Cluster: config.Cluster, Roots: roots, Log: p.Log}
		p.Sandboxes.Provisioner = p.Intake.Pods
	}
	return p, nil
}

func (p *Plane) watch(traces trace.TracerProvider) {
	t := telemetry.New(p.store, traces, p.Log)
	t.Count("route_refreshes_total", "Calls that a worker or a host refused, since their sandbox has another execution.", p.routes.Refreshes.Load)
	t.Count("route_denials_total", "Calls that a worker or a host refused, since it could not verify their grant or their sandbox.", p.routes.Denials.Load)
	t.Gauge("stream_leases", "Calls and streams that are bound to an execution.", p.routes.HeldLeases)
	t.Count("stream_leases_cancelled_total", "Calls and streams that were stopped, since their execution had been replaced.", p.routes.CancelledLeases.Load)
	t.Count("worker_leases_renewed_total", "Leases given to workers.", p.Fleet.Renewed.Load)
	t.Count("worker_leases_lapsed_total", "Workers whose leases were found to have run out.", p.Fleet.Lapsed.Load)
	p.Telemetry = t
}

// Close closes the store.
func (p *Plane) Close() error {
	p.Stop()
	p.Templates.Wait()
	p.Fleet.Close()
	return p.store.Close()
}
