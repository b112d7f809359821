package capability

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// AnyPort stands for every port in Ports. Documents and flags spell it "*".
// It is not zero, so that a port that was never set grants nothing.
const AnyPort = -1

const maxPort = 65535

// webPorts are the ports of an http grant that names none.
var webPorts = Ports{80, 443}

// Ports is a list of TCP ports.
type Ports []int

// ParsePort reads a decimal port number, or "*" for AnyPort.
func ParsePort(text string) (int, error) {
	if text == "*" {
		return AnyPort, nil
	}
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%.40q is not a port: write 1 to %d, or * for any", text, maxPort)
	}
	return int(port), nil
}

func canonicalPort(port int) (int, error) { return ParsePort(formatPort(port)) }

func formatPort(port int) string {
	if port == AnyPort {
		return "*"
	}
	return strconv.Itoa(port)
}

func (p Ports) String() string {
	texts := make([]string, len(p))
	for i, port := range p {
		texts[i] = formatPort(port)
	}
	return strings.Join(texts, ",")
}

// MarshalJSON writes numbers, and AnyPort as "*".
func (p Ports) MarshalJSON() ([]byte, error) {
	return []byte("[" + strings.ReplaceAll(p.String(), "*", `"*"`) + "]"), nil
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (p *Ports) UnmarshalJSON(data []byte) error {
	var items []json.RawMessage
	if err := json.Unmarshal(data, &items); err != nil || items == nil {
		return err
	}
	ports := make(Ports, len(items))
	for i, item := range items {
		var err error
		if ports[i], err = ParsePort(strings.Trim(string(item), `"`)); err != nil {
			return err
		}
	}
	*p = ports
	return nil
}

// include takes a port, or AnyPort to ask about all of them.
func (p Ports) include(port int) bool {
	return slices.Contains(p, port) || slices.Contains(p, AnyPort)
}

func (c Capability) grantedPorts() Ports {
	if c.isWeb() && c.Ports == nil {
		return webPorts
	}
	return c.Ports
}
