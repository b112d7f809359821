package rest

import (
	"context"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ports"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

// What a caller of a port says to Writ. None of it reaches the sandbox.
const (
	sandboxHeader = "Writ-Sandbox"
	portHeader    = "Writ-Port"
	tokenHeader   = "Writ-Port-Token"
	// tokenName is that of a query parameter, and of the cookie that it is traded for.
	tokenName = "writ_port_token"
)

// apiKey is a key's form, by which it is told from a credential for the sandbox's own server.
var apiKey = regexp.MustCompile(`(?i:^bearer) +(e2b_[0-9a-f]{40}) *$`)

// cookieDomain is as lenient as browsers are.
var cookieDomain = regexp.MustCompile(`(?i);\s*domain\s*=`)

// proxy passes a request, or a WebSocket, to a port of a sandbox.
func (d door) proxy(w http.ResponseWriter, r *http.Request) {
	at, err := ports.AddressOf(r.Host, r.Header.Get(sandboxHeader), r.Header.Get(portHeader))
	if err != nil {
		d.fail(w, err)
		return
	}
	if r.URL.Query().Has(tokenName) {
		d.tradeForCookie(w, r, at)
		return
	}
	protocol := grant.HTTP
	if strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		protocol = grant.WebSocket
	}
	caller, err := d.visitor(r, at)
	if err == nil {
		err = d.Ports.Connect(r.Context(), caller, at, protocol, func(ctx context.Context, tunnel relay.Tunnel) {
			d.passOn(w, r.WithContext(ctx), tunnel, protocol)
		})
	}
	if err != nil {
		d.fail(w, err)
	}
}

func (d door) visitor(r *http.Request, at ports.Address) (access.Caller, error) {
	if token := r.Header.Get(tokenHeader); token != "" {
		return d.Ports.Bearer(r.Context(), token, at)
	}
	if key := apiKey.FindStringSubmatch(r.Header.Get("Authorization")); key != nil {
		return d.Keys.Authenticate(r.Context(), key[1])
	}
	if isOwnPages(r) {
		for _, cookie := range r.CookiesNamed(tokenName) {
			if caller, err := d.Ports.Bearer(r.Context(), cookie.Value, at); err == nil {
				return caller, nil
			}
		}
	}
	return d.Ports.Anybody(r.Context(), at)
}

// isOwnPages is false for what another page has a browser send. That of another sandbox is of the same site, and so gets the cookie sent.
func isOwnPages(r *http.Request) bool {
	origin, err := url.Parse(r.Header.Get("Origin"))
	visited := r.Header.Get("Sec-Fetch-Dest") == "document" && r.Method == http.MethodGet
	return err == nil && (origin.String() == "" || origin.Host == r.Host) &&
		(visited || slices.Contains([]string{"", "none", "same-origin"}, r.Header.Get("Sec-Fetch-Site")))
}

// tradeForCookie takes a token out of the URL, where the sandbox's pages could read it.
func (d door) tradeForCookie(w http.ResponseWriter, r *http.Request, at ports.Address) {
	query := r.URL.Query()
	if _, err := d.Ports.Bearer(r.Context(), query.Get(tokenName), at); err != nil {
		d.fail(w, err)
		return
	}
	secure := r.TLS != nil || strings.HasPrefix(d.portsURL.URL(at), "https:")
	http.SetCookie(w, &http.Cookie{Name: tokenName, Value: query.Get(tokenName), Path: "/", HttpOnly: true, Secure: secure, SameSite: http.SameSiteLaxMode})
	query.Del(tokenName)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Location", (&url.URL{Host: r.Host, Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: query.Encode()}).String())
	w.WriteHeader(http.StatusTemporaryRedirect)
}

// passOn uses one connection for one request, so that each is checked, and none is idle when its sandbox moves.
func (d door) passOn(w http.ResponseWriter, r *http.Request, tunnel relay.Tunnel, protocol string) {
	if protocol != grant.WebSocket {
		r.Header.Del("Upgrade")
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 is so already
	proxy := httputil.ReverseProxy{
		ErrorLog: relay.Quiet, FlushInterval: -1,
		Transport: relay.FinalAnswerOnly{RoundTripper: &http.Transport{
			DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10,
			DialContext: func(context.Context, string, string) (net.Conn, error) { return tunnel, nil },
		}},
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", "guest", p.In.URL.RawQuery
			p.SetXForwarded()
			withhold(p.Out.Header)
		},
		ModifyResponse: func(response *http.Response) error {
			confine(response.Header, strings.HasPrefix(strings.ToLower(r.Host), ports.ByHeader))
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			d.fail(w, fault.New(fault.PortClosed, "the sandbox's server gave no answer; the request may have reached it"))
		},
	}
	proxy.ServeHTTP(w, r)
}

// withhold keeps a caller's credentials for Writ from the sandbox.
func withhold(header http.Header) {
	for _, name := range []string{sandboxHeader, portHeader, tokenHeader} {
		header.Del(name)
	}
	if slices.ContainsFunc(header.Values("Authorization"), apiKey.MatchString) {
		header.Del("Authorization")
	}
	var kept []string
	for cookie := range strings.SplitSeq(strings.Join(header.Values("Cookie"), ";"), ";") {
		if cookie = strings.TrimSpace(cookie); cookie != "" && !strings.HasPrefix(cookie, tokenName+"=") {
			kept = append(kept, cookie)
		}
	}
	if header.Del("Cookie"); kept != nil {
		header.Set("Cookie", strings.Join(kept, "; "))
	}
}

// confine keeps an answer from reaching beyond its own origin, and from acting in the one that all sandboxes share.
func confine(header http.Header, shared bool) {
	header["Set-Cookie"] = slices.DeleteFunc(header["Set-Cookie"], func(line string) bool {
		cookie, err := http.ParseSetCookie(line)
		return shared || err != nil || cookie.Name == tokenName || cookieDomain.MatchString(line)
	})
	if header.Del("Clear-Site-Data"); shared {
		header.Add("Content-Security-Policy", "sandbox")
		header.Add("Vary", sandboxHeader+", "+portHeader)
	}
}
