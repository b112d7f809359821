// Package control is the control plane: it authorises callers, decides, records, signs and routes.
package control

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/broker"
	"github.com/writ-sandbox/writ/internal/control/catalog"
	"github.com/writ-sandbox/writ/internal/control/commands"
	"github.com/writ-sandbox/writ/internal/control/files"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/intake"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/runs"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/control/terms"
	"github.com/writ-sandbox/writ/internal/control/webhook"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
)

// Config describes a control plane.
type Config struct {
	// Database and MasterKey are absolute paths. Both files are made if they are missing.
	Database, MasterKey string
	DefaultPolicy       string
	Local               *catalog.Local
	// Webhook announces escalations that wait, unless it is nil.
	Webhook *webhook.Sender
	Log     *slog.Logger
}

// Plane is the parts that doors call.
type Plane struct {
	Keys      access.Keys
	Catalog   catalog.Catalog
	Runs      runs.Runs
	Sandboxes lifecycle.Lifecycle
	Steps     *broker.Broker
	Commands  commands.Commands
	Files     files.Files
	Keyring   *keyring.Keyring
	Fleet     *fleet.Fleet
	// Intake is what workers call, over a listener with Identity.
	Intake   intake.Intake
	Identity mtls.Identity
	Log      *slog.Logger

	store   *store.Store
	webhook *webhook.Sender
}

// Open opens the store and the keys.
func Open(ctx context.Context, config Config) (*Plane, error) {
	master, err := keyring.OpenMaster(config.MasterKey)
	if err != nil {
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
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	p.Fleet = fleet.New(p.Identity)
	routes := router.Router{Keyring: p.Keyring, Fleet: p.Fleet}
	p.Keys = access.Keys{Store: db}
	p.Catalog = catalog.Catalog{Store: db, Master: master, Local: config.Local}
	compiled := terms.NewCache(db)
	p.Runs = runs.Runs{Store: db, Terms: compiled, Catalog: p.Catalog, Keyring: p.Keyring, DefaultPolicy: config.DefaultPolicy}
	p.Steps = &broker.Broker{Store: db, Terms: compiled, Catalog: p.Catalog, Router: routes}
	p.Sandboxes = lifecycle.Lifecycle{Store: db, Runs: p.Runs, Broker: p.Steps, Router: routes, Provisioner: p.Fleet}
	p.Commands = commands.Commands{Store: db, Broker: p.Steps}
	p.Files = files.Files{Store: db, Broker: p.Steps}
	p.Intake = intake.Intake{Store: db, Keyring: p.Keyring, Fleet: p.Fleet, Lifecycle: p.Sandboxes, Broker: p.Steps}
	return p, nil
}

// RotateGrantKey replaces the key that signs grants, and returns the new one's ID.
func (p *Plane) RotateGrantKey(ctx context.Context, caller access.Caller) (string, error) {
	if err := caller.RequireOperator("rotate signing keys"); err != nil {
		return "", err
	}
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return p.Keyring.Rotate(ctx, p.Fleet.AwaitKeys)
}

// Workers lists the workers.
func (p *Plane) Workers(caller access.Caller) ([]fleet.Worker, error) {
	if err := caller.RequireOperator("list workers"); err != nil {
		return nil, err
	}
	return p.Fleet.Workers(), nil
}

// Close closes the store.
func (p *Plane) Close() error {
	for _, worker := range p.Fleet.Workers() {
		worker.Transport.CloseIdleConnections()
	}
	return p.store.Close()
}
