package rest

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/writ-sandbox/writ/internal/api/passage"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/ports"
)

// proxy passes a request, or a WebSocket, to a port of a sandbox.
func (d door) proxy(w http.ResponseWriter, r *http.Request) {
	r.Pattern = passage.Route
	at, err := ports.AddressOf(r.Host, r.Header.Get(passage.SandboxHeader), r.Header.Get(passage.PortHeader))
	if err != nil {
		d.fail(w, err)
		return
	}
	if r.URL.Query().Has(passage.TokenName) {
		d.tradeForCookie(w, r, at)
		return
	}
	caller, err := d.visitor(r, at)
	if err == nil {
		err = passage.Pass(w, r, d.Plane, caller, at, d.fail)
	}
	if err != nil {
		d.fail(w, err)
	}
}

func (d door) visitor(r *http.Request, at ports.Address) (access.Caller, error) {
	if token := r.Header.Get(passage.TokenHeader); token != "" {
		return d.Ports.Bearer(r.Context(), token, at)
	}
	if key := passage.KeyIn(r.Header.Get("Authorization")); key != "" {
		return d.Keys.Authenticate(r.Context(), key)
	}
	if isOwnPages(r) {
		for _, cookie := range r.CookiesNamed(passage.TokenName) {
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
	if _, err := d.Ports.Bearer(r.Context(), query.Get(passage.TokenName), at); err != nil {
		d.fail(w, err)
		return
	}
	secure := r.TLS != nil || d.portsURL.TLS()
	http.SetCookie(w, &http.Cookie{Name: passage.TokenName, Value: query.Get(passage.TokenName), Path: "/", HttpOnly: true, Secure: secure, SameSite: http.SameSiteLaxMode})
	query.Del(passage.TokenName)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Location", (&url.URL{Host: r.Host, Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: query.Encode()}).String())
	w.WriteHeader(http.StatusTemporaryRedirect)
}
