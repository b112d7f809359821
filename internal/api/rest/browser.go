package rest

import (
	"context"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/danielgtaylor/huma/v2"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/quota"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

// OfBrowser are the parameters that name a sandbox's browser, and the step to drive it as.
type OfBrowser struct {
	ID   string `path:"id"`
	Step string `query:"step" doc:"Without it, each connection is for whichever step of the same key's then holds the browser"`
}

func (in OfBrowser) purpose() access.Purpose {
	return access.Purpose("the browser, as step " + in.Step + ",")
}

type ofBrowserWithToken struct {
	OfBrowser
	Token string `query:"token" doc:"From get-browser. Without it the answer is 401"`
}

func (d door) browserRoutes() {
	const browser = "GET /v1/sandboxes/{id}/browser"
	serve(d, operation{route: browser, id: "get-browser", summary: "Get a CDP URL, with a token that is good for this browser alone"}, d.browserURL)
	served := serveStream(d, operation{route: browser + "/cdp", id: "connect-browser", summary: "Speak CDP over a WebSocket", public: true}, bytesBody{}, d.connectBrowser)
	// A copy, since the operation that is served would ask for a key.
	documented, document := *served, d.api.OpenAPI()
	documented.Security = []map[string][]string{{"browserToken": {}}}
	document.Components.SecuritySchemes["browserToken"] = &huma.SecurityScheme{Type: "apiKey", In: "query", Name: "token"}
	document.Paths[served.Path].Get = &documented
}

func (d door) browserURL(x exchange, in *OfBrowser) (client.BrowserEndpoint, error) {
	if _, err := d.Steps.Enter(x, x.caller, in.ID, in.Step); err != nil {
		return client.BrowserEndpoint{}, err
	}
	query := url.Values{"token": {d.Tokens.For(x.caller.APIKey, in.ID, in.purpose())}}
	if in.Step != "" {
		query.Set("step", in.Step)
	}
	at := url.URL{Scheme: "ws", Host: x.request.Host, Path: x.request.URL.Path + "/cdp", RawQuery: query.Encode()}
	if x.request.TLS != nil || x.request.Header.Get("X-Forwarded-Proto") == "https" {
		at.Scheme = "wss"
	}
	return client.BrowserEndpoint{URL: at.String()}, nil
}

// connectBrowser passes on nothing of the request but the WebSocket's handshake.
func (d door) connectBrowser(x exchange, in *ofBrowserWithToken, _ *stream) error {
	caller, sandbox, err := d.Tokens.Bearer(x, in.ID, in.purpose(), in.Token)
	if err == nil {
		x.Context, err = d.Admit(x.Context, caller, quota.Work)
	}
	step := in.Step
	if err == nil && step == "" {
		step, err = d.Steps.BrowserStep(x, caller, sandbox)
	}
	if err != nil {
		return err
	}
	return d.Steps.Drive(x, caller, in.ID, step, capability.Browser, func(ctx context.Context, tunnel relay.Tunnel) {
		proxy := httputil.ReverseProxy{
			ErrorLog:  relay.Quiet,
			Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return tunnel, nil }},
			Rewrite: func(p *httputil.ProxyRequest) {
				p.Out.URL, p.Out.Host, p.Out.Header = &url.URL{Scheme: "http", Host: "browser.writ", Path: "/"}, "", http.Header{}
				for _, name := range []string{"Connection", "Upgrade", "Sec-Websocket-Key", "Sec-Websocket-Version"} {
					p.Out.Header[name] = p.In.Header[name]
				}
			},
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
				d.fail(w, fault.New(fault.Unavailable, "the browser gave no answer; its step may have ended"))
			},
		}
		proxy.ServeHTTP(x.response, x.request.WithContext(ctx))
	})
}
