// Package historytest writes ledgers for tests, with the entries that the broker would write for the engine's decisions.
package historytest

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/mcp"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// Sandbox is the ID of every run's one sandbox.
const Sandbox = "box"

// Noon is when every run starts. Entry N is written N-1 seconds later.
var Noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// Run is a ledger being written. A step's ID is its name.
type Run struct {
	Entries []ledger.Entry

	t        *testing.T
	engine   *policy.Engine
	state    policy.State
	standing []capability.Capability
}

func (r *Run) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *Run) marshal(value any) json.RawMessage {
	text, err := json.Marshal(value)
	r.must(err)
	return text
}

// Policy parses a policy that lacks only its version.
func Policy(t *testing.T, text string) policy.Policy {
	t.Helper()
	p, err := policy.Parse([]byte("version: 1\n" + text))
	(&Run{t: t}).must(err)
	return p
}

// Allow parses capabilities as --allow takes them.
func Allow(t *testing.T, flags ...string) (list []capability.Capability) {
	t.Helper()
	for _, flag := range flags {
		c, err := capability.ParseAllow(flag)
		(&Run{t: t}).must(err)
		list = append(list, c)
	}
	return list
}

// Start begins a run, and its sandbox, under a policy's text.
func Start(t *testing.T, text string) *Run {
	t.Helper()
	return StartWith(t, "test", Policy(t, text), policy.RunRequest{})
}

// StartWith is Start for a run with terms of its own.
func StartWith(t *testing.T, name string, p policy.Policy, own policy.RunRequest) *Run {
	t.Helper()
	r := &Run{t: t, state: policy.State{Metadata: own.Metadata}}
	terms, err := p.Narrow(own)
	r.must(err)
	r.engine, err = terms.Compile()
	r.must(err)
	standing := r.engine.Standing(r.state)
	r.state.Labels, r.standing = standing.Labels, standing.Authority.Allow
	started := ledger.Entry{
		Kind: ledger.RunStarted, Version: ledger.Version, Run: "run1", PolicyName: name, Policy: r.marshal(p), Scope: terms.Scope,
		Labels: standing.Labels, Metadata: own.Metadata, TTLSeconds: time.Duration(terms.MaxTTL).Seconds(),
	}
	if own.Budget != nil {
		started.Budget = r.marshal(own.Budget)
	}
	return r.Add(started).Add(ledger.Entry{Kind: ledger.ExecutionStarted, Capabilities: r.standing})
}

func (r *Run) now() time.Time { return Noon.Add(time.Duration(len(r.Entries)) * time.Second) }

// Add fills in an entry's number and sandbox and, if it has none, its time.
func (r *Run) Add(e ledger.Entry) *Run {
	if e.Time.IsZero() {
		e.Time = r.now()
	}
	e.Seq, e.Sandbox = int64(len(r.Entries)+1), Sandbox
	r.Entries, r.state.Spent = append(r.Entries, e), r.state.Spent.Plus(history.Cost(e))
	return r
}

// Step asks for capabilities.
func (r *Run) Step(name string, flags ...string) *Run {
	return r.Ask(policy.Request{Step: name, Capabilities: Allow(r.t, flags...)})
}

// Escalate is Step with a reason.
func (r *Run) Escalate(name string, flags ...string) *Run {
	return r.Ask(policy.Request{Step: name, Capabilities: Allow(r.t, flags...), Escalate: &policy.Escalate{Reason: "why"}})
}

// Ask records the engine's answer. Where a rule asks a person, they approve.
func (r *Run) Ask(request policy.Request) *Run {
	decision, err := r.engine.Decide(request, r.state)
	return r.answer(ledger.Entry{}, request, decision, err)
}

// Hold records the loan for a request that the gateway holds. Its ID is hold:RULE.
func (r *Run) Hold(needs string) *Run {
	decision, request, err := r.engine.Hold(Allow(r.t, needs)[0], r.state)
	r.must(err)
	return r.answer(ledger.Entry{By: "inside " + Sandbox, Action: ledger.Action{Command: "cmd"}}, request, decision, nil)
}

