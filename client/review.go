package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Timeline is a run's ledger, summed up for drawing. Its size does not grow with the ledger's.
type Timeline struct {
	Entries     int64       `json:"entries"`
	StartedAt   time.Time   `json:"started_at"`
	LatestAt    time.Time   `json:"latest_at" doc:"The time of the latest entry, or the present while a step is open or pending"`
	Whole       Activity    `json:"whole" doc:"From started_at to latest_at"`
	Gaps        int64       `json:"gaps" doc:"How many entries say that uses or denials are missing"`
	Screenshots int64       `json:"screenshots"`
	From        time.Time   `json:"from" doc:"With to, the window: what was asked for, cut to this page's steps if there are other pages"`
	To          time.Time   `json:"to"`
	Standing    Activity    `json:"standing" doc:"What was done outside any step"`
	Executions  []Residence `json:"executions" doc:"The latest 200 in the window"`
	Steps       []StepBar   `json:"steps" doc:"In the order in which they were asked for"`
	Position
}

// Position places a page in all that matched.
type Position struct {
	Offset  int `json:"offset"`
	Matched int `json:"matched"`
}

// Activity counts uses and denials: in all, and in equal slices of a window.
type Activity struct {
	Uses           int64   `json:"uses"`
	Denials        int64   `json:"denials"`
	UsesBySlice    []int64 `json:"uses_by_slice,omitempty"`
	DenialsBySlice []int64 `json:"denials_by_slice,omitempty"`
}

// StepBar is the course of one capability request.
type StepBar struct {
	ID        string    `json:"id" doc:"The step's. A request that was refused at once has # and the seq of its entry"`
	Name      string    `json:"name" doc:"The asker's own text"`
	Sandbox   string    `json:"sandbox"`
	State     string    `json:"state" doc:"A step's state, or refused"`
	AskedAt   time.Time `json:"asked_at"`
	GrantedAt time.Time `json:"granted_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	Seq       int64     `json:"seq" doc:"Of its first entry"`
	Number    int64     `json:"number,omitempty" doc:"1 for the run's first grant, as in step:1"`
	Escalated bool      `json:"escalated,omitempty"`
	DecidedBy string    `json:"decided_by,omitempty"`
	Activity
}

// Residence is the course of one execution.
type Residence struct {
	Sandbox string `json:"sandbox"`
	Execution
	StartedAt time.Time `json:"started_at"`
	Origin    string    `json:"origin" doc:"started, resumed, moved, restored or forked"`
	By        string    `json:"by,omitempty"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	Ending    string    `json:"ending,omitempty" doc:"paused, moved, lost, deleted, expired or revoked"`
	Reason    string    `json:"reason,omitempty" doc:"Why it ended"`
}

// Excerpt is a page of a ledger's entries.
type Excerpt struct {
	Items []ExcerptItem `json:"items"`
	Position
}

// ExcerptItem is an entry, with what it takes to read it by itself.
type ExcerptItem struct {
	Entry      json.RawMessage `json:"entry" doc:"As in an export, less prev, policy, request and screenshot"`
	StepName   string          `json:"step_name,omitempty"`
	Action     string          `json:"action,omitempty" doc:"A use or a denial, spelled as --allow would"`
	Screenshot bool            `json:"screenshot,omitempty"`
	Shortened  bool            `json:"shortened,omitempty" doc:"Its capabilities are left out too, since the page had no room"`
}

// Selection picks a page of a run's steps or entries. Its zero value is the last page of them all.
type Selection struct {
	// Only is "trouble" for steps, and "denials", "decisions" or "screenshots" for entries.
	Only   string
	Offset *int
	Limit  int
}

func (s Selection) pairs(more ...string) []string {
	if s.Offset != nil {
		more = append(more, "offset", fmt.Sprint(*s.Offset))
	}
	if s.Limit > 0 {
		more = append(more, "limit", fmt.Sprint(s.Limit))
	}
	return append(more, "only", s.Only)
}

// Verification is the server's own check of a run's ledger.
type Verification struct {
	Intact    bool      `json:"intact"`
	Entries   int64     `json:"entries,omitempty"`
	Problem   string    `json:"problem,omitempty"`
	CheckedAt time.Time `json:"checked_at"`
}

// StepContext is what an approver wants to know beside a step.
type StepContext struct {
	Run           Run       `json:"run"`
	Beyond        []Reading `json:"beyond" doc:"One for each of the escalation's beyond"`
	Before        []StepBar `json:"before" doc:"The run's five steps before it"`
	BeforeUnknown bool      `json:"before_unknown,omitempty" doc:"They could not be read in time"`
}

// Reading spells a capability out.
type Reading struct {
	Text    string   `json:"text"`
	Meaning []string `json:"meaning,omitempty" doc:"What it comes to, where its spelling does not make that plain"`
}

