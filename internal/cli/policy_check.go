package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/internal/authority/advice"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

type checkFlags struct {
	step   stepFlags
	state  policy.State
	strict bool
}

func (a *app) policyCheckCommand() *cobra.Command {
	var f checkFlags
	command := a.leaf("check FILE [REQUEST_FILE]", "Validate a policy, warn of mistakes, and explain a request's verdict",
		func(_ context.Context, args []string) error { return a.checkPolicy(f, args) })
	command.Long = command.Short + `.

The request is a file, or the step flags of writ run. Nothing is run, and no server is needed.
It exits 1 if the policy is invalid, or if the request is not granted at once.`
	command.Example = `  writ policy check policy.yaml --allow 'GET billing.internal/invoices/42' --label private`
	flags := command.Flags()
	f.step.register(flags, "60s, or max_ttl if that is less")
	flags.Var(flagValue(&f.step.file, "FILE", parseName), "step", "the same as REQUEST_FILE")
	flags.StringArrayVar(&f.state.Labels, "label", nil, "suppose that the run has this `LABEL`")
	flags.StringToStringVar(&f.state.Metadata, "metadata", nil, "suppose that the run has this metadata: `KEY=VALUE`")
	flags.BoolVar(&f.strict, "strict", false, "exit 1 if there is a warning")
	return command
}

type checkResult struct {
	Hash     string              `json:"hash"`
	Warnings []advice.Warning    `json:"warnings"`
	Request  *advice.Explanation `json:"request,omitempty"`
}

func (a *app) checkPolicy(f checkFlags, args []string) error {
	document, _, err := readDocument(a, args[0], advice.Parse)
	if err != nil {
		return err
	}
	result := checkResult{Hash: document.Policy.Hash(), Warnings: document.Warnings()}
	if len(args) == 2 {
		if f.step.file != "" {
			return errors.New("name one request: REQUEST_FILE or --step")
		}
		if f.step.file, err = parseName(args[1]); err != nil {
			return fmt.Errorf("REQUEST_FILE: %w", err)
		}
	}
	if f.step.given() {
		request, err := a.stepRequest(f.step, "check")
		if err != nil {
			return err
		}
		explanation, err := document.Explain(request, f.state)
		if err != nil {
			return err
		}
		result.Request = &explanation
	} else if f.state.Labels != nil || f.state.Metadata != nil {
		return withHint(errors.New("--label and --metadata bear only on a request"), "name a REQUEST_FILE, or add --allow")
	}
	a.printCheck(args[0], result)
	if f.strict && len(result.Warnings) > 0 || result.Request != nil && result.Request.Verdict != advice.Granted {
		return exitStatus(failed)
	}
	return nil
}

func (a *app) printCheck(file string, result checkResult) {
	if a.asJSON {
		a.out.JSON(result)
		return
	}
	for _, w := range result.Warnings {
		at := file
		if w.Line > 0 {
			at = fmt.Sprintf("%s:%d", file, w.Line)
		}
		a.out.Linef("%s: warning: %s: %s (%s)", at, w.Field, w.Message, w.Code)
	}
	if result.Request == nil {
		a.out.Linef("%s is valid, with %s", file, counted(int64(len(result.Warnings)), "warning"))
		return
	}
	a.printExplanation(*result.Request)
}

func (a *app) printExplanation(x advice.Explanation) {
	for _, f := range x.Capabilities {
		a.out.Linef("%s", f.Capability)
		for _, c := range f.CoveredBy {
			a.out.Linef("  covered by %s: %s", c.Place, c.Entry.Capability)
		}
		for _, c := range f.Beyond {
			a.out.Linef("  beyond the scope: %s", c)
		}
		for _, c := range f.FailedWhen {
			a.out.Linef("  %s would cover that, but its when fails: %s", c.Place, c.Entry.When)
		}
		for _, c := range f.HeldBy {
			a.out.Linef("  %s holds that without asking, but a step can ask only for what is in scope", c.Place)
		}
		for _, c := range f.CarvedBy {
			a.out.Linef("  %s carves out %s", c.Place, c.Entry.Capability)
		}
		if f.Forbidden {
			a.out.Linef("  all of it is forbidden")
		}
	}
	for _, c := range x.EveryStep {
		a.out.Linef("every_step adds %s", c)
	}
	if len(x.AddsLabels) > 0 {
		a.out.Linef("a grant labels the run: %s", strings.Join(x.AddsLabels, ", "))
	}
	if x.Escalation != nil {
		mood := "as an escalation"
		if x.Verdict == advice.Refused && x.Code != policy.CodeEscalationDenied {
			mood = "if it escalated"
		}
		a.out.Linef("%s: %s", mood, describeRuling(*x.Escalation))
	}
	switch x.Verdict {
	case advice.Granted:
		a.out.Linef("granted, for %s", time.Duration(x.TTLSeconds*float64(time.Second)))
	case advice.Pending:
		a.out.Linef("pending: it waits for a person")
	default:
		a.out.Linef("refused (%s): %s", x.Code, x.Reason)
	}
}

func describeRuling(r advice.Ruling) string {
	rule := fmt.Sprintf("the rule %s, %s,", r.Rule, r.Place)
	switch {
	case r.Rule == "":
		return r.Why
	case r.Decision == policy.Allow:
		return rule + " allows it"
	case r.Decision == policy.Deny:
		return rule + " denies it"
	case len(r.Approvers) == 0:
		return rule + " asks any approver"
	}
	return rule + " asks " + strings.Join(r.Approvers, " or ")
}

func counted(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
