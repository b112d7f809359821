package rest

import (
	"net/http"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/runs"
)

func (d door) runRoutes() {
	serve(d, operation{route: "POST /v1/runs", id: "create-run", summary: "Start a run", status: http.StatusCreated, body: client.RunRequest{}},
		func(x exchange, _ *none) (client.Run, error) {
			request, err := parse(x, policy.MaxRequestBytes, policy.ParseRunRequest)
			if err != nil {
				return client.Run{}, err
			}
			run, key, err := d.Runs.Start(x, x.caller, request)
			body := runBody(run)
			body.Key = key
			return body, err
		})
	serve(d, operation{route: "GET /v1/runs", id: "list-runs", summary: "List runs"},
		func(x exchange, in *Paged) (client.List[client.Run], error) {
			found, err := d.Runs.List(x, x.caller, in.page())
			return page(*in, found, runBody, func(r client.Run) string { return r.ID }), err
		})
	serve(d, operation{route: "GET /v1/runs/{id}", id: "get-run", summary: "Read a run's budget and spending"},
		func(x exchange, in *byID) (client.Run, error) {
			run, err := d.Runs.Find(x, x.caller, in.ID, access.ToRead)
			return runBody(run), err
		})
	serveStream(d, operation{route: "GET /v1/runs/{id}/ledger", id: "export-ledger", summary: "Export a ledger, ending in its signed head"}, map[string]any{},
		func(x exchange, in *byID, out *stream) error {
			return d.Runs.Export(x, x.caller, in.ID, out)
		})
}

func runBody(r runs.Run) client.Run {
	body := client.Run{
		ID: r.ID, Policy: r.Policy, PolicyVersion: r.PolicyVersion, PolicyHash: r.PolicyHash, Metadata: r.Metadata, CreatedAt: r.CreatedAt,
		Budget: client.Budget{MaxTTL: r.Terms.MaxTTL.String()}, Spent: client.Spending{Steps: r.Steps},
	}
	if r.Terms.Scope != nil {
		body.Scope = capabilities(*r.Terms.Scope)
	}
	return body
}