// Moment is what a run could do at one time.
type Moment struct {
	Time      time.Time       `json:"time"`
	Revoked   bool            `json:"revoked"`
	Labels    []string        `json:"labels"`
	Sandboxes []MomentSandbox `json:"sandboxes"`
	Steps     []MomentStep    `json:"steps"`
	Pending   []MomentRequest `json:"pending"`
	Within    *[]Capability   `json:"within,omitempty" doc:"The run's own scope, which cuts all but what was approved"`
	Forbid    []Capability    `json:"forbid"`
	Spent     Amounts         `json:"spent"`
	Left      Remainder       `json:"left"`
	Notes     []string        `json:"notes,omitempty" doc:"Why the ledger may not tell all"`
}

// MomentSandbox is a sandbox that was live.
type MomentSandbox struct {
	ID       string       `json:"id"`
	Standing []Capability `json:"standing"`
	Paused   bool         `json:"paused,omitempty"`
}

// MomentStep is a step that was open.
type MomentStep struct {
	ID           string       `json:"id"`
	Name         string       `json:"name"`
	Sandbox      string       `json:"sandbox"`
	Capabilities []Capability `json:"capabilities"`
	ExpiresAt    time.Time    `json:"expires_at"`
}

// MomentRequest is an escalation that waited for a person.
type MomentRequest struct {
	Step   string       `json:"step"`
	Name   string       `json:"name"`
	Beyond []Capability `json:"beyond,omitempty"`
}

// Remainder is what is left of a budget. What is nil is unlimited.
type Remainder struct {
	Steps       *int64                 `json:"steps,omitempty"`
	Requests    *int64                 `json:"requests,omitempty"`
	BytesOut    *int64                 `json:"bytes_out,omitempty"`
	Escalations *int64                 `json:"escalations,omitempty"`
	Sums        map[string]json.Number `json:"sums,omitempty"`
}

// PolicyText is a policy as one would write it.
type PolicyText struct {
	Policy
	Text string `json:"text" doc:"YAML of the canonical form, so with no comment and with presets spelled out"`
}

// PolicyCheckRequest has a policy to check and, in Request or Allow, perhaps something to ask of it.
type PolicyCheckRequest struct {
	Policy   string            `json:"policy" doc:"YAML or JSON"`
	Request  string            `json:"request,omitempty" doc:"A capability request, in YAML or JSON"`
	Allow    []string          `json:"allow,omitempty" doc:"In place of request: capabilities, as --allow takes them"`
	Labels   []string          `json:"labels,omitempty" doc:"Suppose that the run has these"`
	Metadata map[string]string `json:"metadata,omitempty" doc:"Likewise"`
}

// PolicyCheck has a policy's first mistake, or else its warnings and its verdict on the request.
type PolicyCheck struct {
	Mistake        *Remark      `json:"mistake,omitempty"`
	Hash           string       `json:"hash,omitempty"`
	Warnings       []Remark     `json:"warnings,omitempty"`
	RequestMistake *Remark      `json:"request_mistake,omitempty"`
	Explanation    *Explanation `json:"explanation,omitempty"`
}

// Place is where something stands in a policy's text.
type Place struct {
	Field string `json:"field,omitempty"`
	Line  int    `json:"line,omitempty"`
}

// Remark is a mistake or a warning.
type Remark struct {
	Place
	Code    string `json:"code,omitempty"`
	Message string `json:"message"`
}

// Explanation is the verdict on a request of a run that has spent nothing.
type Explanation struct {
	Verdict      string       `json:"verdict" enum:"granted,pending,refused"`
	Code         string       `json:"code,omitempty"`
	Reason       string       `json:"reason,omitempty"`
	TTLSeconds   float64      `json:"ttl_seconds,omitempty"`
	Capabilities []Coverage   `json:"capabilities"`
	EveryStep    []Capability `json:"every_step,omitempty"`
	AddsLabels   []string     `json:"adds_labels,omitempty"`
	Escalation   *Ruling      `json:"escalation,omitempty" doc:"What the rules say, or would say if the request escalated"`
}

// Coverage is about one capability of a request.
type Coverage struct {
	Capability Capability   `json:"capability"`
	CoveredBy  []Place      `json:"covered_by,omitempty"`
	Beyond     []Capability `json:"beyond,omitempty"`
	Forbidden  bool         `json:"forbidden,omitempty" doc:"Wholly"`
	CarvedBy   []Place      `json:"carved_by,omitempty"`
	FailedWhen []Place      `json:"failed_when,omitempty" doc:"Entries that would cover some of beyond, but for their when"`
	HeldBy     []Place      `json:"held_by,omitempty" doc:"Entries of standing and every_step that have some of beyond"`
}

