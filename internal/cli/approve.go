package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/cli/display"
	"github.com/writ-sandbox/writ/internal/cli/relay"
)

type approveFlags struct {
	yes, deny bool
	approval  client.Approval
	rejection client.Rejection
}

func (a *app) approveCommand() *cobra.Command {
	var f approveFlags
	command := a.leaf("approve [STEP]", "List the steps that wait for approval, or decide one", func(ctx context.Context, args []string) error {
		switch {
		case len(args) == 0 && f != approveFlags{}:
			return errors.New("name the step to decide; writ approve alone lists them")
		case len(args) == 0:
			return a.listEscalations(ctx)
		case f.deny && f.approval.TTLSeconds != 0:
			return errors.New("--ttl does not go with --deny")
		case !f.deny && f.rejection.Reason != "":
			return errors.New("--reason goes with --deny")
		}
		return a.decide(ctx, args[0], f)
	})
	command.Long = command.Short + `.

It looks in your running writ run processes and, if WRIT_KEY is set, on the server.
Given a step, it shows what goes beyond the scope and asks. Without a terminal it
only shows, unless --yes or --deny is given.`
	flags := command.Flags()
	flags.BoolVarP(&f.yes, "yes", "y", false, "approve without asking")
	flags.Var(flagValue(&f.approval.TTLSeconds, "DURATION", parseSeconds), "ttl", "approve it for less time than it asks")
	flags.BoolVar(&f.deny, "deny", false, "deny it")
	flags.Var(flagValue(&f.rejection.Reason, "TEXT", parseName), "reason", "with --deny: tell the agent why")
	return command
}

// listEscalations shows what it could find even if one plane fails.
func (a *app) listEscalations(ctx context.Context) error {
	var all client.List[client.Step]
	where := map[string]plane{}
	planes, failures := a.planes()
	for _, p := range planes {
		ctx, cancel := p.within(ctx)
		waiting, err := p.Escalations(ctx, 0)
		cancel()
		if err != nil {
			failures = errors.Join(failures, p.explain(err))
		}
		for _, step := range waiting.Items {
			all.Items, where[step.ID] = append(all.Items, step), p
		}
	}
	switch {
	case len(all.Items) == 0 && failures != nil:
	case len(all.Items) == 0 && !a.asJSON:
		a.notes.Linef("writ: nothing waits for approval")
	default:
		printList(a, all, "STEP WHERE UNTIL ASKS", func(s client.Step) []string {
			return []string{s.ID, where[s.ID].String(), display.Time(s.ExpiresAt), summary(s.Escalation)}
		})
	}
	return failures
}

func (a *app) decide(ctx context.Context, id string, f approveFlags) error {
	p, step, err := locate(ctx, a, id, (*client.Client).Step)
	if err != nil {
		return err
	}
	if step.State != statePending {
		return fmt.Errorf("step %s does not wait for approval: it is %s", step.ID, step.State)
	}
	columns, interactive := a.screen()
	if !a.asJSON {
		describeEscalation(a.out, step, columns)
	}
	switch {
	case a.out.Err() != nil:
		return a.out.Err()
	case f.deny:
		step, err = p.Deny(ctx, step.ID, f.rejection)
	case !f.yes && (a.asJSON || !interactive):
		if a.asJSON {
			a.out.JSON(step)
		}
		a.notes.Linef("writ: nothing was decided; pass --yes or --deny")
		return nil
	case !f.yes && !a.confirmApproval(f.approval):
		return withHint(errors.New("not approved, and it still waits"), "to deny it: writ approve %s --deny", step.ID)
	default:
		step, err = p.Approve(ctx, step.ID, f.approval)
	}
	if err == nil {
		a.print(step, verdict(step))
	}
	return err
}

// screen returns the width of standard output, or 0 if it has none, and whether a person can both read and answer.
func (a *app) screen() (columns int, interactive bool) {
	out, isTerminal := relay.TerminalFD(a.Stdout)
	if !isTerminal {
		return 0, false
	}
	columns, _, _ = term.GetSize(out) // 0 if it fails
	_, interactive = relay.TerminalFD(a.Stdin)
	return columns, interactive
}

func (a *app) confirmApproval(approval client.Approval) bool {
	shortened := ""
	if approval.TTLSeconds != 0 {
		shortened = fmt.Sprintf(" for at most %s", time.Duration(approval.TTLSeconds)*time.Second)
	}
	if _, err := fmt.Fprintf(a.Stdout, "Approve%s? [y/N] ", shortened); err != nil {
		return false
	}
	answer, err := bufio.NewReader(a.Stdin).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	return err == nil && (answer == "y" || answer == "yes")
}
