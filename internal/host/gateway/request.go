package gateway

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// A request is the one reading of what the guest asked for. It is what is
// checked, recorded and forwarded.
type request struct {
	capability.HTTPRequest
	rawPath    string
	hostHeader string
	webSocket  bool
	// headers are the sandbox's own for this host.
	headers map[string]string
}

// read refuses whatever an upstream might read differently. It fills in as much as it can, for the record.
func (c *connection) read(r *http.Request) (request, *capability.Denial) {
	req := request{HTTPRequest: capability.HTTPRequest{Host: c.host, Port: c.port, Method: r.Method}}
	if r.Method == http.MethodConnect {
		return req, deny(CodeMethodRefused, "CONNECT is refused: the gateway needs no proxy setting, so connect to the host itself")
	}
	req.rawPath, req.Query, req.HasQuery = strings.Cut(originForm(r), "?")
	if denial := c.readHost(r, &req); denial != nil {
		return req, denial
	}
	if c.gateway.network.Load().filter.Refuses(req.Host) {
		return req, filtered()
	}
	// They are checked and paid for as the guest's own are, so that they widen nothing.
	req.headers = c.headersFor(req.Host)
	for name, value := range req.headers {
		setHeader(r, name, value)
	}
	if denial := checkMethod(r.Method); denial != nil {
		return req, denial
	}
	var err error
	if req.Path, err = capability.ParsePath(req.rawPath); err != nil {
		return req, deny(CodeMalformedRequest, err.Error())
	}
	// HTTP/2 can carry a space, which would end an HTTP/1.1 request's target.
	if strings.ContainsAny(req.Query, " #") {
		return req, deny(CodeMalformedRequest, "the query string holds a space or a #")
	}
	if denial := cmp.Or(checkHeaders(r.Header), checkHeaders(r.Trailer)); denial != nil {
		return req, denial
	}
	var denial *capability.Denial
	req.webSocket, denial = readUpgrade(r)
	req.Body = describeBody(r, req.webSocket)
	return req, denial
}

// originForm returns the path and query as the guest wrote them, which r.URL does not keep.
func originForm(r *http.Request) string {
	if r.URL.Scheme == "" {
		return r.RequestURI
	}
	rest := strings.TrimPrefix(r.RequestURI[len(r.URL.Scheme+":"):], "//")
	end := strings.IndexAny(rest, "/?")
	switch {
	case end < 0:
		return "/"
	case rest[end] == '?':
		return "/" + rest[end:]
	}
	return rest[end:]
}

func (c *connection) scheme() string {
	if c.secure {
		return schemeHTTPS
	}
	return schemeHTTP
}

// readHost demands that every place where a request names its host and port agrees.
func (c *connection) readHost(r *http.Request, req *request) *capability.Denial {
	// An HTTP/2 request may have a Host header beside its authority.
	claims := append([]string{r.Host}, r.Header["Host"]...)
	if r.URL.Scheme != "" {
		if r.URL.Scheme != c.scheme() || r.URL.User != nil {
			return deny(CodeMalformedRequest, "the request's target has another scheme than its connection, or a user name")
		}
		claims = append(claims, r.URL.Host)
	}
	expected := c.host
	for i, claim := range claims {
		host, port, err := parseAuthority(claim, defaultPort(c.scheme()))
		if err != nil {
			return deny(CodeMalformedRequest, "the request names no valid host")
		}
		// A name is resolved afresh, so the literal that was dialled plays no part.
		if _, err := netip.ParseAddr(host); i == 0 && !c.hostFixed && err != nil {
			expected = host
		}
		if host != expected || port != c.port {
			return deny(CodeHostMismatch, fmt.Sprintf("a request for %s port %d came on a connection to %s port %d", host, port, expected, c.port))
		}
	}
	if c.serverName != "" && c.serverName != expected {
		return deny(CodeHostMismatch, fmt.Sprintf("a request for %s came over TLS for %s", expected, c.serverName))
	}
	req.Host, req.hostHeader = expected, expected
	// A port stays if it was written, since some APIs sign this header.
	if strings.Contains(r.Host, ":") {
		req.hostHeader = net.JoinHostPort(expected, strconv.Itoa(c.port))
	}
	return nil
}

// parseAuthority reads host[:port]. The link has no IPv6, so no request can be for such a literal.
func parseAuthority(authority string, port int) (string, int, error) {
	name, digits, hasPort := strings.Cut(authority, ":")
	if hasPort {
		written, err := strconv.ParseUint(digits, 10, 16)
		if err != nil {
			return "", 0, err
		}
		port = int(written)
	}
	host, err := capability.CanonicalHost(name)
	return host, port, err
}

func checkMethod(method string) *capability.Denial {
	switch {
	case !httpguts.ValidHeaderFieldName(method) || method != strings.ToUpper(method):
		return deny(CodeMethodRefused, "a method must be an upper-case token")
	case method == http.MethodTrace || method == "TRACK":
		return deny(CodeMethodRefused, method+" is refused: it would echo the request's credential")
	}
	return nil
}
