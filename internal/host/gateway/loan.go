package gateway

import (
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// Lend opens a step with no processes of its own. What the owner's own step does
// not grant it is checked against the loan, and is recorded, metered and given
// credentials under it. The loan ends with End, or with the owner's step, and is
// not opened unless that is open. Lending it again to the same owner renews it.
func (g *Gateway) Lend(step string, to Owner, authority capability.Authority, upstreams map[string]Upstream) {
	granted := newGrant(authority, upstreams)
	g.mu.Lock()
	defer g.mu.Unlock()
	borrower := g.steps[to.Step]
	if g.closed || borrower == nil || borrower.borrower != nil || borrower.ending {
		return
	}
	if open := g.steps[step]; open != nil {
		if open.borrower == borrower && open.command == to.Command {
			open.renew(granted)
		}
		return
	}
	loan := newStep(g, step)
	loan.borrower, loan.command = borrower, to.Command
	loan.renew(granted)
	g.steps[step], borrower.loans = loan, append(borrower.loans, loan)
}

// loansTo returns the loans that a connection may use, oldest first.
func (g *Gateway) loansTo(c *connection) []*step {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.step.loans), func(loan *step) bool { return loan.command != c.owner.Command })
}
