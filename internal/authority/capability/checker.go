package capability

import (
	"cmp"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/budget"
)

// A Checker is an Authority, prepared for checking traffic. It is safe for concurrent use.
type Checker struct {
	grants                []grantList // an action must be in each
	forbid, holds, summed *Index
	metering              Metering
}

type grantList struct {
	*Index
	refusal string
}

// A Permit says what an allowed action costs.
type Permit struct {
	// Limited has lists of capabilities with limits. The action counts against one from each list.
	Limited [][]Capability
	Sums    map[string]budget.Decimal
	// Shows is set if only an mcp capability allows the request, and says which tools may be listed.
	Shows func(tool string) bool
}

// Prepare parses every pattern and matcher once.
func (a Authority) Prepare() *Checker {
	var summed []Capability
	for _, sum := range a.Metering.Sums {
		summed = append(summed, sum.Pattern())
	}
	c := &Checker{
		forbid:   NewIndex(a.Forbid),
		holds:    NewIndex(a.Holds),
		summed:   NewIndex(summed),
		metering: a.Metering,
	}
	for _, list := range a.grantLists() {
		c.grants = append(c.grants, grantList{NewIndex(list.grants), list.refusal})
	}
	return c
}

// CheckHTTP returns a nil Denial if the request is allowed.
func (c *Checker) CheckHTTP(request HTTPRequest) (Permit, *Denial) {
	r, denial := request.parse()
	if denial != nil {
		return Permit{}, denial
	}
	if denial := c.forbidding(r); denial != nil {
		return Permit{}, denial
	}
	var permit Permit
	var asMCP []*Index
	for _, list := range c.grants {
		whole, mismatch := list.granting(r, wholeReading)
		var split []*entry
		if len(whole) > 0 {
			split, mismatch = list.granting(r, splitReading)
		}
		if len(split) > 0 {
			permit.countAgainst(whole)
			permit.countAgainst(split)
			continue
		}
		entries, callMismatch := list.grantingMessage(r)
		if len(entries) == 0 {
			return Permit{}, c.refuse(r, list, mismatch, callMismatch)
		}
		permit.countAgainst(entries)
		asMCP = append(asMCP, list.Index)
	}
	if len(asMCP) > 0 {
		// Only now is a GET or a DELETE known to be MCP.
		for _, e := range c.forbid.restricting(r) {
			if e.forbidsServer() {
				return Permit{}, forbiddenBy(e)
			}
		}
		permit.Shows = c.showing(r, asMCP)
	}
	if permit.Sums, denial = c.amounts(r); denial != nil {
		return Permit{}, denial
	}
	return permit, nil
}

func (c *Checker) forbidding(r *parsedRequest) *Denial {
	for _, e := range c.forbid.restricting(r) {
		inQuery, queryErr := e.query.forbids(r)
		inBody, bodyErr := e.body.forbids(r)
		if e.Type == MCP {
			inBody, bodyErr = e.forbidsMessage(r)
		}
		if inQuery && inBody {
			denial := forbiddenBy(e)
			if err := cmp.Or(queryErr, bodyErr); err != nil {
				denial.Reason += ", and " + err.Error()
			}
			return denial
		}
	}
	return nil
}

func forbiddenBy(e *entry) *Denial {
	return &Denial{Code: CodeForbidden, Reason: "the policy forbids " + e.String()}
}

func (c *Checker) refuse(r *parsedRequest, list grantList, mismatch, callMismatch error) *Denial {
	// An http grant that came close is the one that was meant.
	if mismatch == nil {
		if denial := c.refuseMessage(r, list, callMismatch); denial != nil {
			return denial
		}
	}
	if isAmbiguity(mismatch) {
		return &Denial{Code: CodeAmbiguous, Reason: mismatch.Error()}
	}
	denial := list.deny(r.narrowestCapability())
	if mismatch != nil {
		denial.Reason += ": " + mismatch.Error()
	}
	denial.Hold = c.holdFor(r)
	return denial
}

func (l grantList) deny(needs Capability) *Denial {
	return &Denial{Code: CodeNotGranted, Reason: needs.String() + " " + l.refusal, Needs: &needs}
}

// holdFor narrows the first pattern that holds the request, and stays inside it so that its rule decides.
func (c *Checker) holdFor(r *parsedRequest) *Capability {
	whole, _ := c.holds.granting(r, wholeReading)
	split, _ := c.holds.granting(r, splitReading)
	for _, e := range whole {
		if !slices.Contains(split, e) {
			continue
		}
		needs := r.narrowestCapability().withLimitsOf(e.Capability)
		needs.Query, needs.Form, needs.JSON = e.Query, e.Form, e.JSON
		needs.Paths = []string{narrowestPattern(r.Path, r.HasQuery && e.Query == nil)}
		if !all(needs.grantedPorts(), e.grantedPorts().include) {
			needs.Ports = Ports{r.Port}
		}
		if beyond, err := Uncovered([]Capability{needs}, []Capability{e.Capability}); err != nil || len(beyond) > 0 {
			needs.Paths = e.Paths
		}
		return &needs
	}
	return nil
}

// matching returns the routes that grant one reading of the request, whatever its arguments.
func (x *Index) matching(r *parsedRequest, which int) []route {
	path := r.Path.strict[which]
	return slices.DeleteFunc(x.strictRoutes(r.Host, which, path.segments), func(route route) bool {
		return !route.grantsPort(HTTP, r.Host, r.Port) || !route.grantsMethod(r.Method) ||
			!route.takesEnding(path) || !matchSegments(route.segments, path.segments)
	})
}

