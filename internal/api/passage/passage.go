// Package passage passes a caller's HTTP request, or WebSocket, to a port of a sandbox, for any door.
package passage

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httputil"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/control"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ports"
	"github.com/writ-sandbox/writ/internal/control/quota"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/grace"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

// What a caller of a port says to Writ. None of it reaches the sandbox.
const (
	SandboxHeader = "Writ-Sandbox"
	PortHeader    = "Writ-Port"
	TokenHeader   = "Writ-Port-Token"
	// TokenName is that of a query parameter, and of the cookie that it is traded for.
	TokenName = "writ_port_token"
)

var (
	ownHeaders = []string{SandboxHeader, PortHeader, TokenHeader, "E2b-Sandbox-Id", "E2b-Sandbox-Port", "E2b-Traffic-Access-Token"}
	// apiKey is a key's form, by which it is told from a credential for the sandbox's own server.
	apiKey = regexp.MustCompile(`(?i:^bearer) +(e2b_[0-9a-f]{40}) *$`)
	// ownCredential is a key, or a sandbox's token, in a header that a sandbox's own server may use too.
	ownCredential = regexp.MustCompile(`e2b_[0-9a-f]{40}|key[a-z0-9]+\.[0-9a-f]{64}`)
	// cookieDomain is as lenient as browsers are.
	cookieDomain = regexp.MustCompile(`(?i);\s*domain\s*=`)
)

// Route is what metrics and traces call a request to a port.
const Route = "port"

// KeyIn returns the key of Writ's that an Authorization header has, or "".
func KeyIn(authorization string) string {
	if found := apiKey.FindStringSubmatch(authorization); found != nil {
		return found[1]
	}
	return ""
}

// HasCredential reports whether a request has a key or a port token, good or not.
func HasCredential(r *http.Request) bool {
	return KeyIn(r.Header.Get("Authorization")) != "" || r.Header.Get(TokenHeader) != "" || r.URL.Query().Has(TokenName) || len(r.CookiesNamed(TokenName)) > 0
}

// Pass uses one connection for one request, so that each is checked, and none is idle when its sandbox moves.
// It returns the error of a connection that was not opened, and gives a later one to fail.
func Pass(w http.ResponseWriter, r *http.Request, plane *control.Plane, caller access.Caller, at ports.Address, fail func(http.ResponseWriter, error)) error {
	ctx, err := plane.Admit(r.Context(), caller, quota.Visit)
	if err != nil {
		return err
	}
	protocol := grant.WebSocket
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		protocol = grant.HTTP
		r.Header.Del("Upgrade")
	}
	// Under any other name than the port's own, the origin is shared.
	own, _ := ports.AddressOf(r.Host, "", "")
	return plane.Ports.Connect(ctx, caller, at, protocol, func(ctx context.Context, tunnel relay.Tunnel, ingress store.Ingress) {
		var conn net.Conn = tunnel
		if slices.Contains(ingress.TLSPorts, at.Port) {
			conn = tls.Client(tunnel, &tls.Config{InsecureSkipVerify: true}) // the tunnel says whose server it is
		}
		forward(w, r.WithContext(ctx), conn, strings.ReplaceAll(ingress.Host, "${PORT}", strconv.Itoa(at.Port)), own != at, fail)
	})
}

// forward sends the request on conn, under another host's name if one is given.
func forward(w http.ResponseWriter, r *http.Request, conn net.Conn, host string, shared bool, fail func(http.ResponseWriter, error)) {
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 is so already
	// net/http then drops a connection whose body was left unread, and the caller's next request would fail on it.
	if r.ProtoMajor == 1 && r.ContentLength != 0 {
		w.Header().Set("Connection", "close")
	}
	proxy := httputil.ReverseProxy{
		ErrorLog: relay.Quiet, FlushInterval: -1,
		Transport: relay.FinalAnswerOnly{RoundTripper: &http.Transport{
			DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10,
			DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		}},
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", "guest", p.In.URL.RawQuery
			p.Out.Host = cmp.Or(host, p.In.Host)
			p.SetXForwarded()
			withhold(p.Out.Header)
		},
		ModifyResponse: func(response *http.Response) error {
			confine(response.Header, shared)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			fail(w, fault.New(fault.PortClosed, "the sandbox's server gave no answer; the request may have reached it"))
		},
	}
	proxy.ServeHTTP(w, r)
}

// withhold keeps a caller's credentials for Writ from the sandbox.
func withhold(header http.Header) {
	for _, name := range ownHeaders {
		header.Del(name)
	}
	if slices.ContainsFunc(header.Values("Authorization"), apiKey.MatchString) {
		header.Del("Authorization")
	}
	for _, name := range []string{"X-Api-Key", "X-Access-Token"} {
		if slices.ContainsFunc(header.Values(name), ownCredential.MatchString) {
			header.Del(name)
		}
	}
	var kept []string
	for cookie := range strings.SplitSeq(strings.Join(header.Values("Cookie"), ";"), ";") {
		if cookie = strings.TrimSpace(cookie); cookie != "" && !strings.HasPrefix(cookie, TokenName+"=") {
			kept = append(kept, cookie)
		}
	}
	if header.Del("Cookie"); kept != nil {
		header.Set("Cookie", strings.Join(kept, "; "))
	}
}

// Inert keeps a browser from running or sniffing an answer of the API's, a guest's file least of all.
func Inert(w http.ResponseWriter) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox")
	w.Header().Set("Cache-Control", "no-store")
}

// confine keeps an answer from reaching beyond its own origin, and from acting in the one that all sandboxes share.
func confine(header http.Header, shared bool) {
	header["Set-Cookie"] = slices.DeleteFunc(header["Set-Cookie"], func(line string) bool {
		cookie, err := http.ParseSetCookie(line)
		return shared || err != nil || cookie.Name == TokenName || cookieDomain.MatchString(line)
	})
	header.Del(grace.Header)
	if header.Del("Clear-Site-Data"); shared {
		header.Add("Content-Security-Policy", "sandbox")
		header.Add("Vary", strings.Join(ownHeaders, ", "))
	}
}
