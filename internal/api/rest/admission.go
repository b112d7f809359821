package rest

import (
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/quota"
)

// endings take authority away, so a tenant's other calls must never crowd them out.
var endings = []string{
	"close-step", "deny-step", "revoke-step", "revoke-run", "revoke-key", "delete-key", "delete-sandbox", "end-session", "set-quota", "delete-quota",
}

func bearer(r *http.Request) string {
	if scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(secret)
	}
	return ""
}

func (d door) authenticate(ctx huma.Context, next func(huma.Context)) {
	request, response := humago.Unwrap(ctx)
	x, op := exchange{request.Context(), access.Caller{}, request, response}, ctx.Operation()
	if len(op.Security) > 0 {
		find, kind := d.Keys.Authenticate, quota.Work
		if op.OperationID == "scrape" {
			find = d.Keys.AuthenticateScraper
		} else if slices.Contains(endings, op.OperationID) {
			kind = quota.Ending
		}
		var err error
		if x.caller, err = find(x.Context, bearer(request)); err == nil {
			x.Context, err = d.Admit(x.Context, x.caller, kind)
		}
		if err != nil {
			d.fail(response, err)
			return
		}
	}
	next(huma.WithValue(ctx, exchangeKey{}, x))
}

var sameOrigin = http.NewCrossOriginProtection()

// requireOwnPage refuses what another site has a browser send, and the console under a name that is not the server's own.
// Other programs may use any name: a key is never sent unasked, so a page that rebinds its name gains none.
func (d door) requireOwnPage(r *http.Request) error {
	origin := r.Header.Get("Origin")
	if origin != d.PublicURL && sameOrigin.Check(r) != nil {
		return fault.New(fault.NotPermitted, "a page of another site may not call the API")
	}
	// Over TLS the certificate has shown the name to be the server's.
	if r.TLS != nil || (origin == "" && !strings.HasPrefix(r.URL.Path, consolePath)) {
		return nil
	}
	public, _ := url.Parse(d.PublicURL) // it has been checked
	if name := (&url.URL{Host: r.Host}).Hostname(); net.ParseIP(name) == nil && !strings.EqualFold(name, "localhost") && !strings.EqualFold(name, public.Hostname()) {
		return fault.New(fault.NotPermitted, "a browser must reach the server by its address, as localhost, or by the name in --public-url")
	}
	return nil
}
