package desktop

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"net/http"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/wire/screen"
)

// task is one request of a step's.
type task struct {
	*Desktop
	ctx           context.Context
	step, command string
	result        result

	// The rest is of the present action. display is set while that has its turn.
	name     string
	display  *session
	recorded []use
}

// use is one of a capability's actions on an app, or on none.
type use struct{ action, app string }

// authority is read anew for each check, since a step can be narrowed or ended in the middle of an action.
func (t *task) authority() capability.Authority {
	if h := t.held(); h.step == t.step {
		return h.authority
	}
	return capability.Authority{}
}

func (t *task) requireStep() error {
	if t.ctx.Err() != nil || t.step == "" || t.held().step != t.step {
		return errStepEnded
	}
	return nil
}

// anywhere returns where an action is allowed on some app or other.
func anywhere(authority capability.Authority, action string) (allowed []image.Rectangle, _ *capability.Denial) {
	named := authority.Allow
	if authority.Within != nil {
		named = slices.Concat(named, *authority.Within)
	}
	var first *capability.Denial
	for _, c := range named {
		for _, app := range c.Apps {
			parts, denial := authority.CheckDesktop(action, app)
			allowed, first = append(allowed, parts...), cmp.Or(first, denial)
		}
	}
	if len(allowed) > 0 {
		return allowed, nil
	}
	return nil, cmp.Or(first, &capability.Denial{Code: capability.CodeNotGranted, Reason: "the step holds no desktop"})
}

// check takes the part of the screen that a use touches, which may be none.
func check(authority capability.Authority, u use, touched image.Rectangle) *capability.Denial {
	allowed, denial := anywhere(authority, u.action)
	if u.app != "" {
		allowed, denial = authority.CheckDesktop(u.action, u.app)
	}
	if denial != nil || slices.ContainsFunc(allowed, touched.In) {
		return denial
	}
	denial = &capability.Denial{Code: capability.CodeNotGranted, Reason: fmt.Sprintf("%s at %v is outside the step's region", u.action, touched)}
	if u.app != "" {
		region := &capability.Region{X: touched.Min.X, Y: touched.Min.Y, Width: touched.Dx(), Height: touched.Dy()}
		denial.Needs = &capability.Capability{Type: capability.Desktop, Actions: []string{u.action}, Apps: []string{u.app}, Region: region}
	}
	return denial
}

func (t *task) observe(kind ledger.Kind, u use) ledger.Observation {
	return ledger.Observation{Kind: kind, Step: t.step, Action: ledger.Action{
		Command: t.command, Protocol: string(capability.Desktop), Method: u.action, App: u.app, Tool: t.name,
	}}
}

// consider checks a use, and records its denial.
func (t *task) consider(u use, touched image.Rectangle) error {
	if err := t.requireStep(); err != nil {
		return err
	}
	if u.app != "" && !capability.IsAppName(u.app) {
		return fmt.Errorf("the display has named the app %.80q", u.app)
	}
	if denial := check(t.authority(), u, touched); denial != nil {
		return t.deny(u, denial)
	}
	return nil
}

// authorise also records the use, once in each action. Nothing is performed but after it.
func (t *task) authorise(u use, touched image.Rectangle) error {
	if err := t.consider(u, touched); err != nil || slices.Contains(t.recorded, u) {
		return err
	}
	t.recorded = append(t.recorded, u)
	if err := t.Record(t.observe(ledger.Use, u)); err != nil {
		return problemf(http.StatusTooManyRequests, "limit_exceeded", "the action cannot be recorded: %v", err)
	}
	return nil
}

// deny records no more of the screen than the step may see, since the agent can read its own ledger.
func (t *task) deny(u use, denial *capability.Denial) error {
	seen := t.observe(ledger.Denial, u)
	seen.Code, seen.Reason, seen.Needs = denial.Code, denial.Reason, denial.Needs
	if t.display != nil && t.evidence.Allow() {
		picture := t.picture()
		picture.Small, picture.Background = true, []image.Rectangle{screen.Bounds}
		if reply, _ := t.display.call(screen.Request{Op: screen.Capture, Picture: picture}); len(reply.Image) <= ledger.MaxScreenshot {
			seen.Screenshot = reply.Image
		}
	}
	_ = t.Record(seen) // it is refused either way
	return &problem{http.StatusForbidden, *denial}
}

// refuse records a request that is no action.
func (t *task) refuse(refusal *problem) error {
	seen := t.observe(ledger.Denial, use{action: "request"})
	seen.Code, seen.Reason = refusal.Code, "the request is not an action" // what it said may be a password to type
	_ = t.Record(seen)                                                    // it is refused either way
	return refusal
}

// decideTransfer lets one app paste from another if the holder has the clipboard of both.
func (d *Desktop) decideTransfer(transfer screen.Transfer) bool {
	t := &task{Desktop: d, ctx: context.Background(), step: d.held().step, name: "paste"}
	from, to := use{capability.Clipboard, transfer.From}, use{capability.Clipboard, transfer.To}
	return t.consider(to, image.Rectangle{}) == nil &&
		(from.app == "" || t.authorise(from, image.Rectangle{}) == nil) && t.authorise(to, image.Rectangle{}) == nil
}
