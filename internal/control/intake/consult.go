package intake

import (
	"context"
	"encoding/json"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Consult answers a question of a host's, which can be about its own execution alone.
func (i Intake) Consult(ctx context.Context, request *pb.ConsultRequest) (*pb.Answer, error) {
	var step store.Step
	sandbox, err := i.Store.Sandbox(ctx, request.GetExecution().GetSandbox())
	if err == nil && !speaksFor(ctx, request.GetExecution(), sandbox) {
		err = fault.Unknown("execution")
	}
	if err == nil {
		ctx, err = i.Limiter.Pace(ctx, sandbox.Tenant)
	}
	if err == nil {
		step, err = i.answer(ctx, sandbox, request.GetAsk())
	}
	if refusal := fault.From(err); refusal != nil {
		return &pb.Answer{Code: string(refusal.Code), Detail: refusal.Detail}, nil
	}
	return &pb.Answer{Step: step.ID, TtlMs: max(time.Until(step.ExpiresAt).Milliseconds(), 0)}, err
}

var errUnreadable = fault.New(fault.Invalid, "the question cannot be read")

func (i Intake) answer(ctx context.Context, sandbox store.Sandbox, ask *pb.Ask) (store.Step, error) {
	switch question := ask.GetQuestion().(type) {
	case *pb.Ask_Spend:
		var cost budget.Amounts
		if json.Unmarshal(question.Spend, &cost) != nil {
			return store.Step{}, errUnreadable
		}
		return store.Step{}, i.Broker.Spend(ctx, sandbox, ask.GetStep(), cost)
	case *pb.Ask_Held:
		var needs capability.Capability
		if json.Unmarshal(question.Held.GetNeeds(), &needs) != nil || ids.CheckName("command", question.Held.GetCommand()) != nil {
			return store.Step{}, errUnreadable
		}
		return i.Broker.Hold(ctx, sandbox, grant.Borrower{Step: ask.GetStep(), Command: question.Held.GetCommand()}, needs)
	case *pb.Ask_Open:
		return i.Broker.OpenFromInside(ctx, sandbox, question.Open)
	}
	if err := i.Broker.RequireFromInside(ctx, sandbox, ask.GetStep()); err != nil {
		return store.Step{}, err
	}
	if ask.GetRenew() {
		return i.renew(ctx, sandbox, ask.GetStep())
	}
	return i.Broker.Close(ctx, access.Inside(sandbox), ask.GetStep())
}

// renew leaves an escalated step to its rule's max_ttl: a host renews unasked, and would spend an escalation each time.
func (i Intake) renew(ctx context.Context, sandbox store.Sandbox, id string) (store.Step, error) {
	step, err := i.Store.Step(ctx, id)
	if err != nil {
		return step, err
	}
	if step.Escalation != nil {
		return step, fault.New(fault.Conflict, "an escalated step is not renewed")
	}
	return i.Broker.Renew(ctx, access.Inside(sandbox), id, 0)
}
