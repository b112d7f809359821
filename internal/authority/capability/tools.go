package capability

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/mcp"
)

// AnyTool stands for every tool in Capability.Tools.
const AnyTool = "*"

// usualEndpoints are the paths of an mcp grant that names none. Any path at all would let it post to, and delete, the host's other resources.
var usualEndpoints = []string{"/", "/mcp", "/mcp/"}

// transportMethods are those of MCP's streamable HTTP.
var transportMethods = []string{"DELETE", "GET", "POST"}

func (c Capability) endpoints() []string {
	if c.Paths == nil {
		return usualEndpoints
	}
	return c.Paths
}

// Transport returns the HTTP requests that carry an mcp grant, and any other capability as it is.
func (c Capability) Transport() Capability {
	if c.Type == MCP {
		c.Type, c.Methods, c.Paths, c.Tools, c.Args = HTTP, slices.Clone(transportMethods), slices.Clone(c.endpoints()), nil, nil
	}
	return c
}

func canonicalTool(raw string) (string, error) {
	if raw != AnyTool && !mcp.IsToolName(raw) {
		return "", fmt.Errorf("%.80q is not a tool: write its whole name, of up to 128 ASCII letters, digits and _ . : / -, or * alone for any", raw)
	}
	return raw, nil
}

func canonicalEndpoint(raw string) (string, error) {
	if strings.ContainsAny(raw, "*?") {
		return "", fmt.Errorf("%.80q: write the server's endpoint, such as /v1/mcp, with no wildcard or query", raw)
	}
	return canonicalPattern(raw)
}

// asPointers lets args name an argument of the top level without its slash.
func asPointers(args map[string]Matcher) (map[string]Matcher, error) {
	pointers := maps.Clone(args)
	for name, matcher := range args {
		if name == "" || name[0] == '/' {
			continue
		}
		pointer := "/" + strings.NewReplacer("~", "~0", "/", "~1").Replace(name)
		if _, twice := args[pointer]; twice {
			return nil, fieldErrorf(inArgs, "%.80q is also given as %.80q", name, pointer)
		}
		delete(pointers, name)
		pointers[pointer] = matcher
	}
	return pointers, nil
}

// grantsTool takes a tool, or AnyTool to ask about all of them.
func (c Capability) grantsTool(tool string) bool {
	return slices.Contains(c.Tools, tool) || slices.Contains(c.Tools, AnyTool)
}

// forbidsTool allows for servers that ignore case.
func (c Capability) forbidsTool(tool string) bool {
	return len(c.Tools) == 0 || slices.ContainsFunc(c.Tools, func(listed string) bool { return listed == AnyTool || strings.EqualFold(listed, tool) })
}

// forbidsServer reports whether an entry of forbid leaves no call, and so no use for a session.
func (c Capability) forbidsServer() bool {
	return c.Type == MCP && c.Args == nil && c.forbidsTool(AnyTool)
}

// toolPartsWhere divides by tool as httpPartsWhere does by method.
func (c Capability) toolPartsWhere(chosen func(part) bool) []Capability {
	c.Methods, c.Paths = c.Tools, c.endpoints()
	parts := c.httpPartsWhere(chosen)
	for i := range parts {
		p := &parts[i]
		if p.Tools, p.Methods = p.Methods, nil; slices.Equal(p.Paths, usualEndpoints) {
			p.Paths = nil
		}
	}
	return parts
}

// serving returns the mcp grants for one endpoint.
func (x *Index) serving(host string, port int, endpoint string) []*entry {
	var found []*entry
	for _, h := range x.containing(host) {
		for _, e := range h.mcp {
			if e.grantsPort(MCP, host, port) && !e.grantsNothing() && slices.Contains(e.endpoints(), endpoint) {
				found = append(found, e)
			}
		}
	}
	return inOrder(found)
}

// containingTool is containing for a part of an mcp capability, which an http entry for its whole transport contains too.
func (m *comparison) containingTool(c *entry, p part) [][]*entry {
	direct := m.index.serving(c.Host, p.port, p.path)
	m.work.spend(len(direct))
	direct = slices.DeleteFunc(direct, func(e *entry) bool { return !e.grantsTool(p.method) || !e.args.contains(c.args, m.work) })
	var lists [][]*entry
	// An mcp entry has no matchers for the query or the body, so as a request it takes any body and no query.
	for _, method := range transportMethods {
		for _, entries := range m.containingRequest(c, part{p.path, method, p.port}) {
			lists = append(lists, append(entries, direct...))
		}
	}
	return lists
}

// forbidsAllTools is forbidsAll for an mcp grant.
func (x *Index) forbidsAllTools(c Capability, work *meter) bool {
	granted := newEntry(c, 0)
	return all(c.endpoints(), func(path string) bool {
		entries := x.forbiddingPath(granted, path, work)
		return all(c.Tools, func(tool string) bool {
			return all(c.grantedPorts(), func(port int) bool {
				return work.spend(len(entries)) && slices.ContainsFunc(entries, func(e *entry) bool {
					return e.forbidsPort(port) && e.forbidsMethod("POST") && e.forbidsTool(tool) && e.args.forbidsAll(granted.args, work)
				})
			})
		})
	})
}

// describeTools is String for an mcp capability.
func (c Capability) describeTools() string {
	return "mcp " + c.destination() + joinOr(c.Paths, " ", "") + " " + joinOr(c.Tools, ",", AnyTool) + c.describeOptions()
}

// parseToolsAllow takes the words after mcp.
func parseToolsAllow(words []string) (Capability, error) {
	if len(words) < 2 {
		return Capability{}, errors.New("write 'mcp host tool,tool', or * for any tool")
	}
	last := len(words) - 1
	c, err := parseHTTPAllow(words[last], words[0], words[1:last])
	c.Type, c.Tools, c.Methods = MCP, c.Methods, nil
	if strings.Count(words[0], "/") == 2*strings.Count(words[0], "://") {
		c.Paths = nil
	}
	return c, err
}
