package history

import (
	"cmp"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/mcp"
)

// Check puts a recorded network action to a checker, with no arguments. It returns nil if that is allowed.
func Check(checker *capability.Checker, a ledger.Action) *capability.Denial {
	if a.IsInbound() {
		return checker.CheckPort(a.Port)
	}
	if a.Protocol != string(capability.HTTP) {
		_, denial := checker.CheckTCP(a.Host, a.Port)
		return denial
	}
	path, err := capability.ParsePath(a.Path)
	if err != nil {
		return &capability.Denial{Code: capability.CodeNotGranted, Reason: err.Error()}
	}
	_, denial := checker.CheckHTTP(capability.HTTPRequest{
		Host: a.Host, Port: a.Port, Method: a.Method, Path: path, HasQuery: a.Query, MCP: mcp.Message{Method: a.MCP, Tool: a.Tool},
	})
	return denial
}

var nothing = capability.Authority{}.Prepare()

// Needs returns the narrowest capability that allows a network action, or nil if none can name it.
func Needs(a ledger.Action) *capability.Capability { return Check(nothing, a).Needs }

// HasMatchers reports whether a capability goes by arguments, which a ledger does not record.
func HasMatchers(c capability.Capability) bool {
	return c.Query != nil || c.Form != nil || c.JSON != nil || c.Args != nil
}

// WithoutMatchers returns the capability, whatever the arguments.
func WithoutMatchers(c capability.Capability) capability.Capability {
	c.Query, c.Form, c.JSON, c.Args = nil, nil, nil, nil
	return c
}

// Reach spells out what an entry of forbid, or a sum's pattern, leaves out, so that it can be compared with grants.
func Reach(pattern capability.Capability) capability.Capability {
	c := WithoutMatchers(pattern)
	switch c.Type {
	case capability.Browser, capability.Desktop, capability.Robot:
		return driverReach(c)
	case capability.FS:
		c.Mount, c.Mode = cmp.Or(c.Mount, "/"), cmp.Or(c.Mode, capability.Read)
	case capability.HTTP, capability.TCP, capability.MCP:
		c.Host = cmp.Or(c.Host, "*")
		fallthrough
	case capability.ServicePort:
		if c.Ports == nil {
			c.Ports = capability.Ports{capability.AnyPort}
		}
	}
	if c.Type == capability.MCP && c.Tools == nil {
		c.Tools = []string{capability.AnyTool}
	}
	if c.Type == capability.HTTP && c.Methods == nil {
		c.Methods = []string{capability.AnyMethod}
	}
	if c.Type == capability.HTTP && c.Paths == nil {
		c.Paths = []string{"/**"}
	}
	return c
}

// IsRecorded reports whether a ledger shows which parts of a capability were used.
func IsRecorded(c capability.Capability) bool {
	return c.Type != capability.FS && c.Type != capability.Root && c.Type != capability.Robot
}

// Grants finds which of a list of capabilities can have allowed an action.
type Grants struct {
	List     []capability.Capability
	checkers map[int]*capability.Checker
}

// Allowing returns the positions of the capabilities that allow a network action, given the right arguments.
func (g *Grants) Allowing(a ledger.Action) []int {
	if g.checkers == nil {
		g.checkers = map[int]*capability.Checker{}
	}
	var found []int
	for i, c := range g.List {
		reaches := c.Type.IsTraffic() && capability.MatchHost(c.Host, a.Host)
		if a.IsInbound() {
			reaches = c.Type == capability.ServicePort
		}
		if !reaches || a.Query && c.Query == nil && HasMatchers(c) {
			continue
		}
		if g.checkers[i] == nil {
			g.checkers[i] = capability.Authority{Allow: []capability.Capability{WithoutMatchers(c)}}.Prepare()
		}
		bare := a
		bare.Query = a.Query && c.Query == nil
		if Check(g.checkers[i], bare) == nil {
			found = append(found, i)
		}
	}
	return found
}