func (r *Run) answer(e ledger.Entry, request policy.Request, d policy.Decision, err error) *Run {
	e.Name, e.Request, e.Capabilities = request.Step, r.marshal(request), request.Capabilities
	if refusal, ok := errors.AsType[*policy.Refusal](err); ok {
		e.Kind, e.Code, e.Reason, e.Beyond = ledger.StepRefused, refusal.Code, refusal.Reason, refusal.Beyond
		return r.Add(e)
	}
	r.must(err)
	e.Step, e.TTLSeconds = request.Step, d.TTL.Seconds()
	if x := d.Escalation; x != nil {
		asked := e
		asked.Kind, asked.Rule, asked.Beyond, asked.Raise, asked.Reason = ledger.EscalationRequested, x.Rule, x.Beyond, x.Raise, request.Escalate.Reason
		decided := ledger.Entry{Kind: ledger.EscalationDecided, Step: e.Step, Rule: x.Rule, Decision: ledger.Denied}
		if x.Verdict == policy.Deny {
			return r.Add(asked).Add(decided)
		}
		decided.Decision, decided.Raise, e.Request = ledger.Approved, x.Raise, nil
		r.Add(asked).Add(decided).state.Raised = r.state.Raised.Plus(x.Raise)
	}
	if !slices.Equal(d.Labels, r.state.Labels) {
		r.Add(ledger.Entry{Kind: ledger.RunLabelled, Step: e.Step, Labels: d.Labels}).state.Labels = d.Labels
	}
	e.Kind, e.Capabilities, e.ExpiresAt = ledger.StepGranted, d.Authority.Allow, r.now().Add(d.TTL)
	r.Add(e)
	if kept := r.engine.Standing(r.state).Authority.Allow; fmt.Sprint(kept) != fmt.Sprint(r.standing) {
		r.Add(ledger.Entry{Kind: ledger.StandingChanged, Capabilities: kept}).standing = kept
	}
	return r
}

// Action is the HTTPS request, of 100 bytes, the connection or the driver's action that a flag names. For mcp, any tool stands for their list.
func Action(t *testing.T, flag string) ledger.Action {
	c := Allow(t, flag)[0]
	switch c.Type {
	case capability.Browser:
		a := Action(t, "GET "+c.URLs[0])
		a.Protocol, a.Method, a.BytesOut = string(c.Type), c.Actions[0], 0
		return a
	case capability.Desktop:
		return ledger.Action{Protocol: string(c.Type), Method: c.Actions[0], App: c.Apps[0]}
	case capability.Robot:
		return ledger.Action{Protocol: string(c.Type), Method: "move", Arm: c.Arm}
	}
	a := ledger.Action{Protocol: string(c.Type), Host: c.Host, Port: 443}
	if c.Ports != nil {
		a.Port = c.Ports[0]
	}
	if c.Type == capability.ServicePort {
		a.Method = "http"
	}
	if c.Type == capability.HTTP {
		a.Method, a.Path, a.BytesOut = c.Methods[0], c.Paths[0], 100
	}
	if c.Type == capability.MCP {
		a.Protocol, a.Method, a.Path, a.BytesOut, a.MCP, a.Tool = "http", "POST", c.Paths[0], 100, mcp.CallTool, c.Tools[0]
	}
	if a.Tool == capability.AnyTool {
		a.MCP, a.Tool = mcp.ListTools, ""
	}
	return a
}

// Use records actions of a step, or of standing if step is empty.
func (r *Run) Use(step string, flags ...string) *Run {
	for _, flag := range flags {
		r.Add(ledger.Entry{Kind: ledger.Use, Step: step, Action: Action(r.t, flag)})
	}
	return r
}

// Browse records requests that the gateway had from a step's browser.
func (r *Run) Browse(step string, flags ...string) *Run {
	for _, flag := range flags {
		a := Action(r.t, flag)
		a.Driver = string(capability.Browser)
		r.Add(ledger.Entry{Kind: ledger.Use, Step: step, Action: a})
	}
	return r
}

// Deny records an action that was not granted.
func (r *Run) Deny(step, flag string) *Run {
	a := Action(r.t, flag)
	a.BytesOut, a.Code, a.Needs = 0, capability.CodeNotGranted, history.Needs(a)
	if a.IsDriven() {
		a.Needs = &Allow(r.t, flag)[0]
	}
	return r.Add(ledger.Entry{Kind: ledger.Denial, Step: step, Action: a})
}

// Close ends a step.
func (r *Run) Close(step string) *Run {
	return r.Add(ledger.Entry{Kind: ledger.StepClosed, Step: step})
}

// Pause ends the sandbox's execution, and keeps the sandbox.
func (r *Run) Pause() *Run {
	return r.Add(ledger.Entry{Kind: ledger.ExecutionEnded, Action: ledger.Action{Code: ledger.CodePaused}})
}

// Resume starts a later execution.
func (r *Run) Resume() *Run {
	route := &identity.Route{Generation: int64(len(r.Entries))}
	return r.Add(ledger.Entry{Kind: ledger.ExecutionStarted, Execution: route, Capabilities: r.standing, Action: ledger.Action{Reason: ledger.Resumed}})
}

// Export returns the entries so far, with a head.
func (r *Run) Export() history.Source {
	return Source(append(slices.Clone(r.Entries), ledger.Entry{Seq: int64(len(r.Entries) + 1), Kind: ledger.Head, Time: r.now()}))
}

// Source visits exactly these entries.
func Source(entries []ledger.Entry) history.Source {
	return func(visit func(ledger.Entry) error) error {
		for _, e := range entries {
			if err := visit(e); err != nil {
				return err
			}
		}
		return nil
	}
}
