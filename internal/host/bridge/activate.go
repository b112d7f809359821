package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/authority/certs"
	"github.com/writ-sandbox/writ/internal/authority/egress"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/host/gateway"
	"github.com/writ-sandbox/writ/internal/host/journal"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Prepare configures the guest but for its identity. The host still admits nothing, and the guest has no network.
func (b *Bridge) Prepare(ctx context.Context, _ *pb.PrepareRequest) (*pb.PrepareResponse, error) {
	b.lifecycle.Lock()
	defer b.lifecycle.Unlock()
	if b.claimed {
		return nil, errClaimed
	}
	_, err := b.guest.Configure(ctx, b.config.Settings)
	return &pb.PrepareResponse{}, err
}

var errClaimed = errors.New("the host has been activated already")

// Activate takes the host's identity from standing's grant, and connects the gateway.
// Later it takes a higher attempt and fresh terms, ends a hold, and keeps what is established.
func (b *Bridge) Activate(ctx context.Context, request *pb.ActivateRequest) (*pb.ActivateResponse, error) {
	b.lifecycle.Lock()
	defer b.lifecycle.Unlock()
	if _, err := b.SetKeys(ctx, request.GetKeys()); err != nil {
		return nil, err
	}
	activation := request.GetActivation()
	held, steps, err := b.verify(activation)
	if err != nil {
		return nil, err
	}
	answer := &pb.ActivateResponse{}
	switch route := b.route.Load(); {
	case !b.claimed:
		b.claimed = true
		answer.GuestIdentity, err = b.begin(ctx, activation, held, steps)
	case route == nil || !held.Route.Continues(*route):
		return nil, errClaimed
	case activation.GetTurn() < max(b.heldTurn, b.activatedTurn):
		return nil, errLate
	default:
		b.thawLocked()
		b.steps.Load().openAll(append(steps, held))
	}
	if err != nil {
		return nil, err
	}
	b.activatedTurn = activation.GetTurn()
	b.route.Store(&held.Route)
	return answer, nil
}

// holding is a verified grant with terms.
type holding struct {
	grant.Grant
	credentials map[string]*pb.Credential
	headers     egress.Headers
}

func newHolding(verified grant.Grant, signed *pb.Holding) holding {
	held := holding{verified, signed.GetCredentials(), egress.Headers{}}
	for pattern, headers := range signed.GetHeaders() {
		held.headers[pattern] = headers.GetValues()
	}
	return held
}

func (b *Bridge) verify(activation *pb.Activation) (_ holding, steps []holding, err error) {
	held, err := grant.Verify(b.Keys(), activation.GetStanding().GetGrant(), grant.Holding, time.Now())
	if err != nil || held.Step != standing {
		return holding{}, nil, errors.Join(errors.New("the activation has no grant for standing"), err)
	}
	for id, signed := range activation.GetSteps() {
		step, err := grant.Verify(b.Keys(), signed.GetGrant(), grant.Holding, time.Now())
		if err != nil || step.Route != held.Route || step.Step != id || id == standing {
			return holding{}, nil, errOthersGrant
		}
		// A loan needs its borrower to be open.
		if step.Terms.Borrower != nil {
			steps = append(steps, newHolding(step, signed))
		} else {
			steps = slices.Insert(steps, 0, newHolding(step, signed))
		}
	}
	return newHolding(held, activation.GetStanding()), steps, nil
}

// begin connects the guest's network last, when its steps are as the control plane has them.
func (b *Bridge) begin(ctx context.Context, activation *pb.Activation, held holding, open []holding) (guestIdentity string, err error) {
	// The host keeps the lifetime too, so that a sandbox ends even if nobody comes back for it.
	time.AfterFunc(held.Terms.Remaining(time.Now()), func() { b.config.End(layout.EndOfLifetime) })
	settings := proto.CloneOf(b.config.Settings)
	settings.Identity, settings.Hostname = held.Route.String(), fmt.Sprintf("%s-%d", held.Route.Sandbox, held.Route.Generation)
	configured, err := b.guest.Configure(ctx, settings)
	if err != nil {
		return "", fmt.Errorf("configure the guest: %w", err)
	}
	s, used := &steps{guest: b.guest, journal: b.config.Journal, endSandbox: b.config.End, known: map[string]*step{}}, map[string][]byte{}
	if counted := b.config.Heritage.GetStandingUsed(); counted != nil {
		used[standing] = counted
	}
	for _, inherited := range b.config.Heritage.GetSteps() {
		if s.lookup(inherited.GetStep()).initPID = inherited.GetInitPid(); !inherited.GetEnded() {
			used[inherited.GetStep()] = inherited.GetUsed()
		}
	}
	s.gateway, err = gateway.New(gateway.Config{
		Issuer: certs.Issuer{CertificateDER: activation.GetIssuerCertificate(), KeyDER: activation.GetIssuerKey()},
		Owner:  b.findOwner, Record: b.record, Finished: b.noteTiming, Spend: b.spend, Hold: b.hold,
		Gate: b.door.awaitTraffic, Drive: b.drive, Names: b.config.Heritage.GetNames(), Used: used, PromptAcks: b.config.PromptAcks,
	})
	if err != nil {
		return "", fmt.Errorf("start the gateway: %w", err)
	}
	if s.seats, err = b.seatDrivers(ctx, settings, s.gateway); err != nil {
		return "", err
	}
	for _, inherited := range b.config.Heritage.GetSteps() {
		if inherited.GetEnded() {
			err = cmp.Or(err, s.close(inherited.GetStep()))
		}
	}
	s.gateway.Restrict(held.Terms.Egress, held.headers)
	if err = cmp.Or(err, s.install(s.lookup(standing), held.Grant, held.credentials)); err != nil {
		return "", err
	}
	s.lookup(standing).revision = held.Terms.Revision
	s.openAll(open)
	b.steps.Store(s)
	if err := s.gateway.Attach(b.config.LinkFD); err != nil {
		return "", fmt.Errorf("start the gateway: %w", err)
	}
	if held.Terms.StepsFromInside {
		go b.serveInside()
	}
	return configured.GetIdentity(), nil
}

// openAll has no error: a step that cannot be opened is closed, and its next use says so.
func (s *steps) openAll(all []holding) {
	for _, held := range all {
		_ = s.open(held)
	}
}

func (b *Bridge) findOwner(ctx context.Context, source, destination netip.AddrPort) (gateway.Owner, error) {
	owner, err := b.guest.FindOwner(ctx, &pb.FindOwnerRequest{Source: source.String(), Destination: destination.String()})
	return gateway.Owner{Step: owner.GetStep(), Command: owner.GetCommand()}, err
}

func (b *Bridge) record(r gateway.Record) error {
	seen := ledger.Observation{Kind: ledger.Use, Step: r.Owner.Step, Action: ledger.Action{
		Command: r.Owner.Command, Driver: string(r.Annex), Protocol: r.Protocol, Method: r.Method, Host: r.Host, Port: r.Port, Path: r.Path,
		Query: r.Query, MCP: r.MCP, Tool: r.Tool, BytesOut: r.BytesOut, Sums: r.Sums, Credential: r.Credential,
		Code: r.Code, Reason: r.Reason, Needs: r.Needs,
	}}
	if r.Denied {
		seen.Kind = ledger.Denial
		if s := b.steps.Load(); s != nil && s.seats[r.Annex] != nil {
			seen.Evidence = s.seats[r.Annex].Witness(seen.Step, seen.Action)
		}
	}
	err := b.config.Journal.Record(seen)
	if errors.Is(err, journal.ErrTooFast) {
		return gateway.ErrTooFast
	}
	return err
}
