package desktop

import (
	"crypto/rand"
	mathrand "math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/host/driver/desktop/action"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/screen"
)

const (
	// MaxApps is how many different apps one display can have.
	MaxApps = 16
	// launchPatience is how long a launch waits for a window, and handOverPatience how long once its program has ended well.
	launchPatience, handOverPatience = time.Minute, time.Second
	pollInterval                     = 50 * time.Millisecond
)

type window struct {
	App     string `json:"app"`
	Title   string `json:"title,omitempty"`
	Focused bool   `json:"focused,omitempty"`
	capability.Region
}

const appScopePrefix = "app-"

func scopeOf(app string) string { return appScopePrefix + app }

// ActsFor implements driver.Sorter. A step lends nothing to an app that it may only look at or paste from.
func (d *Desktop) ActsFor(step, scope string) bool {
	app, isApp := strings.CutPrefix(scope, appScopePrefix)
	h := d.held()
	return isApp && h.step == step && slices.ContainsFunc([]string{capability.Launch, capability.Pointer, capability.Keyboard}, func(action string) bool {
		_, denial := h.authority.CheckDesktop(action, app)
		return denial == nil
	})
}

// describe has the title only of a window that the step may see whole.
func (t *task) describe(w screen.Window) window {
	described := window{App: w.App, Focused: w.Focused, Region: capability.Region{X: w.Bounds.Min.X, Y: w.Bounds.Min.Y, Width: w.Bounds.Dx(), Height: w.Bounds.Dy()}}
	if check(t.authority(), use{capability.Screenshot, w.App}, reach(screen.Reply{Target: &w})) == nil {
		described.Title = w.Title
	}
	return described
}

func (t *task) windows(action.Action) error {
	picture, err := t.authoriseLooking()
	if err != nil {
		return err
	}
	reply, err := t.look(screen.Request{Op: screen.Survey})
	t.result.Windows = []window{}
	for _, w := range reply.Windows {
		if slices.ContainsFunc(picture.Apps[w.App], w.Bounds.Overlaps) {
			t.result.Windows = append(t.result.Windows, t.describe(w))
		}
	}
	return err
}

func (t *task) windowsOf(app string) ([]screen.Window, error) {
	reply, err := t.look(screen.Request{Op: screen.Survey})
	return slices.DeleteFunc(reply.Windows, func(w screen.Window) bool { return w.App != app }), err
}

func (t *task) focus(a action.Action) error {
	if err := t.authorise(t.either(capability.Pointer, capability.Keyboard, a.App), nowhere); err != nil {
		return err
	}
	own, err := t.windowsOf(a.App)
	if err != nil {
		return err
	}
	if len(own) == 0 {
		return conflictf("%s has no window", a.App)
	}
	if _, err := t.display.call(screen.Request{Op: screen.Focus, App: a.App}); err != nil {
		return err
	}
	// The window manager raises it in its own time.
	for deadline := time.Now().Add(handOverPatience); err == nil && time.Now().Before(deadline); err = sleep(t.ctx, pollInterval/5) {
		if all, err := t.look(screen.Request{Op: screen.Survey}); err != nil || len(all.Windows) == 0 || all.Windows[len(all.Windows)-1].App == a.App {
			return err
		}
	}
	return err
}

// launch runs a program of the template's with no arguments, in the app's own scope, and waits for its window.
func (t *task) launch(a action.Action) error {
	if err := t.authorise(use{capability.Launch, a.App}, nowhere); err != nil {
		return err
	}
	program, err := t.findProgram(a.App)
	if err == nil {
		err = t.admit(a.App)
	}
	if err == nil {
		_, err = t.display.call(screen.Request{Op: screen.Focus, App: a.App}) // it may copy or paste as it starts
	}
	if err != nil {
		return err
	}
	before, err := t.windowsOf(a.App)
	if err != nil {
		return err
	}
	command := rand.Text()
	events, err := t.Annex.Commands(scopeOf(a.App)).Run(t.ctx, &pb.RunRequest{Command: command, Argv: []string{program}, Background: true, Env: map[string]string{
		"DISPLAY": ":" + strconv.Itoa(t.display.apps[a.App]), "FONTCONFIG_FILE": screen.FontConfig, "NO_AT_BRIDGE": "1",
	}})
	if err != nil {
		return err
	}
	defer events.Close()
	if !events.Receive() {
		return events.Err()
	}
	if err = t.awaitWindow(a.App, command, before); err == nil {
		_, err = t.display.call(screen.Request{Op: screen.Focus, App: a.App})
	}
	return err
}

func (t *task) findProgram(app string) (string, error) {
	for _, dir := range filepath.SplitList(layout.SystemPath) {
		if _, err := t.Annex.Files(displayScope).Stat(t.ctx, &pb.Target{Path: dir + "/" + app}); err == nil {
			return dir + "/" + app, nil
		}
	}
	return "", problemf(http.StatusNotFound, "not_found", "the template has no program %s in %s", app, layout.SystemPath)
}

// admit gives an app a scope, whose only way to the display is a socket that no other scope shows.
func (t *task) admit(app string) error {
	s := t.display
	if s.apps[app] == 0 {
		if len(s.apps) == MaxApps {
			return problemf(http.StatusTooManyRequests, "limit_exceeded", "a desktop can have %d different apps", MaxApps)
		}
		// An app that could foresee the number could take its abstract socket first.
		number := 1 + mathrand.IntN(1<<15)
		if _, err := s.call(screen.Request{Op: screen.Admit, App: app, Display: number}); err != nil {
			return err
		}
		s.apps[app] = number
	}
	defer s.failIfSlow()()
	_, err := s.annex.Scopes().OpenScope(s.ctx, &pb.OpenScopeRequest{Step: scopeOf(app), Files: []*pb.FileRule{
		{Path: screen.Socket(s.apps[app]), Read: true}, {Path: screen.SharedDir, Read: true},
	}})
	return err
}

func (t *task) awaitWindow(app, command string, before []screen.Window) error {
	t.result.Windows = []window{}
	for deadline := time.Now().Add(launchPatience); time.Now().Before(deadline); {
		if sleep(t.ctx, pollInterval) != nil {
			return errStepEnded
		}
		own, err := t.windowsOf(app)
		for _, w := range own {
			if !slices.ContainsFunc(before, func(old screen.Window) bool { return old.ID == w.ID }) {
				t.result.Windows = append(t.result.Windows, t.describe(w))
			}
		}
		if err != nil || len(t.result.Windows) > 0 {
			return err
		}
		running, err := t.Annex.Commands(scopeOf(app)).ListCommands(t.ctx, &pb.ListCommandsRequest{})
		if err != nil {
			return err
		}
		for _, c := range running.GetCommands() {
			switch exit := c.GetExit(); {
			case c.GetCommand() != command || exit == nil:
			case exit.GetCode() != 0:
				return conflictf("%s ended with status %d before it had a window", app, exit.GetCode())
			case time.Until(deadline) > handOverPatience:
				deadline = time.Now().Add(handOverPatience)
			}
		}
	}
	return nil
}
