package mcpserver

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// stepPatience bounds the opening and the closing of a step, which go on after their call was cancelled.
const stepPatience = 30 * time.Second

func uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), stepPatience)
}

// Waiting says how a call treats a step that a person has to approve.
type Waiting struct {
	// Patience is how long one call waits. Clients give up on a call after a time of their own.
	Patience time.Duration
	Announce func(client.Step)
}

type arguments interface{ declared() Declaration }

// Declaration is the part of every tool's arguments that asks for a step.
type Declaration struct {
	Allow      allowList `json:"allow,omitempty" jsonschema:"All that this call may do, such as \"GET example.com/docs/**\", \"POST example.com/orders\", \"tcp db.example.com:5432\", \"mcp tools.example.com search,fetch\", \"read /work\", \"write /work/out\" or \"root\". In a URL's path, * is one segment and ** any number. A capability may also be an object, such as {\"preset\": \"pip\"}"`
	Step       string    `json:"step,omitempty" jsonschema:"A short name for this step in the audit ledger"`
	TTLSeconds int       `json:"ttl_seconds,omitempty" jsonschema:"How long the call may take before it is killed"`
	Escalate   *escalate `json:"escalate,omitempty" jsonschema:"Only after a refusal: ask the policy's rules, or a person, for what is beyond the scope or the budget"`
}

func (d Declaration) declared() Declaration { return d }

// allowList has the strings of --allow, and capabilities as objects.
type allowList []any

type escalate struct {
	Reason string         `json:"reason" jsonschema:"Why the task needs it. A person may read this"`
	Budget map[string]any `json:"budget,omitempty" jsonschema:"How much more is needed: steps, requests, bytes_out or sums"`
}

// request goes through the strict parser, since client.Capability would drop a misspelt limit without a word.
func (d Declaration) request(tool string) (client.StepRequest, error) {
	capabilities := make([]any, len(d.Allow))
	for i, item := range d.Allow {
		capabilities[i] = item
		if text, isText := item.(string); isText {
			var err error
			if capabilities[i], err = capability.ParseAllow(text); err != nil {
				return client.StepRequest{}, invalid("allow: %v", err)
			}
		}
	}
	document, err := json.Marshal(struct {
		Step         string    `json:"step"`
		Capabilities []any     `json:"capabilities"`
		TTLSeconds   int       `json:"ttl_seconds,omitempty"`
		Escalate     *escalate `json:"escalate,omitempty"`
	}{cmp.Or(d.Step, tool), capabilities, d.TTLSeconds, d.Escalate})
	if err != nil {
		return client.StepRequest{}, err
	}
	parsed, err := policy.ParseRequest(document)
	if fault, ok := errors.AsType[*policy.Error](err); ok {
		return client.StepRequest{}, invalid("%s: %s", fault.Field, fault.Message)
	} else if err != nil {
		return client.StepRequest{}, err
	}
	return recast[client.StepRequest](parsed)
}

// recast converts between two types that have the same JSON.
func recast[To any](from any) (to To, err error) {
	encoded, err := json.Marshal(from)
	if err == nil {
		err = json.Unmarshal(encoded, &to)
	}
	return to, err
}

func invalid(format string, args ...any) error {
	return &client.Error{Code: "invalid_request", Detail: fmt.Sprintf(format, args...)}
}

// inStep does the work if its step is granted, and then closes the step.
func (s *Server) inStep(ctx context.Context, tool string, in arguments, work func(step string) (result, error)) (result, error) {
	call, err := fingerprintOf(tool, in)
	if err != nil {
		return result{}, err
	}
	step, err := s.obtain(ctx, call, tool, in.declared())
	switch {
	case err != nil:
		return result{}, err
	case step.State == "pending":
		s.remember(call, step.ID)
		fallthrough
	case step.State != "open":
		return explainUnopened(step), nil
	}
	outcome, err := work(step.ID)
	if closeErr := s.closeStep(ctx, step.ID); closeErr != nil {
		// The work is done, so the model must not take this for a reason to repeat it.
		outcome.advise("The step could not be closed, and ends at its deadline: " + closeErr.Error())
	}
	return outcome, err
}

// obtain asks for a step, or goes on waiting for the one that the same call asked for before.
func (s *Server) obtain(ctx context.Context, call fingerprint, tool string, d Declaration) (client.Step, error) {
	id := s.recall(call)
	if id == "" {
		request, err := d.request(tool)
		if err != nil {
			return client.Step{}, err
		}
		// A cancelled call still needs the answer, or nothing would close the step.
		opening, cancel := uninterrupted(ctx)
		defer cancel()
		step, err := s.Client.OpenStep(opening, s.Sandbox.ID, request)
		if err != nil || step.State != "pending" {
			return step, err
		}
		s.Announce(step)
		id = step.ID
	}
	step, err := s.Client.AwaitStep(ctx, id, s.Patience)
	if err != nil { // nobody should approve what nothing waits for
		return step, errors.Join(err, s.closeStep(ctx, id))
	}
	return step, nil
}

func (s *Server) closeStep(ctx context.Context, id string) error {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	_, err := s.Client.CloseStep(ctx, id)
	if slices.Contains([]string{"step_ended", "sandbox_ended", "run_revoked", "not_found"}, client.ErrorCode(err)) {
		return nil
	}
	return err
}

// fingerprint stands for a call with all its arguments, so that an approval serves no other.
type fingerprint [sha256.Size]byte

func fingerprintOf(tool string, in arguments) (fingerprint, error) {
	encoded, err := json.Marshal([]any{tool, in})
	return sha256.Sum256(encoded), err
}

func (s *Server) remember(call fingerprint, step string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending[call] = append(s.pending[call], step)
}

// recall gives a step to one call alone.
func (s *Server) recall(call fingerprint) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	steps := s.pending[call]
	if len(steps) == 0 {
		return ""
	}
	if s.pending[call] = steps[1:]; len(steps) == 1 {
		delete(s.pending, call)
	}
	return steps[0]
}
