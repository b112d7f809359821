package gateway

import (
	"errors"
	"net/http"
	"net/netip"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
)

var errOverBudget = errors.New("the stream has run out of budget")

// locateAndPay finds where an admitted use may be dialled, and takes all of its cost
// that is known in advance. An error is the upstream's failure, not a refusal.
func (u *use) locateAndPay(route upstream, host string, port int, bytes int64) (target, *capability.Denial, error) {
	counted := tally{requests: 1, bytes: bytes}
	var denial *capability.Denial
	if u.allowances, denial = u.step.allowances.take(u.permit.Limited, counted); denial != nil {
		return target{}, denial, nil
	}
	cost := budget.Amounts{Requests: 1, BytesOut: bytes, Sums: u.permit.Sums}

	// Under a wildcard, the lookup itself sends bytes of the guest's choosing, so it is paid for and recorded whatever it finds.
	_, notLiteral := netip.ParseAddr(host)
	_, listed := u.grant.upstreams[host]
	sendsName := notLiteral != nil && !listed && !u.grant.NamesHost(host)
	var found target
	var failure error
	if !sendsName {
		found, denial, failure = u.step.locate(u.ctx, route, host, port)
	}
	if denial == nil {
		denial = u.spend(cost)
	}
	if denial != nil {
		u.step.allowances.giveBack(u.allowances, counted)
		return target{}, denial, nil
	}
	u.record.BytesOut, u.record.Sums = bytes, u.permit.Sums
	if !sendsName {
		return found, nil, failure
	}
	if err := u.recordVerdict(nil); err != nil {
		return target{}, nil, err
	}
	return u.step.locate(u.ctx, route, host, port)
}

// payAgain pays for and records another sending of a request, and reports whether it may go.
func (u *use) payAgain() bool {
	counted := tally{requests: 1, bytes: u.record.BytesOut}
	denial := u.step.allowances.takeMore(u.allowances, counted)
	if denial == nil {
		if denial = u.spend(budget.Amounts{Requests: 1, BytesOut: counted.bytes, Sums: u.record.Sums}); denial != nil {
			u.step.allowances.giveBack(u.allowances, counted)
		}
	}
	return u.step.record(u.record, denial) == nil && denial == nil
}

// spend takes from the run's budget those parts of a cost that it limits.
func (u *use) spend(cost budget.Amounts) *capability.Denial {
	if !u.grant.metering.Requests {
		cost.Requests = 0
	}
	if !u.grant.metering.BytesOut {
		cost.BytesOut = 0
	}
	if cost.IsZero() {
		return nil
	}
	g, err := u.step.gateway, errStepEnded
	if g.config.Spend != nil && u.step.enter() {
		defer u.step.leave()
		err = g.config.Spend(u.ctx, u.record.Owner, cost)
	}
	if exhausted, ok := errors.AsType[*budget.Exhausted](err); ok {
		return deny(CodeBudgetExhausted, exhausted.Reason)
	}
	if err != nil {
		return deny(CodeBudgetUnavailable, "the cost could not be taken from the run's budget")
	}
	return nil
}

// pay takes bytes that were not known in advance.
func (u *use) pay(bytes int) *capability.Denial {
	counted := tally{bytes: int64(bytes)}
	if denial := u.step.allowances.takeMore(u.allowances, counted); denial != nil {
		return denial
	}
	denial := u.spend(budget.Amounts{BytesOut: counted.bytes})
	if denial != nil {
		u.step.allowances.giveBack(u.allowances, counted)
	}
	return denial
}

// payForStream is pay for a use that is under way. The caller must stop at the first error.
func (u *use) payForStream(bytes int) error {
	if u.ctx.Err() != nil {
		return u.ctx.Err()
	}
	denial := u.pay(bytes)
	if denial == nil {
		return nil
	}
	if u.ctx.Err() == nil {
		u.step.recordRefusal(u.record, denial)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.refusal = denial
	return errOverBudget
}

func (u *use) streamRefusal() *capability.Denial {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.refusal
}

func (u *use) countsBytes() bool {
	return u.grant.metering.BytesOut || slices.ContainsFunc(u.allowances, func(a allowance) bool { return a.MaxBytesOut != nil })
}

// headBytes is the size of a request's line and headers, as HTTP/1.1 would write them.
func headBytes(r *http.Request, req request) int64 {
	size := len(req.Method+" ") + len(req.rawPath) + len(" HTTP/1.1\r\n") + len("Host: \r\n") + len(req.hostHeader) + fieldBytes(r.Header) + len("\r\n")
	if req.HasQuery {
		size += len("?") + len(req.Query)
	}
	for name := range r.Trailer {
		size += len("Trailer: \r\n") + len(name)
	}
	return int64(size)
}

func fieldBytes(fields http.Header) (size int) {
	for name, values := range fields {
		for _, value := range values {
			size += len(name) + len(": \r\n") + len(value)
		}
	}
	return size
}
