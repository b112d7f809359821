package router

import (
	"context"
	"errors"
	"net/http"
	"time"

	"connectrpc.com/connect"
	"go.opentelemetry.io/otel/codes"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

// CallTimeout bounds a call that is not a stream, so that a guest which stalls ties up nothing for long.
const CallTimeout = 30 * time.Second

// workerURL is what the control plane calls. The fleet's transport decides where that is.
const workerURL = "https://worker"

// What comes back may be a guest's.
var bounded = connect.WithClientOptions(connect.WithReadMaxBytes(layout.MaxMessage), connect.WithAcceptCompression("gzip", nil, nil))

// Link is the way to one execution, on behalf of one step or of standing. The caller must have been authorised.
type Link struct {
	router *Router
	route  identity.Route
	step   string
}

// To returns a link. The step is empty for standing.
func (r *Router) To(route identity.Route, step string) Link { return Link{r, route, step} }

// Worker starts, saves and stops the execution.
func (l Link) Worker() pb.WorkerServiceClient {
	return pb.NewWorkerServiceClient(caller{l, grant.Grant{Purpose: grant.Lifecycle}}, workerURL, bounded)
}

// Steps opens and closes the link's step.
func (l Link) Steps() pb.StepServiceClient {
	return pb.NewStepServiceClient(caller{l, grant.Grant{Purpose: grant.Steps}}, workerURL, bounded)
}

// Commands runs commands in the link's step.
func (l Link) Commands() pb.CommandServiceClient {
	return pb.NewCommandServiceClient(caller{l, grant.Grant{Purpose: grant.Commands}}, workerURL, bounded)
}

// Files reaches files as the link's step sees them.
func (l Link) Files() pb.FileServiceClient {
	return pb.NewFileServiceClient(caller{l, grant.Grant{Purpose: grant.Files}}, workerURL, bounded)
}

// Connect opens a connection to a port of the guest.
func (l Link) Connect(ctx context.Context, port grant.Port) (relay.Tunnel, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	return relay.OpenTunnel(ctx, caller{l, grant.Grant{Purpose: grant.Ports, Port: port}}, workerURL+guard.PortPath(port), nil)
}

// Drive opens a connection to a driver, as the link's step.
func (l Link) Drive(ctx context.Context, kind capability.Type) (relay.Tunnel, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	return relay.OpenTunnel(ctx, caller{l, grant.Grant{Purpose: grant.Drivers}}, workerURL+guard.DriverService+string(kind), nil)
}

// Flush returns when what the execution has journalled so far is in the ledger.
func (l Link) Flush(ctx context.Context) error {
	_, err := Call(ctx, l.Worker().Flush, &pb.FlushRequest{})
	return err
}

// Hold signs what the link's step, or standing, holds at the execution.
func (l Link) Hold(terms grant.Terms) (string, error) {
	return l.sign(grant.Grant{Purpose: grant.Holding, Terms: &terms})
}

func (l Link) sign(g grant.Grant) (string, error) {
	g.Route, g.Step = l.route, l.step
	return l.router.signer.Sign(l.router.Keyring.Keys().Grant, g, time.Now())
}

// caller makes a link's calls for one purpose.
type caller struct {
	link  Link
	grant grant.Grant
}

func (c caller) Do(r *http.Request) (*http.Response, error) {
	router, span := c.link.router, c.link.trace(r)
	defer span.End()
	response, err := guard.Caller{Transport: router.Fleet.Transport(c.link.route.Worker), Sign: func() (string, error) { return c.link.sign(c.grant) }}.Do(r)
	switch {
	case errors.Is(err, identity.ErrRefreshRoute):
		router.Refreshes.Add(1)
	case errors.Is(err, identity.ErrDeny):
		router.Denials.Add(1)
	}
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	return response, err
}

// Call makes a call that is not a stream, within CallTimeout, and explains its error.
func Call[Request, Answer any](ctx context.Context, procedure func(context.Context, Request) (Answer, error), request Request) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	answer, err := procedure(ctx, request)
	return answer, Explain(err)
}
