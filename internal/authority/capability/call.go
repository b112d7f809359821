package capability

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/arguments"
	"github.com/writ-sandbox/writ/internal/authority/mcp"
)

// The checks here are of requests to MCP servers.

// endpoint returns the path as an mcp capability would name it, or "" if none can.
func (r *parsedRequest) endpoint() string {
	if whole := r.Path.strict[wholeReading]; !r.HasQuery && whole.fitsPattern() {
		return whole.patternText()
	}
	return ""
}

// serving returns the list's mcp grants for the endpoint that the request is to, whatever it says.
func (r *parsedRequest) serving(list *Index) []*entry {
	if !list.hasMCP {
		return nil
	}
	return list.serving(r.Host, r.Port, r.endpoint())
}

// withBody returns a request that has only this document, for matchers to look at.
func withBody(document *arguments.Value) *parsedRequest {
	return &parsedRequest{
		query: func() (arguments.Pairs, error) { return nil, nil },
		json:  func() (*arguments.Value, error) { return document, nil },
	}
}

// grantingMessage returns the mcp entries that allow the request, and why its arguments failed another.
func (x *Index) grantingMessage(r *parsedRequest) (entries []*entry, mismatch error) {
	if r.MCP.Method == "" {
		return nil, nil
	}
	if r.MCP.Method != mcp.CallTool {
		return r.serving(x), nil
	}
	for _, e := range r.serving(x) {
		if !e.grantsTool(r.MCP.Tool) {
			continue
		}
		document, err := r.json()
		if err == nil {
			err = e.args.admit(withBody(document.At(mcp.Arguments)))
		}
		if mismatch = cmp.Or(mismatch, err); err == nil {
			entries = append(entries, e)
		}
	}
	return entries, mismatch
}

// refuseMessage explains in terms of MCP why a list does not grant the request, or returns nil if it is ordinary HTTP.
func (c *Checker) refuseMessage(r *parsedRequest, list grantList, mismatch error) *Denial {
	isServed := len(r.serving(list.Index)) > 0
	held, _ := c.holds.grantingMessage(r)
	switch {
	case r.MCP.Fault != nil && isServed:
		return &Denial{Code: CodeMCPRefused, Reason: r.MCP.Fault.Error(), Hold: c.holdFor(r)}
	case r.MCP.Method == "" || r.endpoint() == "" || r.Method != http.MethodPost && len(held) == 0:
		return nil
	}
	needs := r.narrowestCapability()
	needs.Type, needs.Methods, needs.Tools = MCP, nil, []string{cmp.Or(r.MCP.Tool, AnyTool)}
	denial := list.deny(needs)
	switch {
	case mismatch != nil:
		denial.Reason += ": " + mismatch.Error()
	case r.MCP.Tool == "":
		denial.Reason += ": a session needs at least one tool, so name those that will be called"
	}
	if denial.Hold = c.holdFor(r); len(held) > 0 {
		e := held[0]
		hold := needs.withLimitsOf(e.Capability)
		if hold.Args, hold.Ports = e.Args, (Ports{r.Port}); r.MCP.Tool == "" {
			hold.Tools = e.Tools
		}
		denial.Hold = &hold
	}
	return denial
}

// showing returns which tools to list: those that every one of the lists grants, or that may wait for approval, unless they are forbidden.
func (c *Checker) showing(r *parsedRequest, lists []*Index) func(string) bool {
	held, forbid := r.serving(c.holds), c.forbid.restricting(r)
	var granted [][]*entry
	for _, list := range lists {
		granted = append(granted, append(r.serving(list), held...))
	}
	return func(tool string) bool {
		return !slices.ContainsFunc(forbid, func(e *entry) bool { return e.Type == MCP && e.Args == nil && e.forbidsTool(tool) }) &&
			all(granted, func(entries []*entry) bool {
				return slices.ContainsFunc(entries, func(e *entry) bool { return e.grantsTool(tool) })
			})
	}
}

// forbidsMessage reads the request as loosely as a server might, since an http grant could carry it too.
// It also returns what could not be read.
func (e *entry) forbidsMessage(r *parsedRequest) (bool, error) {
	if r.MCP.Fault != nil && r.MCP.Routed {
		return true, r.MCP.Fault
	}
	if r.MCP.Method != "" && r.Method == http.MethodPost && e.Args == nil {
		return e.forbidsServer() || r.MCP.Method == mcp.CallTool && e.forbidsTool(r.MCP.Tool), nil
	}
	document, err := r.json()
	if err != nil {
		return true, err
	}
	if !document.IsArray() {
		return e.forbidsDocument(document), nil
	}
	for _, message := range document.Members() {
		if e.forbidsDocument(message) {
			return true, nil
		}
	}
	return false, nil
}

func (e *entry) forbidsDocument(message *arguments.Value) bool {
	mayBe := func(name arguments.Name, matches func(string) bool) bool {
		v, presence := message.Find(name)
		return presence == arguments.Doubtful ||
			presence == arguments.Present && (v.Kind != arguments.String || matches(strings.TrimSpace(v.Text)))
	}
	isCall := func(method string) bool { return e.forbidsServer() || strings.EqualFold(method, mcp.CallTool) }
	if !mayBe(arguments.Name{"method"}, isCall) {
		return false
	}
	// JSON-RPC can also give parameters by position.
	if e.forbidsServer() || message.At(arguments.Name{"params"}).IsArray() {
		return true
	}
	if !mayBe(arguments.Name{"params", "name"}, func(tool string) bool { return !mcp.IsToolName(tool) || e.forbidsTool(tool) }) {
		return false
	}
	given, presence := message.Find(mcp.Arguments)
	matches, _ := e.args.forbids(withBody(given))
	return matches || presence == arguments.Doubtful || given != nil && (given.Kind != arguments.Container || given.IsArray())
}
