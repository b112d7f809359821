package rest

import (
	"strconv"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// Waiting is the parameter of a call that can wait.
type Waiting struct {
	Wait string `query:"wait" doc:"How long to wait, in seconds or as in 30s. At most 5m is used"`
}

func (w Waiting) duration() (time.Duration, error) {
	text := w.Wait
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	wait, err := time.ParseDuration(text)
	if text != "" && (err != nil || wait < 0) {
		return 0, fault.New(fault.Invalid, "wait is a number of seconds, or a duration such as 30s")
	}
	return min(wait, client.MaxWait), nil
}

func (d door) escalationRoutes() {
	type inbox struct {
		Waiting
		Brief bool `query:"brief" doc:"Leave out what each asks for, and why"`
	}
	serve(d, operation{route: "GET /v1/escalations", id: "list-escalations", summary: "List the steps that wait for a decision"},
		func(x exchange, in *inbox) (client.List[client.Step], error) {
			var steps []store.Step
			wait, err := in.duration()
			if err == nil {
				steps, err = d.Steps.Pending(x, x.caller, wait)
			}
			for i := 0; in.Brief && i < len(steps); i++ {
				steps[i].Granted, steps[i].Escalation = nil, nil
			}
			return list(steps, stepBody), err
		})
	serve(d, operation{route: "POST /v1/steps/{id}/approve", id: "approve-step", summary: "Open a pending step", body: client.Approval{}},
		func(x exchange, in *byID) (client.Step, error) {
			ttl, err := decode(x, maxBody, decodeTTL)
			if err != nil {
				return client.Step{}, err
			}
			return stepAnswer(d.Steps.Approve(x, x.caller, in.ID, ttl))
		})
	serve(d, operation{route: "POST /v1/steps/{id}/deny", id: "deny-step", summary: "Refuse a pending step", body: client.Rejection{}},
		func(x exchange, in *byID) (client.Step, error) {
			reason, err := decode(x, maxBody, func(n *document.Node) string {
				if n.OnlyFields([]string{"reason"}); len(n.Get("reason").Text()) > policy.MaxReasonBytes {
					n.Get("reason").Failf("is longer than %d bytes", policy.MaxReasonBytes)
				}
				return n.Get("reason").Text()
			})
			if err != nil {
				return client.Step{}, err
			}
			return stepAnswer(d.Steps.Deny(x, x.caller, in.ID, reason))
		})
}

func (d door) revocationRoutes() {
	serve(d, operation{route: "POST /v1/steps/{id}/revoke", id: "revoke-step", summary: "Revoke a step, and confirm it"},
		func(x exchange, in *byID) (client.Step, error) { return stepAnswer(d.Steps.Revoke(x, x.caller, in.ID)) })
	serve(d, operation{route: "POST /v1/runs/{id}/revoke", id: "revoke-run", summary: "Revoke a run, ending its sandboxes, and confirm it"},
		func(x exchange, in *byID) (client.Run, error) {
			if err := d.Sandboxes.RevokeRun(x, x.caller, in.ID); err != nil {
				return client.Run{}, err
			}
			return runAnswer(d.Runs.Find(x, x.caller, in.ID, access.ToRead))
		})
	serveEmpty(d, operation{route: "POST /v1/keys/{id}/revoke", id: "revoke-key", summary: "Remove a key, and revoke its runs and steps"},
		func(x exchange, in *byID) error { return d.Sandboxes.RevokeKey(x, x.caller, in.ID) })
}

func escalationBody(s store.Step) *client.Escalation {
	e := s.Escalation
	if e == nil {
		return nil
	}
	body := &client.Escalation{
		Rule: e.Asked.Rule, Beyond: capabilities(e.Asked.Beyond), Raise: recast[client.Amounts](e.Asked.Raise), TTLSeconds: e.TTL.Seconds(),
		Approvers: e.Asked.Approvers, Held: s.Borrower != nil, RequestedBy: e.RequestedBy, DecidedBy: e.DecidedBy, Note: e.Note,
	}
	if s.Request.Escalate != nil {
		body.Reason = s.Request.Escalate.Reason
	}
	return body
}
