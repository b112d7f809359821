// Package router reaches executions. Every call that it makes carries a fresh grant for one route and purpose.
package router

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// CallTimeout bounds a call that is not a stream, so that a guest which stalls ties up nothing for long.
const CallTimeout = 30 * time.Second

// What comes back may be a guest's.
var bounded = connect.WithClientOptions(connect.WithReadMaxBytes(layout.MaxMessage), connect.WithAcceptCompression("gzip", nil, nil))

// Router makes links.
type Router struct {
	Keyring *keyring.Keyring
	Fleet   *fleet.Fleet
}

// Link is the way to one execution, on behalf of one step or of standing. The caller must have been authorised.
type Link struct {
	router Router
	route  identity.Route
	step   string
}

// To returns a link. The step is empty for standing.
func (r Router) To(route identity.Route, step string) Link { return Link{r, route, step} }

// Worker starts and stops the execution.
func (l Link) Worker() pb.WorkerServiceClient {
	return dial(l, guard.WorkerService, pb.NewWorkerServiceClient)
}

// Steps opens and closes the link's step.
func (l Link) Steps() pb.StepServiceClient {
	return dial(l, guard.StepService, pb.NewStepServiceClient)
}

// Commands runs commands in the link's step.
func (l Link) Commands() pb.CommandServiceClient {
	return dial(l, guard.CommandService, pb.NewCommandServiceClient)
}

// Files reaches files as the link's step sees them.
func (l Link) Files() pb.FileServiceClient {
	return dial(l, guard.FileService, pb.NewFileServiceClient)
}

// Flush returns when what the execution has journalled so far is in the ledger.
func (l Link) Flush(ctx context.Context) error {
	_, err := Call(ctx, l.Worker().Flush, &pb.FlushRequest{})
	return err
}

// Hold signs what the link's step, or standing, holds at the execution.
func (l Link) Hold(terms grant.Terms) (string, error) { return l.sign(grant.Holding, &terms) }

func (l Link) sign(purpose grant.Purpose, terms *grant.Terms) (string, error) {
	return grant.Sign(l.router.Keyring.Keys().Grant, grant.Grant{Route: l.route, Purpose: purpose, Step: l.step, Terms: terms}, time.Now())
}

func dial[Client any](l Link, service string, newClient func(connect.HTTPClient, string, ...connect.ClientOption) Client) Client {
	worker, registered := l.router.Fleet.Find(l.route.Worker)
	if !registered {
		return newClient(absentWorker{}, "https://absent")
	}
	sign := func() (string, error) { return l.sign(guard.Purposes[service], nil) }
	return newClient(guard.Caller{Transport: worker.Transport, Sign: sign}, "https://"+worker.Address, bounded)
}

type absentWorker struct{}

func (absentWorker) Do(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		r.Body.Close()
	}
	return nil, errors.New("its worker is not connected")
}

// Call makes a call that is not a stream, within CallTimeout, and explains its error.
func Call[Request, Answer any](ctx context.Context, procedure func(context.Context, Request) (Answer, error), request Request) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	answer, err := procedure(ctx, request)
	return answer, Explain(err)
}

var faultCodes = map[connect.Code]fault.Code{
	connect.CodeInvalidArgument: fault.Invalid, connect.CodeNotFound: fault.NotFound, connect.CodeAlreadyExists: fault.Conflict,
	connect.CodePermissionDenied: fault.PermissionDenied, connect.CodeFailedPrecondition: fault.StepEnded,
	connect.CodeResourceExhausted: fault.LimitExceeded,
}

// Explain turns a call's error into a fault, which still wraps it.
func Explain(err error) error {
	failure, isFailure := errors.AsType[*connect.Error](err)
	var explained *fault.Error
	switch {
	case !isFailure:
		return err
	case errors.Is(err, identity.ErrRefreshRoute):
		explained = fault.New(fault.RouteStale, "the sandbox has another execution than the one that was granted")
	case errors.Is(err, identity.ErrDeny):
		explained = fault.New(fault.RouteDenied, "the worker denied the call: it could not verify the grant or the sandbox's processes")
	case faultCodes[failure.Code()] != "":
		explained = fault.New(faultCodes[failure.Code()], "%s", Clip(failure.Message()))
	default:
		explained = fault.New(fault.Unavailable, "the sandbox did not answer: %s", Clip(failure.Message()))
	}
	return errors.Join(explained, err)
}

// Clip bounds a guest's text.
func Clip(text string) string {
	const limit = 4096
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
