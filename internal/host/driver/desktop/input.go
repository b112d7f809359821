package desktop

import (
	"cmp"
	"image"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/host/driver/desktop/action"
	"github.com/writ-sandbox/writ/internal/wire/screen"
)

// input aims, decides and injects each stroke under one grab of the X server.
func (t *task) input(a action.Action) error {
	aim := screen.AimKeys
	if a.Kind == action.Pointing {
		aim = screen.AimPointer
		if err := t.rehearse(a.Strokes[1:]); err != nil {
			return err
		}
	}
	due, receiver := time.Now(), ""
	for _, stroke := range a.Strokes {
		due = due.Add(stroke.After)
		if sleep(t.ctx, time.Until(due)) != nil {
			return errStepEnded
		}
		aimed, err := t.display.call(screen.Request{Op: aim, At: stroke.At})
		if err != nil {
			return err
		}
		if a.Kind == action.Pointing {
			err, due = t.judgePointer(aimed, stroke, t.authorise), time.Now()
		} else {
			err = t.judgeKeys(aimed, &receiver)
		}
		if err == nil {
			_, err = t.display.call(screen.Request{Op: screen.Inject, Events: stroke.Events})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// rehearse keeps a drag from beginning if it could not end, since letting go half-way drops what is dragged.
func (t *task) rehearse(strokes []action.Stroke) error {
	for _, stroke := range strokes {
		aimed, err := t.look(screen.Request{Op: screen.AimPointer, At: stroke.At})
		if err == nil {
			err = t.judgePointer(aimed, stroke, t.consider)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// receivers has both apps, since a grab may be of the pointer alone or of the keyboard alone.
func (t *task) receivers(aimed screen.Reply, action string) (apps []string, _ error) {
	if aimed.Target != nil {
		if apps = []string{aimed.Target.App}; aimed.Target.App == "" {
			return nil, t.deny(use{action, ""}, &capability.Denial{Code: capability.CodeNotGranted, Reason: "the window there belongs to no app"})
		}
	}
	if aimed.Grabber != "" {
		apps = append(apps, aimed.Grabber)
	}
	return apps, nil
}

func (t *task) judgePointer(aimed screen.Reply, stroke action.Stroke, judge func(use, image.Rectangle) error) error {
	apps, err := t.receivers(aimed, capability.Pointer)
	if err != nil {
		return err
	}
	spot := image.Rectangle{aimed.Pointer, aimed.Pointer.Add(image.Pt(1, 1))}
	if len(apps) == 0 && slices.ContainsFunc(stroke.Events, func(e screen.Event) bool { return e.Down }) {
		return t.deny(use{capability.Pointer, ""}, &capability.Denial{Code: capability.CodeNotGranted, Reason: "there is only the background at " + aimed.Pointer.String()})
	}
	if len(apps) == 0 {
		return judge(use{capability.Pointer, ""}, spot)
	}
	for _, app := range apps {
		if slices.ContainsFunc(stroke.Events, func(e screen.Event) bool { return e.Down && e.Keysym != 0 && !action.IsModifier(e.Keysym) }) {
			err = judge(use{capability.Keyboard, app}, reach(aimed))
		}
		if err == nil {
			err = judge(use{capability.Pointer, app}, spot)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// reach is all that keys may work on.
func reach(aimed screen.Reply) image.Rectangle {
	if aimed.Target == nil || !aimed.Target.Bounds.Overlaps(screen.Bounds) {
		return screen.Bounds
	}
	return aimed.Target.Bounds.Intersect(screen.Bounds)
}

// judgeKeys keeps all of an action's keys to the app that got the first, even if another is granted too.
func (t *task) judgeKeys(aimed screen.Reply, receiver *string) error {
	apps, err := t.receivers(aimed, capability.Keyboard)
	if err != nil {
		return err
	}
	if len(apps) == 0 {
		if err := t.consider(use{capability.Keyboard, ""}, nowhere); err != nil {
			return err
		}
		return conflictf("no window has the focus: click one, or use the action focus")
	}
	for _, app := range apps {
		if err := t.authorise(use{capability.Keyboard, app}, reach(aimed)); err != nil {
			return err
		}
	}
	now := apps[len(apps)-1]
	if *receiver = cmp.Or(*receiver, now); *receiver != now {
		return conflictf("the focus moved from %s to %s, so the rest of the keys were not sent", *receiver, now)
	}
	return nil
}
