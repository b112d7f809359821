package gateway

import (
	"net/http"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

const cookieHeader = "Cookie"

// askAsBrowser checks a request as the action that it is, as far as the wire shows that.
func (in *inspection) askAsBrowser(granted *grant) (capability.Permit, *capability.Denial) {
	r, request := in.r, *in.request
	if r.Header.Get("Service-Worker") != "" || r.Header.Get("Sec-Fetch-Dest") == "serviceworker" {
		return capability.Permit{}, capability.RefuseServiceWorker()
	}
	// A preflight goes wherever the request that it announces may.
	if r.Method == http.MethodOptions && r.ContentLength == 0 && capability.IsReading(r.Header.Get("Access-Control-Request-Method")) {
		request.Method = http.MethodGet
	}
	actions := []string{capability.Subresource, capability.Submit, capability.Download, capability.Upload}
	switch {
	case in.webSocket:
		actions = []string{capability.Submit}
	case r.ContentLength < 0 || r.ContentLength > capability.MaxSubmitBytes:
		actions = []string{capability.Upload}
	case r.ContentLength > 0 || !capability.IsReading(request.Method):
		actions = []string{capability.Submit, capability.Upload}
	}
	if _, denial := granted.actions.CheckAny(request, actions...); denial != nil {
		return capability.Permit{}, denial
	}
	return granted.CheckHTTP(request)
}

// isLoginCookie reports whether the credential is cookies, which go beside a browser's own.
func (ex *exchange) isLoginCookie() bool {
	return ex.use.connection.annex == capability.Browser && ex.credential != nil && strings.EqualFold(ex.credential.Header, cookieHeader)
}

// isCrossSite is true where a browser would leave a cookie out that has SameSite=Lax.
func isCrossSite(r *http.Request) bool {
	visited := r.Header.Get("Sec-Fetch-Dest") == "document" && capability.IsReading(r.Method)
	return r.Header.Get("Sec-Fetch-Site") == "cross-site" && !visited
}

func cookieName(pair string) string {
	name, _, _ := strings.Cut(pair, "=")
	return strings.TrimSpace(name)
}

func namesCookie(cookies, pair string) bool {
	return slices.ContainsFunc(strings.Split(cookies, ";"), func(own string) bool { return cookieName(own) == cookieName(pair) })
}

// withLogin returns the login's cookies, and those of the browser that have other names.
func withLogin(header http.Header, login string) string {
	cookies := []string{login}
	for pair := range strings.SplitSeq(strings.Join(header[cookieHeader], ";"), ";") {
		if pair = strings.TrimSpace(pair); pair != "" && !namesCookie(login, pair) {
			cookies = append(cookies, pair)
		}
	}
	return strings.Join(cookies, "; ")
}

// withholdLogin keeps a site that sets its session cookie again from giving that to the browser.
func (ex *exchange) withholdLogin(header http.Header) {
	if ex.isLoginCookie() {
		header["Set-Cookie"] = slices.DeleteFunc(header["Set-Cookie"], func(line string) bool { return namesCookie(ex.credential.Value, line) })
	}
}
