package rest

import (
	"encoding/json"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/advice"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/review"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// reviewDoor has the routes that the console reads runs and tries policies with.
type reviewDoor struct {
	door
	reviewer *review.Reviewer
}

// PageOfRun are the parameters that pick a page of a run's steps or entries.
type PageOfRun struct {
	ID     string `path:"id"`
	Offset int    `query:"offset" default:"-1" minimum:"-1" doc:"How many to pass over. -1 means the last page"`
	Limit  int    `query:"limit" default:"25" minimum:"1" maximum:"200"`
}

func (p PageOfRun) paging() review.Paging { return review.Paging{Offset: p.Offset, Limit: p.Limit} }

func (d door) reviewRoutes() {
	const run = "GET /v1/runs/{id}"
	r := reviewDoor{d, review.New(d.Runs)}
	serve(d, operation{route: run + "/timeline", id: "get-timeline", summary: "Sum up a run's ledger, with a page of its steps"}, r.timeline)
	serve(d, operation{route: run + "/entries", id: "list-entries", summary: "Read a page of a run's ledger"}, r.entries)
	serveStream(d, operation{route: run + "/entries/{seq}/screenshot", id: "get-screenshot", summary: "Read the JPEG that a driver put in an entry"}, bytesBody{}, r.screenshot)
	serve(d, operation{route: run + "/verification", id: "verify-ledger", summary: "Check a ledger's chain and signature"}, r.verification)
	serve(d, operation{route: run + "/moment", id: "get-moment", summary: "Say what a run could do at one moment"}, r.moment)
	serve(d, operation{route: "GET /v1/steps/{id}/context", id: "get-step-context", summary: "Read a step's run, and the steps before it"}, r.stepContext)
	serve(d, operation{route: "GET /v1/sandboxes/{id}/executions", id: "list-executions", summary: "List a sandbox's latest 200 executions"},
		func(x exchange, in *byID) (client.List[client.Residence], error) {
			found, err := r.reviewer.Residences(x, x.caller, in.ID)
			return list(found, residenceBody), err
		})
	r.trialRoutes()
}

type timelineQuery struct {
	PageOfRun
	From   time.Time `query:"from" doc:"Leave out the steps that ended before"`
	To     time.Time `query:"to" doc:"Leave out the steps that were asked for later"`
	Name   string    `query:"q" maxLength:"200" doc:"A part of the steps' names, or an ID"`
	Only   string    `query:"only" enum:"trouble" doc:"Steps that escalated, were refused or revoked, or had a denial"`
	Around string    `query:"around" maxLength:"200" doc:"A step whose page is wanted, in place of the last"`
}

func (r reviewDoor) timeline(x exchange, in *timelineQuery) (client.Timeline, error) {
	t, err := r.reviewer.Timeline(x, x.caller, in.ID, review.TimelineQuery{
		Window: review.Window{From: in.From.UTC(), To: in.To.UTC()}, Paging: in.paging(), Name: in.Name, Around: in.Around, Trouble: in.Only != "",
	})
	return client.Timeline{
		Entries: t.Entries, StartedAt: t.Run.From, LatestAt: t.Run.To, Whole: client.Activity(t.Whole), Gaps: t.Gaps, Screenshots: t.Screenshots,
		From: t.Window.From, To: t.Window.To, Standing: client.Activity(t.Standing), Position: client.Position(t.Position),
		Executions: list(t.Residences, residenceBody).Items, Steps: list(t.Bars, barBody).Items,
	}, err
}

func barBody(b review.Bar) client.StepBar {
	return client.StepBar{
		ID: b.ID, Name: b.Name, Sandbox: b.Sandbox, State: string(b.State), AskedAt: b.AskedAt, GrantedAt: b.GrantedAt, EndedAt: b.EndedAt,
		Seq: b.Seq, Number: b.Number, Escalated: b.Escalated, DecidedBy: b.DecidedBy, Activity: client.Activity(b.Activity),
	}
}

func residenceBody(r review.Residence) client.Residence {
	return client.Residence{
		Sandbox: r.Sandbox, Execution: executionBody(r.Route), StartedAt: r.StartedAt, Origin: r.Origin, By: r.By, EndedAt: r.EndedAt, Ending: r.Ending, Reason: r.Reason,
	}
}

type entryQuery struct {
	PageOfRun
	Step   string `query:"step" maxLength:"200" doc:"The ID of one of the timeline's steps, or standing"`
	Only   string `query:"only" enum:"denials,decisions,screenshots" doc:"decisions are all but uses and denials"`
	Around int64  `query:"around" minimum:"0" doc:"The seq of an entry whose page is wanted, in place of the last"`
}

func (r reviewDoor) entries(x exchange, in *entryQuery) (client.Excerpt, error) {
	found, at, err := r.reviewer.Entries(x, x.caller, in.ID, review.EntryQuery{Paging: in.paging(), Step: in.Step, Only: in.Only, Around: in.Around})
	return client.Excerpt{Items: list(found, excerptItem).Items, Position: client.Position(at)}, err
}

func excerptItem(item review.Item) client.ExcerptItem {
	body := client.ExcerptItem{Entry: recast[json.RawMessage](item.Entry), StepName: item.StepName, Screenshot: item.HasScreenshot, Shortened: item.Shortened}
	if item.Kind == ledger.Use || item.Kind == ledger.Denial {
		body.Action = history.Describe(item.Action)
	}
	return body
}

type ofEntry struct {
	ID  string `path:"id"`
	Seq int64  `path:"seq" minimum:"1"`
}

func (r reviewDoor) screenshot(x exchange, in *ofEntry, out *stream) error {
	jpeg, err := r.reviewer.Screenshot(x, x.caller, in.ID, in.Seq)
	if err == nil {
		_, err = out.Write(jpeg)
	}
	return err
}

func (r reviewDoor) verification(x exchange, in *byID) (client.Verification, error) {
	verified, flaw, err := r.reviewer.Verify(x, x.caller, in.ID)
	body := client.Verification{Intact: flaw == nil, Entries: verified.Entries, CheckedAt: store.Now()}
	if flaw != nil {
		body.Problem = flaw.Error()
	}
	return body, err
}

type momentQuery struct {
	ID string `path:"id"`
	At string `query:"at" default:"now" maxLength:"64" doc:"now, RFC 3339, #40 for just after entry 40, or step:40"`
}

func (r reviewDoor) moment(x exchange, in *momentQuery) (client.Moment, error) {
	snapshot, err := r.reviewer.At(x, x.caller, in.ID, in.At)
	if err != nil {
		return client.Moment{}, err
	}
	return recast[client.Moment](snapshot), nil
}

func (r reviewDoor) stepContext(x exchange, in *byID) (body client.StepContext, err error) {
	step, before, err := r.reviewer.Before(x, x.caller, in.ID)
	if err != nil {
		return body, err
	}
	var beyond []capability.Capability
	if step.Escalation != nil {
		beyond = step.Escalation.Asked.Beyond
	}
	body.Before, body.BeforeUnknown = list(before, barBody).Items, before == nil
	body.Beyond = list(beyond, func(c capability.Capability) client.Reading {
		return client.Reading{Text: c.String(), Meaning: advice.Meaning(c)}
	}).Items
	body.Run, err = runAnswer(r.Runs.Find(x, x.caller, step.Run, access.ToRead))
	return body, err
}
