package bridge

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/authority/certs"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/host/gateway"
	"github.com/writ-sandbox/writ/internal/host/journal"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// EndOfLifetime is the reason that a sandbox gives when its time is up.
const EndOfLifetime = "its lifetime ended"

// Activate takes the host's identity from standing's grant, and connects the gateway.
func (b *Bridge) Activate(ctx context.Context, request *pb.ActivateRequest) (*pb.ActivateResponse, error) {
	if b.claimed.Swap(true) {
		return nil, errors.New("the host has been activated already")
	}
	if _, err := b.SetKeys(ctx, request.GetKeys()); err != nil {
		return nil, err
	}
	activation := request.GetActivation()
	held, err := grant.Verify(b.Keys(), activation.GetStanding().GetGrant(), grant.Holding, time.Now())
	if err != nil || held.Step != standing {
		return nil, errors.Join(errors.New("the activation has no grant for standing"), err)
	}
	// The host keeps the lifetime too, so that a sandbox ends even if nobody comes back for it.
	time.AfterFunc(held.Terms.Remaining(time.Now()), func() { b.config.End(EndOfLifetime) })

	settings := proto.CloneOf(b.config.Settings)
	settings.Identity, settings.Hostname = held.Route.String(), fmt.Sprintf("%s-%d", held.Route.Sandbox, held.Route.Generation)
	configured, err := b.guest.Configure(ctx, settings)
	if err != nil {
		return nil, fmt.Errorf("configure the guest: %w", err)
	}
	egress, err := gateway.New(gateway.Config{
		Issuer: certs.Issuer{CertificateDER: activation.GetIssuerCertificate(), KeyDER: activation.GetIssuerKey()},
		Owner:  b.findOwner, Record: b.record, Spend: b.spend, Hold: b.hold,
	})
	if err == nil {
		err = egress.Attach(b.config.LinkFD)
	}
	if err != nil {
		return nil, fmt.Errorf("start the gateway: %w", err)
	}
	s := &steps{route: held.Route, guest: b.guest, gateway: egress, journal: b.config.Journal, endSandbox: b.config.End, known: map[string]*step{}}
	if err := s.install(held, activation.GetStanding().GetCredentials()); err != nil {
		return nil, err
	}
	s.lookup(standing).revision = held.Terms.Revision
	b.steps.Store(s)
	if held.Terms.StepsFromInside {
		go b.serveInside()
	}
	return &pb.ActivateResponse{GuestIdentity: configured.GetIdentity()}, nil
}

func (b *Bridge) findOwner(ctx context.Context, source, destination netip.AddrPort) (gateway.Owner, error) {
	owner, err := b.guest.FindOwner(ctx, &pb.FindOwnerRequest{Source: source.String(), Destination: destination.String()})
	return gateway.Owner{Step: owner.GetStep(), Command: owner.GetCommand()}, err
}

func (b *Bridge) record(r gateway.Record) error {
	kind := ledger.Use
	if r.Denied {
		kind = ledger.Denial
	}
	err := b.config.Journal.Record(ledger.Observation{Kind: kind, Step: r.Owner.Step, Action: ledger.Action{
		Command: r.Owner.Command, Protocol: r.Protocol, Method: r.Method, Host: r.Host, Port: r.Port, Path: r.Path,
		Query: r.Query, BytesOut: r.BytesOut, Sums: r.Sums, Credential: r.Credential, Code: r.Code, Reason: r.Reason, Needs: r.Needs,
	}})
	if errors.Is(err, journal.ErrTooFast) {
		return gateway.ErrTooFast
	}
	return err
}
