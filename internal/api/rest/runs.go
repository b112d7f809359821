package rest

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/review"
	"github.com/writ-sandbox/writ/internal/control/runs"
)

type runSearch struct {
	Paged
	Text   string `query:"q" maxLength:"200" doc:"A part of their ID, policy, labels or metadata"`
	Policy string `query:"policy" maxLength:"200"`
}

func (d door) runRoutes() {
	serve(d, operation{route: "POST /v1/runs", id: "create-run", summary: "Start a run", status: http.StatusCreated, body: client.RunRequest{}},
		func(x exchange, _ *none) (client.Run, error) {
			request, err := parse(x, policy.MaxRequestBytes, policy.ParseRunRequest)
			if err != nil {
				return client.Run{}, err
			}
			run, key, err := d.Runs.Start(x, x.caller, request)
			body, err := runAnswer(run, err)
			body.Key = key
			return body, err
		})
	serve(d, operation{route: "GET /v1/runs", id: "list-runs", summary: "List runs"},
		func(x exchange, in *runSearch) (client.List[client.Run], error) {
			found, err := review.SearchRuns(x, d.Runs, x.caller, in.Text, in.Policy, in.page())
			if err != nil {
				return client.List[client.Run]{}, err
			}
			return page(in.Paged, found, runBody, func(r client.Run) string { return r.ID }), nil
		})
	serve(d, operation{route: "GET /v1/runs/{id}", id: "get-run", summary: "Read a run's budget and spending"},
		func(x exchange, in *byID) (client.Run, error) {
			return runAnswer(d.Runs.Find(x, x.caller, in.ID, access.ToRead))
		})
	serveStream(d, operation{route: "GET /v1/runs/{id}/ledger", id: "export-ledger", summary: "Export a ledger, ending in its signed head"}, map[string]any{},
		func(x exchange, in *byID, out *stream) error {
			return d.Runs.Export(x, x.caller, in.ID, out)
		})
	type after struct {
		ID    string `path:"id"`
		After int64  `query:"after" minimum:"0" doc:"The seq of the last entry that the caller has"`
	}
	serveStream(d, operation{route: "GET /v1/runs/{id}/ledger/follow", id: "follow-ledger", summary: "Stream a ledger's entries as they come"}, map[string]any{},
		func(x exchange, in *after, out *stream) error {
			return d.Runs.Follow(x, x.caller, in.ID, in.After, out)
		})
}

func runAnswer(r runs.Run, err error) (client.Run, error) {
	if err != nil {
		return client.Run{}, err
	}
	return runBody(r), nil
}

func runBody(r runs.Run) client.Run {
	limits := r.Limits(r.Raised)
	body := client.Run{
		ID: r.ID, State: "active", Policy: r.Policy, PolicyVersion: r.PolicyVersion, PolicyHash: r.PolicyHash, Metadata: r.Metadata, CreatedAt: r.CreatedAt,
		Spent: recast[client.Amounts](r.Spent), Labels: append([]string{}, r.Labels...),
		Budget: client.Budget{
			Steps: limits.Steps, Requests: limits.Requests, BytesOut: limits.BytesOut, Escalations: limits.Escalations, MaxTTL: r.Terms.MaxTTL.String(),
		},
	}
	for _, name := range slices.Sorted(maps.Keys(limits.Sums)) {
		body.Budget.Sums = append(body.Budget.Sums, client.SumLimit{Name: name, Max: json.Number(limits.Sums[name].String())})
	}
	if r.RevokedBy != "" {
		body.State = "revoked"
	}
	if r.Terms.Scope != nil {
		body.Scope = capabilities(*r.Terms.Scope)
	}
	return body
}
