package e2b

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/writ-sandbox/writ/internal/api/passage"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ports"
	"github.com/writ-sandbox/writ/internal/control/quota"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// The port of E2B's agent, which this door stands in for, and the headers of calls to any of a sandbox's ports.
const (
	envdPort      = 49983
	sandboxHeader = "E2b-Sandbox-Id"
	portHeader    = "E2b-Sandbox-Port"
	accessHeader  = "X-Access-Token"
	trafficHeader = "E2b-Traffic-Access-Token"
)

// visit is an authenticated call to a sandbox.
type visit struct {
	caller  access.Caller
	sandbox store.Sandbox
	user    string
}

// environment is what E2B tells every process.
func (v visit) environment() map[string]string {
	return map[string]string{"E2B_SANDBOX": "true", "E2B_SANDBOX_ID": v.sandbox.ID(), "E2B_TEMPLATE_ID": keptOf(v.sandbox).Template}
}

type visitKey struct{}

func visitOf(ctx context.Context) visit {
	v, _ := ctx.Value(visitKey{}).(visit)
	return v
}

// serveSandbox reports whether the request was for a port of a sandbox, and this door's to answer.
func (d *door) serveSandbox(w http.ResponseWriter, r *http.Request) bool {
	named := r.Header.Get(sandboxHeader) != ""
	at, err := ports.AddressOf(r.Host, r.Header.Get(sandboxHeader), cmp.Or(r.Header.Get(portHeader), strconv.Itoa(envdPort)))
	switch unnamedFile := r.URL.Path == "/files" && !ports.IsHost(r.Host); {
	case err != nil && named:
		d.fail(w, errNotRunning)
	case err != nil && unnamedFile:
		d.serveInside(w, r, ports.Address{Port: envdPort})
	case err != nil:
		return false
	case d.inside[at.Port] != nil:
		d.serveInside(w, r, at)
	default:
		return d.servePort(w, r, at, named)
	}
	return true
}

func (d *door) serveInside(w http.ResponseWriter, r *http.Request, at ports.Address) {
	passage.Inert(w)
	if r.URL.Path == "/health" && at.Sandbox != "" {
		d.health(w, r, at.Sandbox)
		return
	}
	v, err := d.admit(r, at)
	if err == nil && (router.RequireLive(v.sandbox) != nil || (v.sandbox.State == store.Paused && !v.sandbox.ResumeOnDemand)) {
		err = errNotRunning
	}
	if _, r.Pattern = d.inside[at.Port].Handler(r); err == nil && r.Pattern == "" {
		err = unknownCall(r.Method, r.URL.Path)
	}
	ctx := r.Context()
	if err == nil {
		ctx, err = d.Admit(ctx, v.caller, quota.Work)
	}
	if err != nil {
		d.fail(w, err)
		return
	}
	d.inside[at.Port].ServeHTTP(w, r.WithContext(context.WithValue(ctx, visitKey{}, v)))
}

func (d *door) admit(r *http.Request, at ports.Address) (v visit, err error) {
	purpose, token := access.ForCommands, r.Header.Get(accessHeader)
	switch {
	case token != "":
	case at.Port != envdPort && r.URL.Path != "/execute":
		// The code interpreter's SDKs send only this one with calls on contexts.
		purpose, token = access.ForPorts, r.Header.Get(trafficHeader)
	case r.URL.Path == "/files":
		held, err := d.signer(r, at.Sandbox)
		if err != nil {
			return v, err
		}
		at.Sandbox, token = held.Sandbox, held.Token
	}
	v.user, _, _ = r.BasicAuth()
	v.user = cmp.Or(r.URL.Query().Get("username"), v.user)
	v.caller, v.sandbox, err = d.Tokens.Bearer(r.Context(), at.Sandbox, purpose, token)
	return v, err
}

// health needs no token at E2B, and so tells whoever has a sandbox's ID whether it runs.
func (d *door) health(w http.ResponseWriter, r *http.Request, id string) {
	sandbox, err := d.Ports.Store.Sandbox(r.Context(), id)
	_, _, refused := d.Tokens.Bearer(r.Context(), id, access.ForCommands, r.Header.Get(accessHeader))
	ownDoor := sandbox.Settings.E2B != nil || refused == nil
	if errors.Is(err, store.ErrNotFound) || (err == nil && (!ownDoor || router.RequireLive(sandbox) != nil || sandbox.State == store.Paused)) {
		err = errNotRunning
	}
	d.answer(w, noContent, err)
}

// servePort leaves to the other door a request that has none of this one's marks.
func (d *door) servePort(w http.ResponseWriter, r *http.Request, at ports.Address, named bool) bool {
	ctx, token := r.Context(), r.Header.Get(trafficHeader)
	if !named && token == "" {
		if passage.HasCredential(r) {
			return false
		}
		if sandbox, _ := d.Ports.Store.Sandbox(ctx, at.Sandbox); sandbox.Settings.E2B == nil {
			return false
		}
	}
	caller, _, err := d.Tokens.Bearer(ctx, at.Sandbox, access.ForPorts, token)
	if errors.Is(err, access.ErrBadToken) {
		caller, err = d.Ports.Anybody(ctx, at)
	}
	if errors.Is(err, ports.ErrUnauthenticated) {
		err = fault.New(fault.NotPermitted, "the port is not public, and needs the header %s", trafficHeader)
	}
	if err == nil {
		r.Pattern = passage.Route
		err = passage.Pass(w, r, d.Plane, caller, at, d.failInside)
	}
	if err != nil {
		d.failInside(w, err)
	}
	return true
}
