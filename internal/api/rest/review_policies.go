package rest

import (
	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/authority/replay"
	"github.com/writ-sandbox/writ/internal/control/review"
)

// maxTrialBody leaves room for the escapes that JSON adds to a policy's text.
const maxTrialBody = 2 * (policy.MaxPolicyBytes + policy.MaxRequestBytes)

func (r reviewDoor) trialRoutes() {
	serve(r.door, operation{route: "GET /v1/policies/{name}/text", id: "get-policy-text", summary: "Read a policy as YAML"},
		func(x exchange, in *byName) (client.PolicyText, error) {
			stored, err := r.Catalog.Policy(x, x.caller, in.Name)
			body := client.PolicyText{Policy: policyBody(stored)}
			if err == nil {
				body.Text, err = review.Text(stored.Document)
			}
			return body, err
		})
	serve(r.door, operation{route: "POST /v1/policy-checks", id: "check-policy", summary: "Check a policy, and explain its verdict on a request", body: client.PolicyCheckRequest{}},
		func(x exchange, _ *none) (client.PolicyCheck, error) {
			trial, err := decode(x, maxTrialBody, decodeTrial)
			if err != nil {
				return client.PolicyCheck{}, err
			}
			check, err := r.reviewer.Check(x, x.caller, trial)
			return client.PolicyCheck{
				Mistake: remark(check.Mistake), RequestMistake: remark(check.RequestMistake), Hash: check.Hash,
				Warnings: recast[[]client.Remark](check.Warnings), Explanation: recast[*client.Explanation](check.Explanation),
			}, err
		})
	serve(r.door, operation{route: "POST /v1/runs/{id}/replay", id: "replay-run", summary: "Say what a policy, in YAML or JSON, would have decided otherwise", body: map[string]any{}},
		func(x exchange, in *byID) (client.Replay, error) {
			report, err := parse(x, policy.MaxPolicyBytes, func(text []byte) (replay.Report, error) { return r.reviewer.Replay(x, x.caller, in.ID, text) })
			return recast[client.Replay](report), err
		})
}

func decodeTrial(n *document.Node) review.Trial {
	const maxLabels = 100
	n.Required().OnlyFields([]string{"policy", "request", "allow", "labels", "metadata"})
	trial := review.Trial{
		Policy: n.Get("policy").Required().Text(), Request: n.Get("request").Text(), Allow: texts(n.Get("allow"), policy.MaxCapabilities),
		State: policy.State{Labels: policy.SortedSet(texts(n.Get("labels"), maxLabels)), Metadata: map[string]string{}},
	}
	for _, item := range n.Get("metadata").Entries(document.MaxKeys) {
		trial.State.Metadata[item.Key()] = item.Required().Text()
	}
	return trial
}

func remark(mistake *document.Error) *client.Remark {
	if mistake == nil {
		return nil
	}
	return &client.Remark{Place: client.Place{Field: mistake.Field, Line: mistake.Line}, Message: mistake.Message}
}
