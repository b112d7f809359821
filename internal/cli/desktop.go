package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/cli/relay"
)

type desktopFlags struct {
	stepID, screenshot string
	step               stepFlags
}

func (a *app) desktopCommand() *cobra.Command {
	var f desktopFlags
	command := a.remote("desktop SANDBOX [ACTIONS]", "Click, type and take screenshots on a sandbox's desktop",
		func(ctx context.Context, c *client.Client, args []string) error {
			actions, err := a.readActions(args[1:], f)
			if err != nil {
				return err
			}
			ctx, signals := relay.CatchSignals(ctx)
			defer signals.Release()
			if f.stepID == "" {
				request, err := a.stepRequest(f.step, "desktop")
				if err != nil {
					return err
				}
				step, err := a.obtainStep(ctx, c, args[0], job{step: &request})
				if err != nil {
					return err
				}
				f.stepID = step.ID
				return errors.Join(a.act(ctx, c, args[0], actions, f), closeStep(ctx, c, step.ID))
			}
			return a.act(ctx, c, args[0], actions, f)
		})
	command.Long = command.Short + `.

ACTIONS is a computer-use action of Anthropic's or OpenAI's, or a list of them: as JSON or
YAML in braces or brackets, or else the name of a file, or - for standard input.`
	command.Example = `  writ desktop $sandbox --allow 'desktop launch,keyboard,screenshot xterm' --screenshot screen.png \
    '[{action: launch, app: xterm}, {action: type, text: "date\n"}, {action: wait, duration: 1}]'`
	flags := command.Flags()
	flags.SortFlags = false
	flags.Var(flagValue(&f.screenshot, "FILE", parseName), "screenshot", "save the actions' last screenshot, or else one taken after them, as a PNG")
	flags.Var(flagValue(&f.stepID, "ID", parseName), "step", "act in this open step")
	f.step.register(flags, "60s, or the policy's max_ttl if that is less")
	return command
}

// readActions leaves the reading to the server. It returns nil if there is only a screenshot to take.
func (a *app) readActions(args []string, f desktopFlags) ([]byte, error) {
	switch {
	case (f.stepID != "") == f.step.given():
		return nil, errors.New("name an open step with --step, or else ask for one, as with --allow 'desktop screenshot xterm'")
	case len(args) == 0 && f.screenshot == "":
		return nil, errors.New("give actions, or --screenshot FILE")
	case len(args) == 0:
		return nil, nil
	case strings.IndexAny(strings.TrimSpace(args[0]), "{[") == 0:
		return []byte(args[0]), nil
	}
	text, _, err := readDocument(a, args[0], func(text []byte) ([]byte, error) { return text, nil })
	return text, err
}

func (a *app) act(ctx context.Context, c *client.Client, sandbox string, actions []byte, f desktopFlags) (err error) {
	var result client.DesktopResult
	if actions != nil {
		result, err = c.Act(ctx, sandbox, f.stepID, bytes.NewReader(actions))
	}
	if err == nil && f.screenshot != "" && result.Screenshot == nil {
		var after client.DesktopResult
		after, err = c.Act(ctx, sandbox, f.stepID, map[string]string{"action": "screenshot"})
		result.Screenshot = after.Screenshot
	}
	if problem, ok := errors.AsType[*client.Error](err); ok && len(problem.Needs) > 0 {
		return withHint(err, "it needs a step with %s", fromAPI(problem.Needs[0]).AllowFlag())
	}
	if err != nil {
		return err
	}
	a.printDesktop(result)
	if f.screenshot != "" {
		return os.WriteFile(f.screenshot, result.Screenshot, 0o666)
	}
	if result.Screenshot != nil && !a.asJSON {
		a.notes.Linef("writ: add --screenshot FILE to keep the picture")
	}
	return nil
}

func (a *app) printDesktop(result client.DesktopResult) {
	if a.asJSON {
		a.out.JSON(result)
		return
	}
	if result.Windows != nil {
		rows := [][]string{{"APP", "X", "Y", "SIZE", "TITLE"}}
		for _, w := range result.Windows {
			rows = append(rows, []string{w.App, strconv.Itoa(w.X), strconv.Itoa(w.Y), fmt.Sprintf("%dx%d", w.Width, w.Height), w.Title})
		}
		a.out.Table(rows)
	}
	if len(result.Coordinate) == 2 {
		a.out.Linef("%d %d", result.Coordinate[0], result.Coordinate[1])
	}
	if result.Text != nil {
		for line := range strings.Lines(*result.Text) {
			a.out.Linef("%s", strings.TrimSuffix(line, "\n"))
		}
	}
}
