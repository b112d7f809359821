package capability

import "slices"

// A part is one port of a capability and, for http, one method and path pattern. For mcp, its method is a tool.
// For a browser or a desktop, its method is an action, and its path a URL or an app.
type part struct {
	path, method string
	port         int
}

// partsWhere returns the chosen parts, merged, each with the capability's matchers and limits.
func (c Capability) partsWhere(chosen func(part) bool) []Capability {
	switch c.Type {
	case HTTP:
		return c.httpPartsWhere(chosen)
	case MCP:
		return c.toolPartsWhere(chosen)
	case Browser, Desktop:
		return c.actionPartsWhere(chosen)
	case TCP, ServicePort:
		if c.Ports = slices.DeleteFunc(slices.Clone(c.Ports), func(port int) bool { return !chosen(part{port: port}) }); len(c.Ports) == 0 {
			return nil
		}
	default:
		if !chosen(part{}) {
			return nil
		}
	}
	return []Capability{c}
}

func (c Capability) httpPartsWhere(chosen func(part) bool) []Capability {
	var parts []Capability
	for _, port := range c.grantedPorts() {
		var onPort []Capability
		for _, method := range c.Methods {
			piece := c
			piece.Methods, piece.Ports = []string{method}, Ports{port}
			piece.Paths = slices.DeleteFunc(slices.Clone(c.Paths), func(path string) bool { return !chosen(part{path, method, port}) })
			if len(piece.Paths) > 0 {
				onPort = addMergingMethods(onPort, piece)
			}
		}
		for _, piece := range onPort {
			parts = addMergingPorts(parts, piece)
		}
	}
	for i := range parts {
		if slices.Equal(parts[i].Ports, webPorts) {
			parts[i].Ports = nil
		}
	}
	return parts
}

func addMergingMethods(parts []Capability, piece Capability) []Capability {
	i := slices.IndexFunc(parts, func(other Capability) bool { return slices.Equal(other.Paths, piece.Paths) })
	if i < 0 {
		return append(parts, piece)
	}
	parts[i].Methods = append(parts[i].Methods, piece.Methods...)
	return parts
}

func addMergingPorts(parts []Capability, piece Capability) []Capability {
	i := slices.IndexFunc(parts, func(other Capability) bool {
		return slices.Equal(other.Methods, piece.Methods) && slices.Equal(other.Paths, piece.Paths)
	})
	if i < 0 {
		return append(parts, piece)
	}
	parts[i].Ports = append(parts[i].Ports, piece.Ports...)
	return parts
}
