package desktop

import (
	"errors"
	"image"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/host/driver/desktop/action"
	"github.com/writ-sandbox/writ/internal/wire/screen"
)

// nowhere is what an action touches if no region limits it.
var nowhere image.Rectangle

var performers = map[action.Kind]func(*task, action.Action) error{
	action.Pointing:       (*task).input,
	action.Typing:         (*task).input,
	action.CursorPosition: (*task).cursorPosition,
	action.Screenshot:     (*task).screenshot,
	action.Windows:        (*task).windows,
	action.Launch:         (*task).launch,
	action.Focus:          (*task).focus,
	action.ReadClipboard:  (*task).readClipboard,
	action.WriteClipboard: (*task).writeClipboard,
}

func (t *task) perform(a action.Action) error {
	if a.Kind == action.Wait {
		return sleep(t.ctx, a.Duration)
	}
	t.name, t.recorded = a.Name, nil
	return t.withDisplay(func() error {
		err := performers[a.Kind](t, a)
		if err == nil {
			return nil
		}
		// The server may still be grabbed, and keys held. Both calls end that grab.
		op := screen.Cancel
		if a.Strokes != nil {
			op = screen.Lift
		}
		if _, liftErr := t.display.call(screen.Request{Op: op}); liftErr != nil {
			t.display.fail(errors.Join(err, liftErr))
		}
		return err
	})
}

// picture is what the step may see.
func (t *task) picture() screen.Picture {
	authority := t.authority()
	picture := screen.Picture{Apps: map[string][]image.Rectangle{}}
	picture.Background, _ = anywhere(authority, capability.Screenshot)
	for app := range t.display.apps {
		if allowed, denial := authority.CheckDesktop(capability.Screenshot, app); denial == nil {
			picture.Apps[app] = allowed
		}
	}
	return picture
}

// authoriseLooking records a use for each app that the step may see, or one for the empty screen.
func (t *task) authoriseLooking() (screen.Picture, error) {
	picture := t.picture()
	if len(picture.Apps) == 0 {
		return picture, t.authorise(use{capability.Screenshot, ""}, nowhere)
	}
	for app := range picture.Apps {
		if err := t.authorise(use{capability.Screenshot, app}, nowhere); err != nil {
			return picture, err
		}
	}
	return picture, nil
}

func (t *task) screenshot(a action.Action) error {
	picture, err := t.authoriseLooking()
	if err != nil {
		return err
	}
	picture.Zoom = a.Zoom
	reply, err := t.display.call(screen.Request{Op: screen.Capture, Picture: picture})
	t.result.Screenshot = reply.Image
	return err
}

// look makes a call that grabs the server, and lets go at once.
func (t *task) look(request screen.Request) (screen.Reply, error) {
	reply, err := t.display.call(request)
	if err == nil {
		_, err = t.display.call(screen.Request{Op: screen.Cancel})
	}
	return reply, err
}

// either picks the second action only if the step has that and not the first.
func (t *task) either(first, second, app string) use {
	if authority := t.authority(); check(authority, use{first, app}, nowhere) != nil && check(authority, use{second, app}, nowhere) == nil {
		return use{second, app}
	}
	return use{first, app}
}

func (t *task) cursorPosition(action.Action) error {
	if err := t.authorise(t.either(capability.Pointer, capability.Screenshot, ""), nowhere); err != nil {
		return err
	}
	reply, err := t.look(screen.Request{Op: screen.AimPointer})
	t.result.Coordinate = []int{reply.Pointer.X, reply.Pointer.Y}
	return err
}

func (t *task) readClipboard(action.Action) error {
	owner, err := t.display.call(screen.Request{Op: screen.ClipboardOwner})
	if err == nil {
		err = t.authorise(use{capability.Clipboard, owner.App}, nowhere)
	}
	if err != nil {
		return err
	}
	reply, err := t.display.call(screen.Request{Op: screen.ReadClipboard, App: owner.App})
	t.result.Text = &reply.Text
	return err
}

func (t *task) writeClipboard(a action.Action) error {
	err := t.authorise(use{capability.Clipboard, ""}, nowhere)
	if err == nil {
		_, err = t.display.call(screen.Request{Op: screen.WriteClipboard, Text: a.Text})
	}
	return err
}
