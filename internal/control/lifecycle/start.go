package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/control/terms"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	startTimeout = time.Minute
	// transferTimeout is for a call that carries a snapshot or an image.
	transferTimeout = 30 * time.Minute
)

func (d *driver) startRequest(activation *pb.Activation, compiled *terms.Compiled, manifest *pb.Manifest) (*pb.StartRequest, error) {
	sandbox := d.sandbox
	root, _ := d.Router.Keyring.Keys().GatewayRoot(sandbox.Settings.Trusts) // placing has seen that it is kept
	issuer, err := root.Intermediate("Writ gateway of "+sandbox.ID(), time.Now(), sandbox.ExpiresAt.Add(time.Minute))
	activation.IssuerCertificate, activation.IssuerKey = issuer.CertificateDER, issuer.KeyDER
	request := &pb.StartRequest{
		Activation: activation, RootCertificate: root.PEM(), Limits: wireLimits(sandbox.Limits),
		Asks: compiled.GivesHostsQuestions(), Session: sandbox.Session, Snapshot: manifest,
	}
	for _, kind := range compiled.Terms.Policy.Drivers() {
		request.Drivers = append(request.Drivers, string(kind))
	}
	request.Image, request.Defaults = wireRoot(sandbox.Settings.Root)
	for _, mount := range sandbox.Settings.Volumes {
		request.Volumes = append(request.Volumes, &pb.Mount{Source: mount.Volume, Destination: mount.Path, Writable: true})
	}
	switch {
	case manifest == nil:
	case sandbox.Operation.FromFiles:
		request.Origin = pb.Origin_ORIGIN_FILES
	default:
		request.Origin = pb.Origin_ORIGIN_MEMORY
	}
	return request, err
}

// UsualStart is the request of a sandbox that asks for nothing, without its identity. Workers boot for it ahead of need.
func (l *Lifecycle) UsualStart() *pb.StartRequest {
	request := &pb.StartRequest{RootCertificate: l.Router.Keyring.Keys().Gateway.PEM(), Limits: wireLimits(defaultLimits)}
	request.Image, request.Defaults = wireRoot(store.Root{})
	return request
}

func (d *driver) startExecution(ctx context.Context) error {
	request, err := d.takeStart(ctx)
	if err != nil {
		return err
	}
	route, timeout := d.sandbox.Route, startTimeout
	if request.GetSnapshot() != nil || request.GetImage() != nil {
		timeout = transferTimeout
	}
	if inherits := request.GetSnapshot() != nil || len(d.sandbox.Settings.Root.Labels) > 0; inherits && d.sandbox.Operation.Goal == store.ToCreate {
		// The run's other sandboxes must have lost what the snapshot's labels cost them.
		// Of those that are waiting here too, it waits only for earlier ones.
		err = d.Broker.RequalifyBut(ctx, d.sandbox.Run, func(other store.Sandbox) bool {
			return other.State == store.Starting && other.Operation.Goal == store.ToCreate && other.ID() >= route.Sandbox
		})
	}
	if err == nil {
		err = d.ask(ctx, timeout, func(ctx context.Context, worker pb.WorkerServiceClient) error {
			_, err := worker.Start(ctx, request)
			return err
		})
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return d.advance(ctx, func(tx store.Tx, sandbox *store.Sandbox) error {
		switch operation := &sandbox.Operation; {
		case err == nil:
			// A timeout counts from when the sandbox can be used.
			if enter(sandbox, store.Running); operation.Timeout > 0 && !sandbox.TimeoutAt.IsZero() {
				sandbox.TimeoutAt = sandbox.ChangedAt.Add(operation.Timeout)
			}
			sandbox.Settings.FilesOnly = false
		case errors.Is(err, mtls.ErrUnreached) && route.Attempt == 1:
			tryElsewhere(operation)
			return RecordEnding(ctx, tx, sandbox, &pb.Ending{Reason: "worker " + route.Worker + " cannot be reached", Inert: true})
		default:
			sandbox.Reason = detailOf(err)
			enter(sandbox, store.Aborting)
		}
		return nil
	})
}

// takeStart raises the attempt if the request is not this driver's own, since an earlier driver's may yet arrive.
func (d *driver) takeStart(ctx context.Context) (*pb.StartRequest, error) {
	if request := d.start; request != nil {
		d.start = nil
		return request, nil
	}
	_, manifest, err := d.origin(ctx)
	if err != nil {
		return nil, err
	}
	activation, compiled, err := d.nextAttempt(ctx)
	if err != nil {
		return nil, err
	}
	return d.startRequest(activation, compiled, manifest)
}

func (d *driver) nextAttempt(ctx context.Context) (activation *pb.Activation, compiled *terms.Compiled, err error) {
	if compiled, err = d.Runs.Terms.Of(ctx, d.sandbox.Run); err != nil {
		return nil, nil, err
	}
	err = d.advance(ctx, func(tx store.Tx, sandbox *store.Sandbox) (err error) {
		sandbox.Route.Attempt++
		activation, err = d.Broker.EquipAgain(ctx, tx, *sandbox, compiled)
		return err
	})
	return activation, compiled, err
}

// activate has the execution serve again, at a higher attempt.
func (d *driver) activate(ctx context.Context) error {
	activation, _, err := d.nextAttempt(ctx)
	if err == nil {
		err = d.ask(ctx, startTimeout, func(ctx context.Context, worker pb.WorkerServiceClient) error {
			_, err := worker.Activate(ctx, activation)
			return err
		})
	}
	if err != nil {
		return cmp.Or(d.awaitEnding(ctx), err)
	}
	return d.advance(ctx, func(tx store.Tx, sandbox *store.Sandbox) error {
		enter(sandbox, store.Running)
		entry := ledger.Entry{Kind: ledger.ExecutionActivated, Sandbox: sandbox.ID(), Execution: &sandbox.Route, By: sandbox.Operation.By}
		entry.Reason = sandbox.Operation.Failure
		return tx.Append(ctx, sandbox.Run, entry)
	})
}

// awaitEnding gives a worker the time to report that a call failed because its host has died.
func (d *driver) awaitEnding(ctx context.Context) error {
	waiting, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return d.Store.Await(waiting, func() (bool, error) {
		sandbox, err := d.Store.Sandbox(ctx, d.sandbox.ID())
		return false, cmp.Or(err, d.requireCurrent(sandbox))
	})
}

// ask makes a call to the execution's worker, for as long as that is heard from.
func (d *driver) ask(ctx context.Context, timeout time.Duration, call func(context.Context, pb.WorkerServiceClient) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return d.Router.Fleet.WhileHeard(ctx, d.sandbox.Route.Worker, func(ctx context.Context) error {
		return call(ctx, d.Router.To(d.sandbox.Route, "").Worker())
	})
}

// detailOf prefers a worker's own words.
func detailOf(err error) string {
	if failure, ok := errors.AsType[*connect.Error](err); ok {
		return router.Clip(failure.Message())
	}
	return err.Error()
}
