package intake

import (
	"cmp"
	"context"
	"net/http"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/control/arms"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// gateIntake is the pb.ArmServiceHandler. A gate speaks for the arm that its certificate names.
type gateIntake struct{ Intake }

func (i Intake) forGates() (string, http.Handler) {
	path, service := pb.NewArmServiceHandler(gateIntake{i}, guard.Uncompressed, connect.WithReadMaxBytes(maxRequest))
	return path, i.authenticated(service)
}

func (i gateIntake) Enlist(ctx context.Context, request *pb.ArmEnlistment) (*pb.ArmEnlisted, error) {
	name, answer := caller(ctx).name, &pb.ArmEnlisted{}
	err := ids.CheckName("tenant", request.GetTenant())
	if err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	answer.Session, err = i.Fleet.Register(ctx, name, store.Description{Address: request.GetAddress(), Substrate: identity.Gate}, func(tx store.Tx) error {
		residents, err := tx.Residents(ctx, name)
		if err != nil || len(residents) > 0 {
			return cmp.Or[error](err, fault.New(fault.Conflict, "%s is a worker with sandboxes", name))
		}
		answer.Turn, err = arms.Enlist(ctx, tx, name, request.GetTenant(), request.GetRootCertificate())
		return err
	})
	err = cmp.Or(err, i.Keyring.Refresh(ctx))
	answer.Keys = i.Keyring.Keys().GrantKeys
	return answer, err
}

func (i gateIntake) Report(ctx context.Context, request *pb.ArmReport) (*pb.ReportResponse, error) {
	answer := &pb.ReportResponse{}
	return answer, i.Store.Write(ctx, func(tx store.Tx) (err error) {
		answer.Offset, err = arms.Record(ctx, tx, caller(ctx).name, request)
		return err
	})
}
