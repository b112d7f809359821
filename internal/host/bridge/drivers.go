package bridge

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/host/driver"
	"github.com/writ-sandbox/writ/internal/host/gateway"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

// Annex is the guest that a driver's programs run in.
type Annex struct {
	Guest  http.RoundTripper
	LinkFD int
	Driver driver.New
}

// seats are a sandbox's drivers.
type seats map[capability.Type]*driver.Seat

// seatDrivers configures each annex like the sandbox, but without its mounts.
func (b *Bridge) seatDrivers(ctx context.Context, settings *pb.ConfigureRequest, traffic *gateway.Gateway) (seats, error) {
	settings = proto.CloneOf(settings)
	settings.Mounts, settings.User, settings.Workdir = nil, "", ""
	all := seats{}
	for kind, annex := range b.config.Annexes {
		surroundings := driver.Surroundings{
			Annex: driver.Guest{Transport: annex.Guest}, Sandbox: driver.Guest{Transport: b.leased},
			Record: b.config.Journal.Record, RootCertificate: b.config.RootCertificate,
		}
		if _, err := surroundings.Annex.Scopes().Configure(ctx, settings); err != nil {
			return nil, fmt.Errorf("configure the %s's guest: %w", kind, err)
		}
		all[kind] = driver.NewSeat(kind, annex.Driver, surroundings)
		if err := traffic.AttachAnnex(annex.LinkFD, kind, all[kind].Owner); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (all seats) take(ctx context.Context, step string, authority capability.Authority) error {
	for kind, seat := range all {
		if capability.Names(authority.Allow, kind) {
			if err := seat.Take(ctx, step, authority); err != nil {
				return connect.NewError(connect.CodeAlreadyExists, err)
			}
		}
	}
	return nil
}

func (all seats) narrow(step string, authority capability.Authority) {
	for _, seat := range all {
		seat.Narrow(step, authority)
	}
}

func (all seats) cut(step string) {
	for _, seat := range all {
		seat.Cut(step)
	}
}

func (all seats) leave(ctx context.Context, step string) (err error) {
	for _, seat := range all {
		err = errors.Join(err, seat.Leave(ctx, step))
	}
	return err
}

// drive serves a connection to a driver, and reports whether the sandbox has that.
func (b *Bridge) drive(ctx context.Context, kind capability.Type, owner gateway.Owner, conn net.Conn) bool {
	seat := b.steps.Load().seats[kind]
	if seat != nil {
		seat.Serve(ctx, owner.Step, owner.Command, gatedConn{conn, func() error { return b.door.awaitTraffic(ctx) }})
	}
	return seat != nil
}

// connectDriver joins a caller from outside, whose grant names the step, to a driver.
func (b *Bridge) connectDriver(w http.ResponseWriter, r *http.Request) {
	kind, step, s := capability.Type(path.Base(r.URL.Path)), guard.Grant(r.Context()).Step, b.steps.Load()
	if s.seats[kind] == nil {
		relay.Fail(w, r, connect.CodeNotFound, fmt.Errorf("the sandbox has no %.20s, since its run's policy can grant none", kind))
		return
	}
	s.awaitGrant(r.Context(), step)
	leave := b.door.enter(w, r, false)
	if leave == nil {
		return
	}
	defer leave()
	if !s.isOpen(step) {
		relay.Fail(w, r, connect.CodeFailedPrecondition, errStepEnded)
	} else if caller, err := relay.AcceptTunnel(w); err == nil {
		defer caller.Close()
		b.drive(r.Context(), kind, gateway.Owner{Step: step}, caller)
	}
}

// gatedConn delivers nothing while no traffic may pass.
type gatedConn struct {
	net.Conn
	await func() error
}

func (c gatedConn) Read(data []byte) (int, error) { return leasedBody{c.Conn, c.await}.Read(data) }
