//go:build linux

package e2e_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

func escalationPolicy(service *upstream, rule string) string {
	return `
scope: [{type: http, host: api.test, methods: [GET], paths: ["/**"]}]
forbid: [{type: http, methods: [DELETE]}]
budget: {escalations: 3, requests: 10}
upstreams: {api.test: {origin: "` + service.URL + `"}}
escalation:
  - {name: posts, within: [{type: http, host: api.test, methods: [POST, DELETE], paths: ["/refunds"]}], ` + rule + `}`
}

func refundRequest(method string) client.StepRequest {
	return client.StepRequest{
		Step: "refund", Capabilities: []client.Capability{client.HTTP(method, "api.test", "/refunds"), getAPI},
		Escalate: &client.Escalate{Reason: "the customer asked"},
	}
}

var postRefund = status("-d x https://api.test/refunds")

func TestC6ARuleAllowsOrDeniesAndTheLedgerSaysSo(t *testing.T) {
	service := newUpstream(t, nil)
	b := newBox(t, escalationPolicy(service, "decision: allow, max_ttl: 20s, budget: {requests: 5}"))
	silent := refundRequest("POST")
	silent.Escalate = nil
	refused(t, errorOf(b.OpenStep(ctx, b.ID, silent)), "escalation_required")
	refused(t, errorOf(b.OpenStep(ctx, b.ID, refundRequest("DELETE"))), "forbidden")

	request := refundRequest("POST")
	request.Escalate.Budget.Requests = 5
	step := must(b.OpenStep(ctx, b.ID, request))(t)
	equal(t, b.run(step.ID, postRefund), "200")
	decided := b.entries(ledger.EscalationDecided)[0]
	equal(t, fmt.Sprint(decided.Decision, decided.By, decided.Rule, decided.Raise.Requests), "approvedpolicyposts5")
	equal(t, decided.ExpiresAt.Equal(step.ExpiresAt), true)
	equal(t, *b.itsRun().Budget.Requests, 15)

	request.Escalate.Budget.Requests = 6
	refused(t, errorOf(b.OpenStep(ctx, b.ID, request)), "escalation_denied")
	refused(t, errorOf(b.OpenStep(ctx, b.ID, refundRequest("PUT"))), "escalation_denied")
	refused(t, errorOf(b.OpenStep(ctx, b.ID, refundRequest("POST"))), "budget_exhausted")
	equal(t, fmt.Sprint(b.itsRun().Spent.Escalations, *b.itsRun().Budget.Requests), "3 15")
}

func TestC6APersonDecidesAndIsNeverTheAsker(t *testing.T) {
	s, service := server(t), newUpstream(t, nil)
	name := uniqueName()
	named, other := newKey(t, s, client.KeyRequest{Name: name, Role: "approver"}), newKey(t, s, client.KeyRequest{Role: "approver"})
	run := must(s.Admin.CreateRun(ctx, client.RunRequest{Policy: putPolicy(t, s, escalationPolicy(service, "decision: ask, approvers: [admin, "+name+"]"))}))(t)
	b := newBoxAs(t, s, s.Admin.WithKey(run.Key), client.SandboxRequest{})

	command := shell("", postRefund)
	command.Step.Request = new(refundRequest("POST"))
	pending, isPending := errors.AsType[*client.PendingError](errorOf(b.Exec(ctx, b.ID, command)))
	equal(t, isPending && pending.Step.State == "pending", true)
	id := pending.Step.ID
	waiting := must(b.Escalations(ctx, 0))(t).Items[0].Escalation
	equal(t, fmt.Sprint(waiting.Beyond, waiting.Reason), fmt.Sprint([]client.Capability{client.HTTP("POST", "api.test", "/refunds")}, "the customer asked"))
	refused(t, errorOf(b.Exec(ctx, b.ID, shell(id, "true"))), "conflict")
	for _, c := range []*client.Client{b.Client, s.Admin, other} {
		refused(t, errorOf(c.Approve(ctx, id, client.Approval{})), "not_permitted")
	}
	equal(t, service.count(), 0)

	var approving sync.WaitGroup
	before := time.Now()
	approving.Go(func() { _, _ = named.Approve(ctx, id, client.Approval{TTLSeconds: 30}) })
	step := must(b.AwaitStep(ctx, id, time.Minute))(t)
	equal(t, b.run(id, postRefund), "200")
	approving.Wait()
	equal(t, step.ExpiresAt.After(before.Add(30*time.Second)) && step.ExpiresAt.Before(time.Now().Add(30*time.Second)), true)
	equal(t, b.entries(ledger.EscalationDecided)[0].By, name)
	refused(t, errorOf(b.RenewStep(ctx, id, client.Renewal{})), "escalation_required")

	denied := must(named.Deny(ctx, must(b.OpenStep(ctx, b.ID, refundRequest("POST")))(t).ID, client.Rejection{Reason: "not twice"}))(t)
	equal(t, denied.State+denied.Escalation.Note, "deniednot twice")
	refused(t, errorOf(b.Exec(ctx, b.ID, shell(denied.ID, "true"))), "escalation_denied")
}

