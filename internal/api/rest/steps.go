package rest

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/store"
)

func (d door) stepRoutes() {
	serveOrPend(d, operation{route: "POST /v1/sandboxes/{id}/steps", id: "open-step", summary: "Ask for a step", status: http.StatusCreated, body: client.StepRequest{}},
		func(x exchange, in *byID) (client.Step, *store.Step, error) {
			var step store.Step
			request, err := parse(x, policy.MaxRequestBytes, policy.ParseRequest)
			if err == nil {
				step, err = d.Steps.Open(x, x.caller, in.ID, request)
			}
			if step.State == store.StepPending {
				return client.Step{}, &step, err
			}
			return stepBody(step), nil, err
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
		ID string `path:"id"`
		Waiting
	}
	serve(d, operation{route: "GET /v1/steps/{id}", id: "get-step", summary: "Read a step, or wait until it has been decided"},
		func(x exchange, in *awaited) (client.Step, error) {
			wait, err := in.duration()
			if err != nil {
				return client.Step{}, err
			}
			return stepAnswer(d.Steps.Find(x, x.caller, in.ID, wait))
		})
	serve(d, operation{route: "POST /v1/steps/{id}/renew", id: "renew-step", summary: "Decide on an open step again", body: client.Renewal{}},
		func(x exchange, in *byID) (client.Step, error) {
			ttl, err := decode(x, maxBody, decodeTTL)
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
		Capabilities: capabilities(s.Granted), CreatedAt: s.CreatedAt, ExpiresAt: s.ExpiresAt, Escalation: escalationBody(s),
	}
}

func capabilities(all []capability.Capability) []client.Capability {
	return list(all, capabilityBody).Items
}

func capabilityBody(c capability.Capability) client.Capability { return recast[client.Capability](c) }

// recast converts between two types that have the same JSON.
func recast[To any](from any) (to To) {
	if encoded, err := json.Marshal(from); err != nil || json.Unmarshal(encoded, &to) != nil {
		panic(fmt.Sprintf("%T and %T differ in their JSON", from, to))
	}
	return to
}

func decodeTTL(n *document.Node) int {
	n.OnlyFields([]string{"ttl_seconds"})
	return n.Get("ttl_seconds").Count()
}
