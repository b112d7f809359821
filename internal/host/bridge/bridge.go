// Package bridge is a host's door. It checks every call again, against the
// identity that it was activated with, and keeps each step's deadline.
package bridge

import (
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/time/rate"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/host/driver"
	"github.com/writ-sandbox/writ/internal/host/journal"
	"github.com/writ-sandbox/writ/internal/host/substrate"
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
	LinkFD     int
	PromptAcks bool
	Journal    *journal.Journal
	// End kills the whole sandbox.
	End func(reason string)
	// AwaitLease returns once the worker has its lease.
	AwaitLease func(context.Context) error
	Freezer    substrate.Freezer
	SaveDir    *os.Root
	// Heritage has only a marker, unless the guest's memory was restored.
	Heritage        *pb.HostState
	Annexes         map[capability.Type]Annex
	RootCertificate []byte
}

// Bridge has no identity, and admits nothing, until it is activated.
type Bridge struct {
	config Config
	guest  pb.GuestServiceClient
	// leased carries callers' bytes to and from the guest.
	leased    http.RoundTripper
	door      door
	questions questions
	traces    traces
	portPace  *rate.Limiter
	keys      atomic.Pointer[signing.KeySet]
	route     atomic.Pointer[identity.Route]
	steps     atomic.Pointer[steps]

	// lifecycle is held through activating and saving.
	lifecycle               sync.Mutex
	claimed, frozen         bool
	activatedTurn, heldTurn int64
}

// New returns the handler for the host's socket.
func New(config Config) http.Handler {
	b := &Bridge{
		config: config, leased: leasedTransport{config.Guest, config.AwaitLease},
		door:     door{awaitLease: config.AwaitLease, calls: make(chan struct{}, MaxCalls), ports: make(chan struct{}, MaxPortConnections)},
		portPace: rate.NewLimiter(portRate, portBurst),
	}
	b.questions = newQuestions()
	b.keys.Store(&signing.KeySet{})
	b.guest = driver.Guest{Transport: config.Guest}.Scopes()
	mux := http.NewServeMux()
	mux.Handle(pb.NewHostServiceHandler(b, guard.Uncompressed))
	_, stepHandler := pb.NewStepServiceHandler(stepService{b}, guard.Uncompressed)
	guard.Protect(mux, b, guard.StepService, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != pb.StepServiceCloseProcedure && b.door.isHeld() {
			guard.Refuse(w, identity.ErrRefreshRoute)
			return
		}
		stepHandler.ServeHTTP(w, r)
	}))
	guard.Protect(mux, b, guard.CommandService, http.HandlerFunc(b.relayToGuest))
	guard.Protect(mux, b, guard.FileService, http.HandlerFunc(b.relayToGuest))
	guard.Protect(mux, b, guard.PortService, http.HandlerFunc(b.connectPort))
	guard.Protect(mux, b, guard.DriverService, http.HandlerFunc(b.connectDriver))
	return mux
}

// Keys implements guard.Receiver.
func (b *Bridge) Keys() signing.KeySet { return *b.keys.Load() }

// Admit implements guard.Receiver. Without the lease a call waits, unless it only takes authority away.
func (b *Bridge) Admit(r *http.Request, granted grant.Grant) error {
	closing := r.URL.Path == pb.StepServiceCloseProcedure
	if !closing && b.config.AwaitLease(r.Context()) != nil {
		return identity.ErrDeny
	}
	route := b.route.Load()
	if route == nil {
		return identity.ErrDeny
	}
	if closing && granted.Route.Continues(*route) {
		return nil
	}
	return route.Admit(granted.Route)
}

func (b *Bridge) relayToGuest(w http.ResponseWriter, r *http.Request) {
	step, s := guard.Grant(r.Context()).Step, b.steps.Load()
	if !b.door.isHeld() {
		s.awaitGrant(r.Context(), step)
	}
	leave := b.door.enter(w, r, !slices.Contains(resumable, r.URL.Path))
	if leave == nil {
		return
	}
	defer leave()
	if !s.isOpen(step) {
		relay.Fail(w, r, connect.CodeFailedPrecondition, errStepEnded)
		return
	}
	b.traces.learn(r)
	relay.Forward(w, r, relay.Hop{Transport: b.leased, Header: http.Header{layout.StepHeader: {step}}})
}

// Retain closes the steps whose end the control plane recorded while it could not reach this host.
func (b *Bridge) Retain(_ context.Context, request *pb.RetainRequest) (*pb.RetainResponse, error) {
	if s := b.steps.Load(); s != nil {
		ended := request.GetEnded()
		for _, step := range s.describe() {
			if !step.GetEnded() && !slices.Contains(request.GetSteps(), step.GetStep()) {
				ended = append(ended, step.GetStep())
			}
		}
		for _, id := range ended {
			s.disown(id)
		}
	}
	return &pb.RetainResponse{}, nil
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

var errOthersGrant = connect.NewError(connect.CodeUnauthenticated, errors.New("the step's grant is not for this step of this execution"))

// stepService is the pb.StepServiceHandler. Its calls have been admitted, so the bridge is active.
type stepService struct{ *Bridge }

func (s stepService) Open(ctx context.Context, holding *pb.Holding) (*pb.OpenResponse, error) {
	call := guard.Grant(ctx)
	held, err := grant.Verify(s.Keys(), holding.GetGrant(), grant.Holding, time.Now())
	if err != nil || held.Route != call.Route || held.Step != call.Step {
		return nil, errOthersGrant
	}
	return &pb.OpenResponse{}, s.steps.Load().open(newHolding(held, holding))
}

func (s stepService) Close(ctx context.Context, _ *pb.CloseRequest) (*pb.CloseResponse, error) {
	step := guard.Grant(ctx).Step
	if step == standing {
		return nil, connect.NewError(connect.CodeInvalidArgument, errors.New("standing ends only with the sandbox"))
	}
	return &pb.CloseResponse{}, s.steps.Load().close(step)
}
