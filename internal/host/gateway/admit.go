package gateway

import (
	"context"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// admit puts the use under the connection's step or one of its loans, whichever allows it.
func (u *use) admit(ask question) *capability.Denial {
	c := u.connection
	if c.disowned != nil {
		_, verdict := ask(noGrant)
		denial := *c.disowned
		denial.Needs = verdict.Needs
		return &denial
	}
	denial := u.admitTo(c.step, c.owner, ask)
	if denial == nil || !isUngranted(denial) {
		return denial
	}
	for _, loan := range c.gateway.loansTo(c) {
		if lent := u.admitTo(loan, Owner{Step: loan.name, Command: c.owner.Command}, ask); lent == nil || !isUngranted(lent) {
			return lent
		}
	}
	return denial
}

// isUngranted reports whether another capability could help.
func isUngranted(denial *capability.Denial) bool {
	return denial.Code == capability.CodeNotGranted || denial.Code == capability.CodeAmbiguous || denial.Code == capability.CodeMCPRefused
}

// admitTo asks again if the grant changes meanwhile, so that no use slips past a Narrow.
func (u *use) admitTo(s *step, owner Owner, ask question) *capability.Denial {
	for {
		granted := s.currentGrant()
		permit, denial := ask(granted.of(u.connection))
		if denial != nil {
			return denial
		}
		if s.holdUnder(granted, u) {
			u.step, u.grant, u.permit, u.record.Owner = s, granted.of(u.connection), permit, owner
			return nil
		}
	}
}

// awaitApproval holds a use that admit has denied, if the policy says so, and then tries once more.
func (u *use) awaitApproval(denial *capability.Denial, ask question) *capability.Denial {
	c, g := u.connection, u.connection.gateway
	if denial == nil || denial.Hold == nil || c.owner.Command == "" || g.config.Hold == nil {
		return denial
	}
	if !g.heldRequests.take() {
		return overLimit(MaxHeldRequests, "requests that wait for approval")
	}
	// net/http notices that a client has left only once it has read the whole request.
	ctx, cancel := context.WithCancel(u.ctx)
	go func() {
		defer cancel()
		c.guest.AwaitHangUp(ctx)
	}()
	err := g.config.Hold(ctx, c.owner, *denial.Hold)
	cancel()
	g.heldRequests.give()
	if err != nil {
		return &capability.Denial{Code: CodeEscalationDenied, Reason: err.Error(), Needs: denial.Needs}
	}
	return u.admit(ask)
}
