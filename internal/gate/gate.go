//go:build linux

// Package gate stands between an arm and everything else. It is a member of the fleet
// like a worker: it holds a lease, verifies grants, and journals what it lets pass.
package gate

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/certs"
	"github.com/writ-sandbox/writ/internal/gate/arm"
	"github.com/writ-sandbox/writ/internal/gate/door"
	"github.com/writ-sandbox/writ/internal/gate/pilot"
	"github.com/writ-sandbox/writ/internal/gate/rosbridge"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/worker/uplink"
)

// patience is how long the gate waits for the arm or for the control plane.
const patience = 10 * time.Second

// Config describes a gate.
type Config struct {
	// Name is the arm's, and the gate's in the fleet.
	Name, Tenant string
	Description  *arm.Description
	// ControllerURL is the arm's rosbridge. Dir has the journal, and is this gate's alone.
	ControllerURL, Dir string
	Control            *uplink.Uplink
	Log                *slog.Logger
}

// Gate guards one arm.
type Gate struct {
	config  Config
	arms    pb.ArmServiceClient
	pilot   *pilot.Pilot
	door    *door.Door
	member  member
	journal *logbook
	// Hosts know the gate by a root that lasts as long as the process.
	root certs.Issuer
	leaf tls.Certificate

	life     context.Context
	end      context.CancelFunc
	routines sync.WaitGroup
}

// New returns a gate that has yet to Join.
func New(config Config) (*Gate, error) {
	g := &Gate{config: config, arms: pb.NewArmServiceClient(config.Control, mtls.ControlURL), member: member{dismissed: make(chan error, 1)}}
	g.life, g.end = context.WithCancel(context.Background())
	var err error
	if g.root, err = certs.NewRoot("Writ gate", time.Now()); err == nil {
		g.leaf, err = g.root.Leaf(capability.ArmHost(config.Name), time.Now())
	}
	g.journal = &logbook{arms: g.arms, dir: config.Dir}
	g.pilot = pilot.New(pilot.Config{
		Name: config.Name, Description: config.Description, URL: config.ControllerURL, Record: g.record, Leased: g.member.leased,
		Publish: func(m rosbridge.Message) { g.door.Publish(m) },
	})
	g.door = door.New(g.pilot)
	return g, err
}

// TLS serves hosts under the arm's name, and under any other the control plane alone.
func (g *Gate) TLS() *tls.Config {
	config := g.config.Control.Identity.WorkerServer()
	forControl := config.GetConfigForClient
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if hello.ServerName == capability.ArmHost(g.config.Name) {
			return &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{g.leaf}}, nil
		}
		return forControl(hello)
	}
	return config
}

// Handler must be served with TLS.
func (g *Gate) Handler() http.Handler {
	_, forControl := pb.NewGateServiceHandler(service{g}, guard.Uncompressed, connect.WithReadMaxBytes(rosbridge.MaxMessage))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
			forControl.ServeHTTP(w, r)
		} else {
			g.door.ServeHTTP(w, r)
		}
	})
}

// Join returns once the arm is at rest, an earlier gate's journal is in the ledger, and there is a lease.
func (g *Gate) Join(ctx context.Context, address string) error {
	g.routines.Go(func() { g.pilot.Run(g.life) })
	if err := g.journal.takeOver(ctx); err != nil {
		return fmt.Errorf("report the last journal: %w", err)
	}
	if err := g.awaitArm(ctx); err != nil {
		return fmt.Errorf("%s: %w", g.config.ControllerURL, err)
	}
	g.member.enlistment = &pb.ArmEnlistment{Tenant: g.config.Tenant, Address: address, RootCertificate: g.root.PEM()}
	if err := g.renew(ctx); err != nil {
		return fmt.Errorf("register with the control plane: %w", err)
	}
	g.routines.Go(g.keepLease)
	g.routines.Go(g.keepReporting)
	return nil
}

func (g *Gate) awaitArm(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		if err := g.pilot.Ready(); err == nil || !pause(ctx, 10*time.Millisecond) {
			return err
		}
	}
}

// Dismissed gives the reason when the gate has been removed from the fleet.
func (g *Gate) Dismissed() <-chan error { return g.member.dismissed }

// Close brings the arm to rest first.
func (g *Gate) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	err := g.pilot.End(ctx, math.MaxInt64, pilot.Shutdown)
	_ = g.journal.flush(ctx) // or else the next gate will
	g.end()
	g.routines.Wait()
	return errors.Join(err, g.journal.close())
}

func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}
