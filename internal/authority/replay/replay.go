package replay

import (
	"fmt"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// replayer plays the run under its own policy too. Where that also disagrees with
// the ledger, the cause is something unrecorded and not the change of policy.
type replayer struct {
	Report
	own, changed *world
}

// Run replays one ledger under a policy. It assumes that the agent would have asked and done the same.
func Run(source history.Source, changed policy.Policy) (Report, error) {
	r := &replayer{Report: Report{Differences: noFindings(), Unknowns: noFindings()}}
	signedAt, err := source.Walk(func(run history.Run) error { return r.begin(run, changed) }, r.visit)
	if signedAt.IsZero() {
		r.note("the export has no signed head: it was cut off")
	}
	return r.Report, err
}

func (r *replayer) note(text string) {
	if !slices.Contains(r.Notes, text) {
		r.Notes = append(r.Notes, text)
	}
}

func (r *replayer) begin(run history.Run, changed policy.Policy) (err error) {
	r.Run = run.ID
	if r.own, err = newWorld(run, run.Policy); err != nil {
		return err
	}
	added := run.Added()
	changed = added.To(changed)
	for _, mount := range added.Mounts {
		r.note("given by --mount or --tool, and kept: " + mount.String())
	}
	if r.changed, err = newWorld(run, changed); err != nil {
		r.Differences.add(1, Finding{Subject: "the run, with its own scope and budget", Was: Allowed, Now: Denied, Why: err.Error()})
		r.note("the rest is replayed without the run's own scope and budget")
		run.Request.Scope, run.Request.Budget = nil, nil
		r.changed, err = newWorld(run, changed)
	}
	return err
}

func (r *replayer) visit(e ledger.Entry) error {
	switch e.Kind {
	case ledger.ExecutionStarted:
		if history.IsFirstExecution(e) {
			r.compareLocal(e, "standing", r.own.standing.latest(), r.changed.standing.latest())
		}
	case ledger.RunLabelled:
		if e.Step == "" {
			// They came with a snapshot or a template, so no policy of this one's decides them. The entry lists its own too.
			inherited := without(e.Labels, r.own.state.Labels)
			r.own.inherit(inherited, e.Time)
			r.changed.inherit(inherited, e.Time)
		}
	case ledger.StepGranted, ledger.StepRenewed, ledger.StepRefused, ledger.EscalationRequested:
		return r.answer(e)
	case ledger.StepClosed, ledger.StepExpired, ledger.StepRevoked:
		r.own.end(e.Step)
		r.changed.end(e.Step)
	case ledger.Use, ledger.Denial:
		r.action(e)
	case ledger.Gap, ledger.Throttled:
		r.note("some uses or denials are missing from the ledger")
	}
	return nil
}

// policyRefusals are the codes that a policy gives. Others, such as run_revoked, would be the same under any.
var policyRefusals = []string{policy.CodeForbidden, policy.CodeEscalationRequired, policy.CodeBudgetExhausted, policy.CodeEscalationDenied, policy.CodeTooComplex}

func (r *replayer) answer(e ledger.Entry) error {
	if e.Kind == ledger.StepRefused && !slices.Contains(policyRefusals, e.Code) {
		return nil
	}
	request, isFirst, err := history.Request(e)
	if err != nil {
		return err
	}
	subject := fmt.Sprintf("step %q", e.Name)
	if !isFirst {
		if e.Kind == ledger.StepGranted || e.Kind == ledger.StepRenewed {
			r.afterApproval(e, subject)
		}
		return nil
	}
	r.Steps++
	own, changed := r.own.decide(e, request), r.changed.decide(e, request)
	was := r.recorded(e, own)
	r.compare(e, subject, was, own.outcome, changed.outcome)
	if changed.verdict == Asked && was != Asked {
		r.note("a person's answer cannot be known: what was granted is taken as approved, and what was refused as denied")
	}
	if was == Denied && own.verdict != Denied && own.verdict == changed.verdict {
		return nil
	}
	r.own.commit(e, own)
	r.changed.commit(e, changed)
	if e.Kind == ledger.StepGranted {
		r.compareStep(e, subject)
	}
	return nil
}

// afterApproval handles a grant whose request stands in an earlier entry.
func (r *replayer) afterApproval(e ledger.Entry, subject string) {
	if r.own.steps[e.Step] == nil {
		r.note("some steps have no request in the ledger, and were not replayed")
		return
	}
	r.compare(e, subject+", once approved", Allowed, r.own.approve(e), r.changed.approve(e))
	r.compareStep(e, subject)
}

func (r *replayer) recorded(e ledger.Entry, own answer) string {
	switch e.Kind {
	case ledger.StepRefused:
		return Denied
	case ledger.StepGranted, ledger.StepRenewed:
		return Allowed
	}
	rules := r.own.policy.Escalation
	i := slices.IndexFunc(rules, func(rule policy.Rule) bool { return rule.Name == e.Rule })
	switch {
	case i < 0 || rules[i].Decision == policy.Deny:
		return Denied
	case rules[i].Decision == policy.Ask || own.verdict == Asked: // A rule that allows has to ask past the run's own limits.
		return Asked
	}
	return Allowed
}

func (r *replayer) compare(e ledger.Entry, subject, was string, own, changed outcome) {
	switch changed.verdict {
	case was:
	case own.verdict:
		r.Unknowns.add(e.Seq, Finding{Subject: subject, Was: was, Now: Unclear,
			Why: "the run's own policy replays as " + own.verdict + " too, so this turned on timing or on something unrecorded"})
	default:
		r.Differences.add(e.Seq, Finding{Subject: subject, Was: was, Now: changed.verdict, Why: changed.why})
	}
}

func (r *replayer) compareStep(e ledger.Entry, subject string) {
	if own, changed := r.own.steps[e.Step], r.changed.steps[e.Step]; own != nil && changed != nil && own.held != nil && changed.held != nil {
		r.compareLocal(e, subject, own.held.latest(), changed.held.latest())
	}
}

// compareLocal compares what is held of files and root, whose uses are not recorded.
func (r *replayer) compareLocal(e ledger.Entry, holder string, own, changed *holding) {
	verdicts := map[bool]string{true: Allowed, false: Denied}
	differ := func(what string, was, now bool) {
		if was != now {
			r.Differences.add(e.Seq, Finding{Subject: what + " for " + holder, Was: verdicts[was], Now: verdicts[now], Why: "the ledger does not say whether it was needed"})
		}
	}
	differ("root", own.authority.HasRoot(), changed.authority.HasRoot())
	before, after := own.authority.Files(), changed.authority.Files()
	var paths []string
	for _, rule := range slices.Concat(before, after) {
		paths = append(paths, rule.Path)
	}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		was, now := capability.AccessTo(before, path), capability.AccessTo(after, path)
		if top := max(was, now); top == capability.AccessWrite {
			differ("write "+path, was == top, now == top)
		} else {
			differ("read "+path, was == top, now == top)
		}
	}
}
