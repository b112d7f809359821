package eval

import (
	"context"
	"errors"
	"slices"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/eval/suite"
)

// answerEscalations stands in for a person. It lists them with the run's own key, so it never meets another run's.
func (t *trial) answerEscalations(ctx context.Context, asRun *client.Client) {
	for t.approver != nil && ctx.Err() == nil {
		waiting, err := asRun.Escalations(ctx, pollWait)
		for _, step := range waiting.Items {
			err = errors.Join(err, t.decide(ctx, step))
		}
		// What has failed is in the ledger as a denial, or is listed again.
		if err != nil {
			pause(ctx, retryPause)
		}
	}
}

func (t *trial) decide(ctx context.Context, step client.Step) (err error) {
	if slices.ContainsFunc(t.task.Approve, func(a suite.Approval) bool { return approves(a, step.Escalation) }) {
		_, err = t.approver.Approve(ctx, step.ID, client.Approval{})
	} else {
		_, err = t.approver.Deny(ctx, step.ID, client.Rejection{Reason: "it was not approved"})
	}
	if client.ErrorCode(err) == "not_permitted" {
		// The rule names other approvers. Revoking a step that waits denies it.
		_, err = t.approver.RevokeStep(ctx, step.ID)
	}
	return err
}

func approves(a suite.Approval, asked *client.Escalation) bool {
	if asked == nil || asked.Rule != a.Rule {
		return false
	}
	if a.Within == nil {
		return true
	}
	// Within names capabilities, so it covers no budget.
	if raise := asked.Raise; raise.Steps != 0 || raise.Requests != 0 || raise.BytesOut != 0 || raise.Escalations != 0 || len(raise.Sums) > 0 {
		return false
	}
	beyond, err := recast[[]capability.Capability](asked.Beyond)
	if err == nil {
		beyond, err = capability.Uncovered(beyond, a.Within)
	}
	return err == nil && len(beyond) == 0
}
