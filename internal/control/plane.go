// Package control is the control plane: it authorises callers, decides, records, signs and routes.
package control

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/writ-sandbox/writ/internal/control/access"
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
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/runs"
	"github.com/writ-sandbox/writ/internal/control/store"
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
	p := &Plane{store: db, webhook: config.Webhook, Log: config.Log}
	if p.Keyring, err = keyring.Open(ctx, db, master); err == nil {
		p.Identity, err = p.Keyring.Keys().Identity(mtls.ControlName)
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
	p.Keys = access.Keys{Store: db}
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
		Store: db, Blobs: parts, Master: master, Sandboxes: p.Sandboxes, Commands: p.Commands, Files: p.Files, Scratch: config.Scratch, Life: p.life, Log: p.Log,
	}
	p.Sandboxes.Launch = p.Templates.Launch
	p.Intake = intake.Intake{Store: db, Keyring: p.Keyring, Fleet: p.Fleet, Lifecycle: p.Sandboxes, Broker: p.Steps, Blobs: parts, Log: p.Log}
	if config.Cluster != nil {
		p.Intake.Pods = &pods.Pods{Store: db, Fleet: p.Fleet, Cluster: config.Cluster, Root: p.Keyring.Keys().Cluster.CertificateDER, Log: p.Log}
		p.Sandboxes.Provisioner = p.Intake.Pods
	}
	return p, nil
}

// Close closes the store.
func (p *Plane) Close() error {
	p.Stop()
	p.Templates.Wait()
	p.Fleet.Close()
	return p.store.Close()
}