// Ruling is the answer of the escalation rules.
type Ruling struct {
	Rule      string   `json:"rule,omitempty" doc:"Absent if none matches"`
	Place     Place    `json:"place,omitzero"`
	Decision  string   `json:"decision"`
	Approvers []string `json:"approvers,omitempty"`
	Why       string   `json:"why,omitempty"`
}

// Replay is how a run would have gone under another policy, had its agent asked and done the same.
type Replay struct {
	Steps       int64    `json:"steps"`
	Actions     int64    `json:"actions"`
	Differences Findings `json:"differences"`
	Unknowns    Findings `json:"unknowns" doc:"What turns on something that a ledger does not record"`
	Notes       []string `json:"notes,omitempty"`
}

// Findings lists the same thing, decided the same way, once.
type Findings struct {
	Total int64     `json:"total" doc:"With repeats, and with those past the first 1,000 items"`
	Items []Finding `json:"items"`
}

// Finding is one decision of a replay.
type Finding struct {
	Seq     int64  `json:"seq" doc:"Of the first such entry"`
	Count   int64  `json:"count"`
	Subject string `json:"subject"`
	Was     string `json:"was"`
	Now     string `json:"now"`
	Why     string `json:"why,omitempty"`
}

// Timeline sums up a run's ledger, with a page of its steps.
func (c *Client) Timeline(ctx context.Context, run string, s Selection) (Timeline, error) {
	return call[Timeline](ctx, c, at(http.MethodGet, "/v1/runs/%s/timeline", run).where(query(s.pairs()...)))
}

// Entries returns a page of a run's entries, of one step unless that is empty.
func (c *Client) Entries(ctx context.Context, run, step string, s Selection) (Excerpt, error) {
	return call[Excerpt](ctx, c, at(http.MethodGet, "/v1/runs/%s/entries", run).where(query(s.pairs("step", step)...)))
}

// Screenshot returns the JPEG that a driver put in an entry.
func (c *Client) Screenshot(ctx context.Context, run string, seq int64) (io.ReadCloser, error) {
	return c.open(ctx, at(http.MethodGet, "/v1/runs/%s/entries/%s/screenshot", run, fmt.Sprint(seq)))
}

// Verification has the server check a run's ledger. To trust the server less, check an export instead.
func (c *Client) Verification(ctx context.Context, run string) (Verification, error) {
	return call[Verification](ctx, c, at(http.MethodGet, "/v1/runs/%s/verification", run))
}

// Moment says what a run could do at a time in RFC 3339, just after entry #N, at step:N, or now.
func (c *Client) Moment(ctx context.Context, run, moment string) (Moment, error) {
	return call[Moment](ctx, c, at(http.MethodGet, "/v1/runs/%s/moment", run).where(query("at", moment)))
}

// Replay puts a run's ledger to a policy, in YAML or JSON.
func (c *Client) Replay(ctx context.Context, run string, policy []byte) (Replay, error) {
	return call[Replay](ctx, c, at(http.MethodPost, "/v1/runs/%s/replay", run).with(bytes.NewReader(policy)))
}

// StepContext returns a step's run, and the steps before it.
func (c *Client) StepContext(ctx context.Context, step string) (StepContext, error) {
	return call[StepContext](ctx, c, at(http.MethodGet, "/v1/steps/%s/context", step))
}

// Executions lists a sandbox's latest 200, oldest first.
func (c *Client) Executions(ctx context.Context, sandbox string) (List[Residence], error) {
	return call[List[Residence]](ctx, c, at(http.MethodGet, "/v1/sandboxes/%s/executions", sandbox))
}

// PolicyText returns a policy's latest version as YAML.
func (c *Client) PolicyText(ctx context.Context, name string) (PolicyText, error) {
	return call[PolicyText](ctx, c, at(http.MethodGet, "/v1/policies/%s/text", name))
}

// CheckPolicy stores nothing. A mistake in the policy or the request is a result, and not an error.
func (c *Client) CheckPolicy(ctx context.Context, r PolicyCheckRequest) (PolicyCheck, error) {
	return call[PolicyCheck](ctx, c, at(http.MethodPost, "/v1/policy-checks").with(r))
}

// SearchRuns lists the runs that have some text in their ID, policy, labels or metadata.
func (c *Client) SearchRuns(ctx context.Context, text string, page Page) (List[Run], error) {
	return call[List[Run]](ctx, c, at(http.MethodGet, "/v1/runs").where(page.query("q", text)))
}

// SearchSandboxes lists those that have some text in their ID, template or worker, or whose run has. An empty state means any.
func (c *Client) SearchSandboxes(ctx context.Context, text, state string, page Page) (List[Sandbox], error) {
	return call[List[Sandbox]](ctx, c, at(http.MethodGet, "/v1/sandboxes").where(page.query("q", text, "state", state)))
}
