package gateway

import (
	"errors"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Credential is a header that the gateway sets on each permitted request to a host.
type Credential struct{ Header, Value string }

// An Upstream says how a host is reached.
type Upstream struct {
	// Origin is dialled in place of the host: "", or http://, https:// or tcp:// and host[:port].
	Origin string
	// CAPEM replaces the system's roots.
	CAPEM []byte
	// Private allows an address that is not public.
	Private    bool
	Credential *Credential
}

const (
	schemeHTTP  = "http"
	schemeHTTPS = "https"
	schemeTCP   = "tcp"
)

// upstream is a parsed Upstream. The zero value is a host that the policy says nothing of.
type upstream struct {
	route
	credential *Credential
	// invalid refuses every use, since ignoring a field could send traffic elsewhere.
	invalid error
}

// A route is all that decides where a connection leads and how its peer is verified.
type route struct {
	host    string
	origin  origin
	caPEM   string
	private bool
}

type origin struct {
	scheme, host string
	port         int // 0 if not given
}

func parseUpstream(host string, u Upstream) upstream {
	parsed := upstream{route: route{host: host, caPEM: string(u.CAPEM), private: u.Private}}
	parsed.origin, parsed.invalid = parseOrigin(u.Origin)
	if u.Credential != nil {
		credential := *u.Credential
		parsed.credential = &credential
		if !httpguts.ValidHeaderFieldName(credential.Header) || !httpguts.ValidHeaderFieldValue(credential.Value) {
			parsed.invalid = errors.New("the upstream's credential cannot be sent as a header")
		}
	}
	return parsed
}

func parseOrigin(raw string) (origin, error) {
	if raw == "" {
		return origin{}, nil
	}
	invalid := errors.New("the upstream's origin is not http://, https:// or tcp:// and host[:port]")
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" || !strings.EqualFold(strings.TrimSuffix(raw, "/"), u.Scheme+"://"+u.Host) {
		return origin{}, invalid
	}
	if u.Scheme != schemeHTTP && u.Scheme != schemeHTTPS && u.Scheme != schemeTCP {
		return origin{}, invalid
	}
	parsed := origin{scheme: u.Scheme, host: u.Hostname()}
	if u.Port() != "" {
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil || port == 0 {
			return origin{}, invalid
		}
		parsed.port = int(port)
	}
	return parsed, nil
}

func (r route) tcpPort(dialled int) int {
	if r.origin.port != 0 {
		return r.origin.port
	}
	return dialled
}

// httpEndpoint returns the upstream's scheme and port, given those that the guest used.
func (r route) httpEndpoint(scheme string, port int) (string, int) {
	if r.origin.scheme == schemeHTTP || r.origin.scheme == schemeHTTPS {
		scheme, port = r.origin.scheme, defaultPort(r.origin.scheme)
	}
	return scheme, r.tcpPort(port)
}

func defaultPort(scheme string) int {
	if scheme == schemeHTTPS {
		return 443
	}
	return 80
}