// granting returns the entries that grant one reading of the request, and why the arguments failed another.
func (x *Index) granting(r *parsedRequest, which int) (entries []*entry, mismatch error) {
	for _, route := range x.matching(r, which) {
		err := route.queryOn(route.reading).admit(r)
		if err == nil {
			err = route.body.admit(r)
		}
		switch {
		case err == nil:
			entries = append(entries, route.entry)
		case mismatch == nil || isAmbiguity(mismatch): // A form is not ambiguous just because another entry wants JSON.
			mismatch = err
		}
	}
	return inOrder(entries), mismatch
}

// countAgainst takes the entries that allow an action. One without limits makes it free.
func (p *Permit) countAgainst(entries []*entry) {
	var limited []Capability
	for _, e := range entries {
		if !e.IsLimited() {
			return
		}
		limited = append(limited, e.Capability)
	}
	p.Limited = append(p.Limited, limited)
}

// ReadsBody reports whether CheckHTTP may depend on the request's body.
func (c *Checker) ReadsBody(request HTTPRequest) bool {
	r, denial := request.parse()
	if denial != nil {
		return false
	}
	lists := []*Index{c.holds}
	for _, list := range c.grants {
		lists = append(lists, list.Index)
	}
	for _, list := range lists {
		if len(r.serving(list)) > 0 {
			return true
		}
		for which := range r.Path.strict {
			if slices.ContainsFunc(list.matching(r, which), func(route route) bool { return route.body != nil }) {
				return true
			}
		}
	}
	// An announced message is read so that its denial can name the tool.
	return r.MCP.Announced || len(c.summed.restricting(r)) > 0 ||
		slices.ContainsFunc(c.forbid.restricting(r), func(e *entry) bool { return e.body != nil || e.Type == MCP })
}

// CheckTCP returns a nil Denial if an opaque connection is allowed.
func (c *Checker) CheckTCP(host string, port int) (Permit, *Denial) {
	host, denial := checkDestination(host, port)
	if denial != nil {
		return Permit{}, denial
	}
	if e := c.forbid.restrictingOpaque(host, port); e != nil {
		return Permit{}, forbiddenBy(e)
	}
	var permit Permit
	for _, list := range c.grants {
		entries := inOrder(list.grantingTCP(host, port))
		if len(entries) == 0 {
			needs := Capability{Type: TCP, Host: host, Ports: Ports{port}}
			denial := list.deny(needs)
			if held := inOrder(c.holds.grantingTCP(host, port)); len(held) > 0 {
				denial.Hold = new(needs.withLimitsOf(held[0].Capability))
			}
			return Permit{}, denial
		}
		permit.countAgainst(entries)
	}
	if e := c.summed.restrictingOpaque(host, port); e != nil {
		return Permit{}, c.hiddenFrom(e)
	}
	return permit, nil
}

// CheckPort returns nil if a caller may reach the guest's port from outside, which costs nothing.
func (c *Checker) CheckPort(port int) *Denial {
	if denial := checkPortNumber(port); denial != nil {
		return denial
	}
	if e := c.forbid.forbiddingService(port); e != nil {
		return forbiddenBy(e)
	}
	for _, list := range c.grants {
		if len(list.grantingService(port)) == 0 {
			return list.deny(Capability{Type: ServicePort, Ports: Ports{port}})
		}
	}
	return nil
}

// CheckOpaqueHTTP is a further check of an opaque connection that leads to the canonical host's
// HTTP server. Entries of forbid and sums that name no port then refuse it on any.
func (c *Checker) CheckOpaqueHTTP(host string) *Denial {
	onEveryPort := func(e *entry) bool { return e.isWeb() && len(e.Ports) == 0 }
	if e := c.forbid.firstAt(host, onEveryPort); e != nil {
		return forbiddenBy(e)
	}
	if e := c.summed.firstAt(host, onEveryPort); e != nil {
		return c.hiddenFrom(e)
	}
	return nil
}

func (c *Checker) hiddenFrom(sum *entry) *Denial {
	return &Denial{Code: CodeAmountUnclear, Reason: "the budget " + c.metering.Sums[sum.position].Name + " counts requests there, which an opaque connection would hide"}
}

// ReachesHTTP reports whether some request to the host may be allowed, on the
// port or, given AnyPort, on some port. It can err towards true.
func (c *Checker) ReachesHTTP(host string, port int) bool {
	host, err := CanonicalHost(host)
	reaches := func(e *entry) bool {
		narrowed := e.Capability
		narrowed.Host = host
		return e.isWeb() && !e.grantsNothing() && MatchHost(e.Host, host) &&
			(port == AnyPort || e.grantedPorts().include(port)) && !c.forbid.forbidsAll(narrowed, newMeter())
	}
	return err == nil && all(c.grants, func(list grantList) bool {
		return slices.ContainsFunc(list.containing(host), func(h *hostEntries) bool { return slices.ContainsFunc(h.all, reaches) })
	})
}

// NamesHost reports whether a grant spells the canonical host out, so that the guest did not choose its letters.
func (c *Checker) NamesHost(host string) bool { return c.grants[0].hosts[host] != nil }
