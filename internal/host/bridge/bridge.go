// Package bridge is a host's door. It checks every call again, against the
// identity that it was activated with, and keeps each step's deadline.
package bridge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/host/journal"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

// MaxCalls is how many commands, transfers and watches may be attached to one sandbox at once.
const MaxCalls = 512

// Config is what a bridge stands between.
type Config struct {
	// Guest is the only connection to the agent.
	Guest http.RoundTripper
	// Settings are what the guest is told besides its identity.
	Settings *pb.ConfigureRequest
	// LinkFD is the gateway's end of the guest's network.
	LinkFD  int
	Journal *journal.Journal
	// End kills the whole sandbox.
	End func(reason string)
}

// Bridge has no identity, and admits nothing, until it is activated.
type Bridge struct {
	config Config
	guest  pb.GuestServiceClient
	calls  chan struct{}

	questions questions
	claimed   atomic.Bool
	keys      atomic.Pointer[signing.KeySet]
	steps     atomic.Pointer[steps]
}

// New returns the handler for the host's socket.
func New(config Config) http.Handler {
	b := &Bridge{config: config, calls: make(chan struct{}, MaxCalls)}
	b.questions.outbox, b.questions.waiting = make(chan *pb.Ask), map[uint64]waiter{}
	b.keys.Store(&signing.KeySet{})
	b.guest = pb.NewGuestServiceClient(guard.Caller{Transport: config.Guest}, "http://guest",
		connect.WithReadMaxBytes(layout.MaxMessage), connect.WithAcceptCompression("gzip", nil, nil))
	mux := http.NewServeMux()
	mux.Handle(pb.NewHostServiceHandler(b, guard.Uncompressed))
	_, stepHandler := pb.NewStepServiceHandler(stepService{b}, guard.Uncompressed)
	guard.Protect(mux, b, guard.StepService, stepHandler)
	guard.Protect(mux, b, guard.CommandService, http.HandlerFunc(b.relayToGuest))
	guard.Protect(mux, b, guard.FileService, http.HandlerFunc(b.relayToGuest))
	return mux
}

// Keys implements guard.Receiver.
func (b *Bridge) Keys() signing.KeySet { return *b.keys.Load() }

// Admit implements guard.Receiver.
func (b *Bridge) Admit(_ *http.Request, granted grant.Grant) error {
	s := b.steps.Load()
	if s == nil {
		return identity.ErrDeny
	}
	return s.route.Admit(granted.Route)
}

func (b *Bridge) relayToGuest(w http.ResponseWriter, r *http.Request) {
	step := guard.Grant(r.Context()).Step
	if !b.steps.Load().isOpen(step) {
		relay.Fail(w, r, connect.CodeFailedPrecondition, errStepEnded)
		return
	}
	select {
	case b.calls <- struct{}{}:
		defer func() { <-b.calls }()
	default:
		relay.Fail(w, r, connect.CodeResourceExhausted, fmt.Errorf("the sandbox has %d calls open, which is the limit", MaxCalls))
		return
	}
	relay.Forward(w, r, relay.Hop{Transport: b.config.Guest, Header: http.Header{layout.StepHeader: {step}}})
}

// SetKeys replaces the keys that grants are checked against.
func (b *Bridge) SetKeys(_ context.Context, set *pb.KeySet) (*pb.SetKeysResponse, error) {
	keys, err := guard.DecodeKeys(set)
	if err == nil {
		b.keys.Store(&keys)
	}
	return &pb.SetKeysResponse{}, err
}

// AwaitJournal returns when the journal is longer than the offset.
func (b *Bridge) AwaitJournal(ctx context.Context, request *pb.AwaitJournalRequest) (*pb.AwaitJournalResponse, error) {
	return &pb.AwaitJournalResponse{}, b.config.Journal.Await(ctx, request.GetOffset())
}

// stepService is the pb.StepServiceHandler. Its calls have been admitted, so the bridge is active.
type stepService struct{ *Bridge }

func (s stepService) Open(ctx context.Context, holding *pb.Holding) (*pb.OpenResponse, error) {
	call := guard.Grant(ctx)
	held, err := grant.Verify(s.Keys(), holding.GetGrant(), grant.Holding, time.Now())
	if err != nil || held.Route != call.Route || held.Step != call.Step {
		return nil, connect.NewError(connect.CodeUnauthenticated, errors.New("the step's grant is not for this step of this execution"))
	}
	return &pb.OpenResponse{}, s.steps.Load().open(held, holding.GetCredentials())
}

func (s stepService) Close(ctx context.Context, _ *pb.CloseRequest) (*pb.CloseResponse, error) {
	step := guard.Grant(ctx).Step
	if step == standing {
		return nil, connect.NewError(connect.CodeInvalidArgument, errors.New("standing ends only with the sandbox"))
	}
	return &pb.CloseResponse{}, s.steps.Load().close(step)
}
