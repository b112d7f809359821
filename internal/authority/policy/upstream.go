package policy

import (
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
)

// Upstream says how the gateway reaches a host. It grants nothing.
type Upstream struct {
	// Origin is http://, https:// or tcp:// and a canonical host, with an
	// optional port. If it is empty the host's own name is resolved.
	Origin     string      `json:"origin,omitempty"`
	CAFile     string      `json:"ca_file,omitempty"`
	Credential *Credential `json:"credential,omitempty"`
}

func decodeUpstreams(n *document.Node, standing capability.Authority) map[string]Upstream {
	entries := n.Entries(document.MaxKeys)
	if len(entries) == 0 {
		return nil
	}
	upstreams := make(map[string]Upstream, len(entries))
	for _, entry := range entries {
		host, err := capability.CanonicalHost(entry.Key())
		if strings.Contains(entry.Key(), "*") {
			entry.Failf("an upstream is one host, not a pattern")
		} else if err != nil {
			entry.Failf("%v", err)
		}
		if strings.HasSuffix(host, capability.DriverDomain) {
			entry.Failf("names under %s are those of the sandbox's drivers", capability.DriverDomain)
		}
		if _, seen := upstreams[host]; seen {
			entry.Failf("duplicate key: an earlier one is also the host %s", host)
		}
		upstreams[host] = decodeUpstream(entry)
		if c := upstreams[host].Credential; c != nil && c.Token != nil && standing.ReachesHTTP(host) {
			entry.Get("credential").Get("token").Failf("a token ends with its step, so standing must not reach %s: move that entry to scope or every_step", host)
		}
	}
	return upstreams
}

func decodeUpstream(n *document.Node) Upstream {
	n.OnlyFields([]string{"origin", "ca_file", "credential"})
	upstream := Upstream{CAFile: n.Get("ca_file").Name()}
	if origin := n.Get("origin"); origin.Given() {
		var err error
		if upstream.Origin, err = canonicalOrigin(origin.Text()); err != nil {
			origin.Failf("%v", err)
		}
	}
	if credential := n.Get("credential"); credential.Given() {
		upstream.Credential = decodeCredential(credential)
	}
	return upstream
}

// errOrigin does not quote the origin, which may hold a password.
var errOrigin = errors.New("must be http://, https:// or tcp:// followed by host or host:port, and nothing else")

func canonicalOrigin(text string) (string, error) {
	origin, err := url.Parse(text)
	if err != nil || !slices.Contains([]string{"http", "https", "tcp"}, origin.Scheme) ||
		!strings.EqualFold(strings.TrimSuffix(text, "/"), origin.Scheme+"://"+origin.Host) {
		return "", errOrigin
	}
	host, err := capability.CanonicalHost(origin.Hostname())
	if err != nil {
		return "", err
	}
	if origin.Port() == "" {
		return origin.Scheme + "://" + strings.TrimSuffix(net.JoinHostPort(host, ""), ":"), nil
	}
	port, err := capability.ParsePort(origin.Port())
	if err != nil {
		return "", errOrigin
	}
	return origin.Scheme + "://" + net.JoinHostPort(host, strconv.Itoa(port)), nil
}
