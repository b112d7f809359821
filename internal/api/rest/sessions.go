package rest

import (
	"net"
	"net/http"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
)

var errNoProvider = fault.New(fault.NotFound, "the server has no sign-in provider; use a key")

func (d door) sessionRoutes() {
	serve(d, operation{route: "GET /v1/me", id: "get-identity", summary: "Say whose the key is"},
		func(x exchange, _ *none) (client.Identity, error) { return identityBody(x.caller), nil })
	serve(d, operation{route: "POST /v1/sessions", id: "start-session", summary: "Get a secret that stands for the key for some hours", status: http.StatusCreated},
		func(x exchange, _ *none) (client.Session, error) {
			return sessionAnswer(d.Keys.StartSession(x, x.caller))
		})
	serveEmpty(d, operation{route: "DELETE /v1/sessions/current", id: "end-session", summary: "End the session that the call is made with"},
		func(x exchange, _ *none) error { return d.Keys.EndSession(x, bearer(x.request)) })

	serve(d, operation{route: "GET /v1/sign-in", id: "get-sign-in", summary: "Say whether people can sign in", public: true},
		func(exchange, *none) (options client.SignInOptions, _ error) {
			if d.SignIn != nil {
				options.Provider = d.SignIn.Host
			}
			return options, nil
		})
	serve(d, operation{route: "POST /v1/sign-in", id: "begin-sign-in", summary: "Begin to sign a person in", public: true},
		func(x exchange, _ *none) (begun client.SignIn, err error) {
			if d.SignIn == nil {
				return begun, errNoProvider
			}
			begun.URL, begun.State, begun.Ticket, err = d.SignIn.Begin(x)
			return begun, err
		})
	serve(d, operation{
		route: "POST /v1/sign-in/finish", id: "finish-sign-in", summary: "Trade the provider's code for a session", status: http.StatusCreated, body: client.SignInResult{}, public: true,
	}, d.finishSignIn)
}

func (d door) finishSignIn(x exchange, _ *none) (client.Session, error) {
	if d.SignIn == nil {
		return client.Session{}, errNoProvider
	}
	result, err := decode(x, maxBody, func(n *document.Node) client.SignInResult {
		n.Required().OnlyFields([]string{"code", "ticket"})
		return client.SignInResult{Code: n.Get("code").Required().Text(), Ticket: n.Get("ticket").Required().Text()}
	})
	if err != nil {
		return client.Session{}, err
	}
	address, _, _ := net.SplitHostPort(x.request.RemoteAddr) // the listener is TCP's
	person, err := d.SignIn.Finish(x, address, result.Code, result.Ticket)
	if err != nil {
		return client.Session{}, err
	}
	return sessionAnswer(d.Keys.SignIn(x, person))
}

func sessionAnswer(issued access.Issued, err error) (client.Session, error) {
	return client.Session{Key: issued.Secret, ExpiresAt: issued.SessionEnds, Identity: identityBody(access.Caller{APIKey: issued.APIKey})}, err
}

func identityBody(c access.Caller) client.Identity {
	return client.Identity{ID: c.ID, Name: c.Name, Tenant: c.Tenant, Role: c.Role, Operator: c.IsOperator(), Person: c.Subject != "", ExpiresAt: c.SessionEnds}
}