func TestC6ApproversWhoRaceMakeOneDecision(t *testing.T) {
	b := newBox(t, escalationPolicy(newUpstream(t, nil), "decision: ask"))
	approver, step := newKey(t, b.server, client.KeyRequest{Role: "approver"}), must(b.OpenStep(ctx, b.ID, refundRequest("POST")))(t)
	var racing sync.WaitGroup
	outcomes := make([]error, 8)
	for i := range outcomes {
		racing.Go(func() {
			if i%2 == 0 {
				_, outcomes[i] = approver.Approve(ctx, step.ID, client.Approval{})
			} else {
				_, outcomes[i] = approver.Deny(ctx, step.ID, client.Rejection{})
			}
		})
	}
	racing.Wait()
	codes := map[string]int{}
	for _, err := range outcomes {
		codes[client.ErrorCode(err)]++
	}
	equal(t, fmt.Sprint(codes), "map[:1 conflict:7]")
	equal(t, len(b.entries(ledger.EscalationDecided)), 1)
}

func TestC6AnUndecidedEscalationIsDenied(t *testing.T) {
	b := newBox(t, escalationPolicy(newUpstream(t, nil), "decision: ask, pending_timeout: 1s"))
	step := must(b.AwaitStep(ctx, must(b.OpenStep(ctx, b.ID, refundRequest("POST")))(t).ID, time.Minute))(t)
	equal(t, step.State+step.Escalation.DecidedBy, "deniedpolicy")
	refused(t, errorOf(newKey(t, b.server, client.KeyRequest{Role: "approver"}).Approve(ctx, step.ID, client.Approval{})), "conflict")
}

func TestC6AHeldRequestWaitsAndItsCommandAloneGetsTheLoan(t *testing.T) {
	service := newUpstream(t, nil)
	b := newBox(t, escalationPolicy(service, "decision: ask, hold: true, max_ttl: 4s"))
	approver, step := newKey(t, b.server, client.KeyRequest{Role: "approver"}), b.open()
	asked := func() client.Step { return must(b.Escalations(ctx, time.Minute))(t).Items[0] }
	agent, other := b.talk(step, repl), b.talk(step, repl)

	agent.send(postRefund + "\n")
	loan := asked()
	equal(t, loan.Escalation.Held && service.count() == 0, true)
	must(approver.Approve(ctx, loan.ID, client.Approval{}))(t)
	equal(t, agent.line(), "200")
	equal(t, agent.ask(postRefund), "200")
	equal(t, agent.ask(status("-X DELETE https://api.test/refunds")), "403")

	other.send(postRefund + "\n")
	must(approver.Deny(ctx, asked().ID, client.Rejection{}))(t)
	equal(t, other.line(), "403")

	eventually(t, "the loan has expired", func() bool { return must(b.Step(ctx, loan.ID))(t).State == "expired" })
	agent.send(postRefund + "\n")
	last := asked()
	b.close(step)
	equal(t, must(b.Step(ctx, last.ID))(t).State, "denied")
	equal(t, fmt.Sprint(service.count(), b.itsRun().Spent.Requests, b.entries(ledger.Use)[0].Step == loan.ID), "2 2 true")
}

func TestASignedWebhookAnnouncesWhatWaitsUntilItIsTaken(t *testing.T) {
	secret := []byte("a secret of some length")
	verified, failedOnce := make(chan string, 4), false
	hook := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		if !failedOnce {
			failedOnce = true
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		body, _ := io.ReadAll(r.Body)
		signature := hmac.New(sha256.New, secret)
		fmt.Fprintf(signature, "%s.%s.%s", r.Header.Get("Webhook-Id"), r.Header.Get("Webhook-Timestamp"), body)
		verified <- fmt.Sprint(r.Header.Get("Webhook-Signature") == "v1,"+base64.StdEncoding.EncodeToString(signature.Sum(nil)), string(body))
	})
	t.Setenv("WRIT_WEBHOOK_SECRET", "whsec_"+base64.StdEncoding.EncodeToString(secret))
	s := ownServer(t, "--webhook", hook.URL)
	b := newBoxOn(t, s, client.SandboxRequest{Policy: putPolicy(t, s, escalationPolicy(hook, "decision: ask, hold: true, max_ttl: 45s"))})
	step := must(b.OpenStep(ctx, b.ID, refundRequest("POST")))(t)
	message := <-verified
	for _, part := range []string{`true{"type":"escalation.requested"`, step.ID, `"reason":"the customer asked"`, `"paths":["/refunds"]`} {
		contains(t, message, part)
	}
	contains(t, message, `"ttl_seconds":45,"held":false`)
	b.talk(b.open(), postRefund)
	contains(t, <-verified, `"ttl_seconds":45,"held":true`)
}
