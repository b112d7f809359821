package intake

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const listenTime = 30 * time.Second

// Join admits a new worker.
func (i Intake) Join(ctx context.Context, request *pb.JoinRequest) (*pb.JoinResponse, error) {
	join := i.Fleet.Join
	if request.GetPodToken() != "" && i.Pods != nil {
		join = i.Pods.Join
	}
	chain, err := join(ctx, request)
	if refusal := fault.From(err); refusal != nil {
		return nil, connect.NewError(connect.CodePermissionDenied, refusal)
	} else if err != nil {
		i.Log.Error("a worker could not join", "error", err)
		return nil, connect.NewError(connect.CodeUnavailable, errors.New("the server failed; its log says why"))
	}
	return &pb.JoinResponse{Certificates: chain}, nil
}

// Register reconciles what a worker has with what it should have.
func (i Intake) Register(ctx context.Context, request *pb.RegisterRequest) (_ *pb.RegisterResponse, err error) {
	answer := &pb.RegisterResponse{}
	answer.Session, err = i.Fleet.Register(ctx, caller(ctx).name, store.Description{
		Address: request.GetAddress(), Substrate: request.GetSubstrate(), Unenforced: request.GetUnenforced(),
		Machine: request.GetMachine(), Runtime: request.GetRuntime(), Slots: request.GetSlots(), MemoryMB: request.GetMemoryMb(),
	}, func(tx store.Tx) (err error) {
		answer.Wanted, err = reconcile(ctx, tx, request.GetExecutions())
		return err
	})
	// A rotation that did not wait for this worker has been committed by now.
	err = cmp.Or(err, i.Keyring.Refresh(ctx))
	answer.Keys = i.Keyring.Keys().GrantKeys
	return answer, err
}

// reconcile brings the executions that a worker has into its new session. The rest are left to endMissing.
func reconcile(ctx context.Context, tx store.Tx, has []*pb.Execution) (wanted []*pb.Wanted, err error) {
	worker, workerErr := tx.Worker(ctx, caller(ctx).name)
	residents, err := tx.Residents(ctx, worker.Name)
	err = cmp.Or(workerErr, err)
	for _, sandbox := range residents {
		at := slices.IndexFunc(has, func(e *pb.Execution) bool { return lifecycle.Names(e, sandbox) })
		if at < 0 {
			continue
		}
		sandbox.Session = worker.Session
		err = cmp.Or(err, tx.UpdateSandbox(ctx, sandbox))
		if !slices.Contains([]store.SandboxState{store.Stopping, store.Aborting, store.Retiring}, sandbox.State) {
			steps, stepsErr := tx.LiveSteps(ctx, sandbox.Run, sandbox.ID())
			cut, cutErr := tx.StepsCutShort(ctx, sandbox.ID(), time.Now())
			kept := &pb.Wanted{Execution: has[at]}
			for _, step := range cut {
				kept.Ended = append(kept.Ended, step.ID)
			}
			for _, step := range steps {
				if step.Holds(time.Now()) {
					kept.Steps = append(kept.Steps, step.ID)
				}
			}
			wanted, err = append(wanted, kept), cmp.Or(err, stepsErr, cutErr)
		}
	}
	return wanted, err
}

// endMissing ends the executions that were not brought into a session, once a renewal has shown that the worker is in it.
// A registration alone may be one that the worker gave up on, from before it started them.
func (i Intake) endMissing(ctx context.Context, worker string, session int64) error {
	if missing, err := i.Store.ResidentsBefore(ctx, worker, session); len(missing) == 0 {
		return err
	}
	return i.Store.Write(ctx, func(tx store.Tx) error {
		missing, err := tx.ResidentsBefore(ctx, worker, session)
		for _, sandbox := range missing {
			err = cmp.Or(err, lifecycle.RecordEnding(ctx, tx, &sandbox, lifecycle.Missing(sandbox)))
			err = cmp.Or(err, tx.UpdateSandbox(ctx, sandbox))
		}
		return err
	})
}

// Renew gives a lease, with the present keys and, when it is due, a new certificate.
func (i Intake) Renew(ctx context.Context, request *pb.RenewRequest) (*pb.RenewResponse, error) {
	worker := caller(ctx)
	lease, err := i.Fleet.Renew(ctx, worker.name, request)
	if errors.Is(err, fleet.ErrSessionEnded) {
		return nil, connect.NewError(connect.CodeAborted, err)
	} else if err != nil {
		return nil, err
	}
	// The chain is then at least as new as the version, by which a rotation tells that the worker has it.
	keys := i.Keyring.Keys()
	chain, err := i.Fleet.Recertify(worker.name, worker.certificate)
	if err = errors.Join(err, i.endMissing(ctx, worker.name, request.GetSession()), i.Lifecycle.PauseIdle(ctx, worker.name, request.GetIdle())); err != nil {
		i.Log.Warn("the next renewal will try again", "worker", worker.name, "error", err)
	}
	answer := &pb.RenewResponse{Keys: keys.GrantKeys, Roots: keys.ClusterRoots, LeaseMs: lease.Milliseconds(), Certificates: chain}
	if request.Pooled != nil && !worker.draining {
		answer.Usual = i.Lifecycle.UsualStart()
	}
	return answer, nil
}

// Leave takes a pod's execution away while it is being deleted.
func (i Intake) Leave(ctx context.Context, _ *pb.LeaveRequest) (*pb.LeaveResponse, error) {
	return &pb.LeaveResponse{}, i.Lifecycle.Leave(ctx, caller(ctx).name)
}

// Listen returns when there are newer keys, or this replica is about to stop.
func (i Intake) Listen(ctx context.Context, request *pb.ListenRequest) (*pb.ListenResponse, error) {
	if keys := i.Keyring.Keys(); keys.GrantKeys.GetVersion() <= request.GetKeysVersion() {
		select {
		case <-keys.Replaced:
		case <-i.Fleet.Stopping():
		case <-time.After(listenTime):
		case <-ctx.Done():
		}
	}
	return &pb.ListenResponse{Restart: i.Fleet.IsStopping()}, nil
}
