// Package webhook announces escalations that wait, in the form of Standard Webhooks.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/control/store"
)

const (
	minSecret = 16
	timeout   = 10 * time.Second
	// retryPause follows a failure. A step is announced again until that works, or it no longer waits.
	retryPause = 3 * time.Second
)

// Sender posts to one URL.
type Sender struct {
	// Console is the URL of the console, which has a page for each message.
	Console string

	url    string
	secret []byte
	client http.Client
}

// New takes a secret as it is or, after "whsec_", in base64.
func New(target, secret string) (*Sender, error) {
	if parsed, err := url.Parse(target); err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return nil, errors.New("the webhook is not an http or https URL")
	}
	s := &Sender{url: target, secret: []byte(secret)}
	s.client = http.Client{Timeout: timeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	var err error
	if encoded, isEncoded := strings.CutPrefix(secret, "whsec_"); isEncoded {
		s.secret, err = base64.StdEncoding.DecodeString(encoded)
	}
	if err != nil || len(s.secret) < minSecret {
		return nil, fmt.Errorf("a webhook needs a secret of at least %d bytes, as it is or in base64 after whsec_", minSecret)
	}
	return s, nil
}

type message struct {
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      waiting   `json:"data"`
}

type waiting struct {
	Step        string                  `json:"step"`
	Name        string                  `json:"name"`
	Tenant      string                  `json:"tenant"`
	Run         string                  `json:"run"`
	Sandbox     string                  `json:"sandbox"`
	Rule        string                  `json:"rule"`
	Reason      string                  `json:"reason"`
	Beyond      []capability.Capability `json:"beyond,omitempty"`
	Raise       budget.Amounts          `json:"raise,omitzero"`
	TTLSeconds  float64                 `json:"ttl_seconds"`
	Held        bool                    `json:"held"`
	Approvers   []string                `json:"approvers,omitempty"`
	RequestedBy string                  `json:"requested_by"`
	ExpiresAt   time.Time               `json:"expires_at"`
	URL         string                  `json:"url"`
}

// Due lists the pending steps that have yet to be announced.
func (s *Sender) Due(ctx context.Context, db *store.Store) ([]store.Step, error) {
	steps, err := db.PendingSteps(ctx, nil, time.Now())
	return slices.DeleteFunc(steps, func(step store.Step) bool { return step.Escalation.Announced }), err
}

// Announce posts a pending step, and notes that it has. A receiver may get it twice, with the same ID.
func (s *Sender) Announce(ctx context.Context, db *store.Store, step store.Step) error {
	run, err := db.Run(ctx, step.Run)
	if err == nil {
		err = s.post(ctx, step.ID, s.describe(step, run.Tenant))
	}
	if err != nil {
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
		}
		return err
	}
	return db.Write(ctx, func(tx store.Tx) error {
		if step, err = tx.Step(ctx, step.ID); err != nil || step.State != store.StepPending {
			return err
		}
		step.Escalation.Announced = true
		return tx.PutStep(ctx, step)
	})
}

func (s *Sender) describe(step store.Step, tenant string) message {
	asked := step.Escalation.Asked
	data := waiting{
		Step: step.ID, Name: step.Request.Step, Tenant: tenant, Run: step.Run, Sandbox: step.Sandbox, Rule: asked.Rule,
		Beyond: asked.Beyond, Raise: asked.Raise, Approvers: asked.Approvers, RequestedBy: step.Escalation.RequestedBy, ExpiresAt: step.ExpiresAt,
		TTLSeconds: step.Escalation.TTL.Seconds(), Held: step.Borrower != nil, URL: s.Console + "#/approvals/" + step.ID,
	}
	if step.Request.Escalate != nil {
		data.Reason = step.Request.Escalate.Reason
	}
	return message{"escalation.requested", step.CreatedAt, data}
}

func (s *Sender) post(ctx context.Context, id string, m message) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	sentAt, signature := fmt.Sprint(time.Now().Unix()), hmac.New(sha256.New, s.secret)
	fmt.Fprintf(signature, "%s.%s.%s", id, sentAt, body)
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "Webhook-Id": {id}, "Webhook-Timestamp": {sentAt},
		"Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(signature.Sum(nil))},
	}
	response, err := s.client.Do(request)
	if err != nil {
		return errors.Unwrap(err) // without the URL, which may hold a secret
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the webhook answered %s", response.Status)
	}
	return nil
}
