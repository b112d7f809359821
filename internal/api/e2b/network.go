package e2b

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/egress"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
)

type network struct {
	AllowOut           []string          `json:"allowOut,omitempty"`
	DenyOut            []string          `json:"denyOut,omitempty"`
	Rules              map[string][]rule `json:"rules,omitempty"`
	EgressProxy        *json.RawMessage  `json:"egressProxy,omitempty"`
	AllowPublicTraffic *bool             `json:"allowPublicTraffic,omitempty"`
	MaskRequestHost    string            `json:"maskRequestHost,omitempty"`
	HTTPSPorts         []int             `json:"httpsPorts,omitempty"`
	// DNSServers changes nothing, since no query leaves a sandbox.
	DNSServers []string `json:"dnsServers,omitempty"`
}

type rule struct {
	Transform struct {
		Headers map[string]string `json:"headers"`
	} `json:"transform"`
}

// shown leaves out the rules, whose values may be secrets.
func (n network) shown() network {
	n.Rules = nil
	return n
}

func (n network) read(internet *bool) (egress.Filter, map[string]map[string]string, error) {
	const maxHeaderBytes = 64 << 10
	if n.EgressProxy != nil {
		return egress.Filter{}, nil, unsupported("egressProxy", "traffic leaves through its gateway, and a policy's upstreams can name an origin")
	}
	if isFalse(internet) {
		n.DenyOut = append(slices.Clone(n.DenyOut), "0.0.0.0/0")
	}
	filter, err := egress.Parse(n.AllowOut, n.DenyOut)
	headers, size := map[string]map[string]string{}, 0
	for text, rules := range n.Rules {
		host, hostErr := egress.Pattern(text)
		headers[host], err = map[string]string{}, cmp.Or(err, hostErr)
		for _, r := range rules {
			for name, value := range r.Transform.Headers {
				headers[host][http.CanonicalHeaderKey(name)], size = value, size+len(name)+len(value)
			}
		}
	}
	if size > maxHeaderBytes || len(headers) > egress.MaxEntries {
		err = fmt.Errorf("rules are limited to %d hosts and %d KiB", egress.MaxEntries, maxHeaderBytes>>10)
	}
	if err != nil {
		return filter, nil, fault.New(fault.Invalid, "network: %v", err)
	}
	return filter, headers, nil
}

func (d *door) networkRoutes() {
	d.route("PUT /sandboxes/{id}/network", func(c call) (reply, error) {
		body, err := decode[struct {
			network
			AllowInternetAccess *bool `json:"allow_internet_access"`
		}](c)
		filter, headers, readErr := body.read(body.AllowInternetAccess)
		if err = cmp.Or(err, readErr); err != nil {
			return reply{}, err
		}
		return noContent, d.Steps.SetEgress(c, c.caller, c.request.PathValue("id"), filter, headers, func(settings *store.Settings) (err error) {
			if settings.E2B != nil {
				remembered := keptOf(store.Sandbox{Settings: *settings})
				shown := &remembered.Network
				shown.AllowOut, shown.DenyOut, shown.DNSServers, remembered.AllowInternetAccess = body.AllowOut, body.DenyOut, body.DNSServers, body.AllowInternetAccess
				settings.E2B, err = json.Marshal(remembered)
			}
			return err
		})
	})
}
