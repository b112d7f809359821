package rest

import (
	"net/http"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/store"
)

func (d door) stepRoutes() {
	serve(d, operation{route: "POST /v1/sandboxes/{id}/steps", id: "open-step", summary: "Ask for a step", status: http.StatusCreated, body: client.StepRequest{}},
		func(x exchange, in *byID) (client.Step, error) {
			request, err := parse(x, policy.MaxRequestBytes, policy.ParseRequest)
			if err != nil {
				return client.Step{}, err
			}
			return stepAnswer(d.Steps.Open(x, x.caller, in.ID, request))
		})
	type ofSandbox struct {
		Paged
		ID string `path:"id"`
	}
	serve(d, operation{route: "GET /v1/sandboxes/{id}/steps", id: "list-steps", summary: "List a sandbox's steps"},
		func(x exchange, in *ofSandbox) (client.List[client.Step], error) {
			found, err := d.Steps.List(x, x.caller, in.ID, in.page())
			return page(in.Paged, found, stepBody, func(s client.Step) string { return s.ID }), err
		})
	type awaited struct {
		ID   string `path:"id"`
		Wait string `query:"wait" doc:"How long to wait for a decision. Every step is decided at once, so nothing waits"`
	}
	serve(d, operation{route: "GET /v1/steps/{id}", id: "get-step", summary: "Read a step"},
		func(x exchange, in *awaited) (client.Step, error) {
			return stepAnswer(d.Steps.Find(x, x.caller, in.ID))
		})
	serve(d, operation{route: "POST /v1/steps/{id}/renew", id: "renew-step", summary: "Decide on an open step again", body: client.Renewal{}},
		func(x exchange, in *byID) (client.Step, error) {
			ttl, err := decode(x, maxBody, func(n *document.Node) int {
				n.OnlyFields([]string{"ttl_seconds"})
				return n.Get("ttl_seconds").Count()
			})
			if err != nil {
				return client.Step{}, err
			}
			return stepAnswer(d.Steps.Renew(x, x.caller, in.ID, ttl))
		})
	serve(d, operation{route: "POST /v1/steps/{id}/close", id: "close-step", summary: "End a step, with its processes and connections"},
		func(x exchange, in *byID) (client.Step, error) { return stepAnswer(d.Steps.Close(x, x.caller, in.ID)) })
}

func stepAnswer(s store.Step, err error) (client.Step, error) { return stepBody(s), err }

func stepBody(s store.Step) client.Step {
	return client.Step{
		ID: s.ID, Name: s.Request.Step, Sandbox: s.Sandbox, Run: s.Run, State: string(s.State),
		Capabilities: capabilities(s.Granted), CreatedAt: s.CreatedAt, ExpiresAt: s.ExpiresAt,
	}
}

func capabilities(all []capability.Capability) []client.Capability {
	return list(all, capabilityBody).Items
}

func capabilityBody(c capability.Capability) client.Capability {
	body := client.Capability{Type: string(c.Type), Host: c.Host, Methods: c.Methods, Paths: c.Paths, Mount: c.Mount, Mode: string(c.Mode)}
	if c.Ports != nil {
		body.Ports = list(c.Ports, func(port int) client.Port { return client.Port(port) }).Items
	}
	return body
}
