//go:build linux

package display

import (
	"cmp"
	"errors"
	"image"
	"slices"

	"github.com/jezek/xgb/xproto"
	"github.com/jezek/xgb/xtest"

	"github.com/writ-sandbox/writ/internal/wire/screen"
)

// aim is what the host has been told under the present grab of the server.
type aim struct {
	isSet bool
	// point is nil for keys.
	point   *image.Point
	target  *window
	grabber string
}

// input is a key or a button, by the event that presses it.
type input struct{ press, detail byte }

func (d *display) aimPointer(at *image.Point) (screen.Reply, error) {
	d.grab()
	if at == nil {
		pointer, err := xproto.QueryPointer(d.x, d.root).Reply()
		if err != nil {
			return screen.Reply{}, err
		}
		at = &image.Point{int(pointer.RootX), int(pointer.RootY)}
	}
	grabber, grabErr := d.grabber()
	target, targetErr := d.windowAt(*at)
	d.aimed = aim{true, at, target, grabber}
	return screen.Reply{Pointer: *at, Target: target.described(), Grabber: grabber}, errors.Join(grabErr, targetErr)
}

func (d *display) aimKeys() (screen.Reply, error) {
	d.keyboard.awaitSpares()
	d.grab()
	grabber, grabErr := d.grabber()
	target, targetErr := d.focused()
	d.aimed = aim{true, nil, target, grabber}
	return screen.Reply{Target: target.described(), Grabber: grabber}, errors.Join(grabErr, targetErr)
}

// isAnyGrabHeld asks for grabs that cannot succeed, which disturbs nobody: the server looks for another's before it looks at the window.
func (d *display) isAnyGrabHeld() (bool, error) {
	askedPointer, askedKeyboard := d.grabPointer(d.blank), d.grabKeyboard(d.blank)
	pointer, pointerErr := askedPointer.Reply()
	keyboard, keyboardErr := askedKeyboard.Reply()
	if err := errors.Join(pointerErr, keyboardErr); err != nil {
		return false, err
	}
	return pointer.Status != xproto.GrabStatusNotViewable || keyboard.Status != xproto.GrabStatusNotViewable, nil
}

func (d *display) grabPointer(on xproto.Window) xproto.GrabPointerCookie {
	return xproto.GrabPointer(d.x, false, on, 0, xproto.GrabModeAsync, xproto.GrabModeAsync, xproto.WindowNone, xproto.CursorNone, xproto.TimeCurrentTime)
}

func (d *display) grabKeyboard(on xproto.Window) xproto.GrabKeyboardCookie {
	return xproto.GrabKeyboard(d.x, false, on, xproto.TimeCurrentTime, xproto.GrabModeAsync, xproto.GrabModeAsync)
}

// grabber returns the active app if that has a grab. X does not say whose a grab is, so those of all the others are ended first.
func (d *display) grabber() (string, error) {
	if isHeld, err := d.isAnyGrabHeld(); !isHeld {
		return "", err
	}
	windows, err := d.windows()
	if err != nil {
		return "", err
	}
	for _, w := range windows {
		if slices.ContainsFunc(w.apps, func(app string) bool { return app != d.active && d.filter.MayHoldGrab(app) }) {
			d.endGrabsIn(w)
		}
	}
	isHeld, err := d.isAnyGrabHeld()
	switch {
	case !isHeld:
		return "", err
	case d.active == "":
		return "", errors.New("the window manager is busy with the pointer; try again")
	}
	return d.active, nil
}

// endGrabsIn hides a window for an instant, behind the window manager's back. No grab outlasts that.
func (d *display) endGrabsIn(w *window) {
	xproto.ChangeWindowAttributes(d.x, w.id(), xproto.CwOverrideRedirect, []uint32{1})
	xproto.UnmapWindow(d.x, w.id())
	xproto.MapWindow(d.x, w.id())
	if !w.isUnmanaged {
		xproto.ChangeWindowAttributes(d.x, w.id(), xproto.CwOverrideRedirect, []uint32{0})
	}
}

// inject delivers events where they were aimed. No device is ever frozen, so they have arrived before the server is let go.
func (d *display) inject(events []screen.Event) error {
	aimed := d.aimed
	if !aimed.isSet {
		return errors.New("nothing was aimed at")
	}
	if aimed.point != nil {
		xtest.FakeInput(d.x, xproto.MotionNotify, 0, 0, d.root, int16(aimed.point.X), int16(aimed.point.Y), 0)
	}
	presses := slices.ContainsFunc(events, func(e screen.Event) bool { return e.Down })
	if presses {
		if d.active = cmp.Or(aimed.grabber, aimed.target.app()); d.active == "" {
			return errors.New("no app was aimed at")
		}
		d.filter.Use(d.active)
	}
	areKeysAimed := aimed.point == nil && aimed.target != nil
	if !areKeysAimed && (presses || slices.ContainsFunc(events, func(e screen.Event) bool { return e.Keysym != 0 })) {
		if err := d.steerFocus(aimed, presses); err != nil {
			return err
		}
	}
	d.send(events)
	return nil
}

// steerFocus focuses what is clicked, and keeps keys that go with a click from every other app.
func (d *display) steerFocus(aimed aim, presses bool) error {
	focused, err := d.focused()
	switch isElsewhere := focused.app() != d.active; {
	case presses && aimed.target.app() == d.active:
		if isMenu := aimed.target.isUnmanaged || aimed.grabber != ""; isElsewhere || !isMenu && focused.ID != aimed.target.ID {
			d.activate(aimed.target)
		}
	case isElsewhere:
		xproto.SetInputFocus(d.x, xproto.InputFocusNone, xproto.WindowNone, xproto.TimeCurrentTime)
	}
	return err
}

func (d *display) send(events []screen.Event) {
	for _, event := range events {
		if event.Keysym == 0 {
			d.set(input{xproto.ButtonPress, event.Button}, event.Down)
			continue
		}
		key, shift := d.keyboard.find(d.x, event.Keysym), input{xproto.KeyPress, d.keyboard.shift}
		if event.Down && key.isShifted && !slices.Contains(d.held, shift) {
			d.set(shift, true)
			d.set(input{xproto.KeyPress, key.code}, true)
			d.set(shift, false)
		} else {
			d.set(input{xproto.KeyPress, key.code}, event.Down)
		}
	}
}

func (d *display) set(in input, down bool) {
	event := in.press
	if d.held = slices.DeleteFunc(d.held, func(held input) bool { return held == in }); down {
		d.held = append(d.held, in)
	} else {
		event++
	}
	xtest.FakeInput(d.x, event, in.detail, 0, d.root, 0, 0, 0)
}

// lift releases all that is held. The app that saw it pressed sees that too, and no other does.
func (d *display) lift() error {
	if len(d.held) == 0 {
		return nil
	}
	_, aimErr := d.aimPointer(nil)
	focused, focusErr := d.focused()
	// The driver's own grabs take the events. They fail if the active app has one, as it does after a press that it listens for.
	if d.aimed.target.app() != d.active {
		d.grabPointer(d.root)
	}
	if focused.app() != d.active {
		d.grabKeyboard(d.root)
	}
	for _, in := range slices.Backward(slices.Clone(d.held)) {
		d.set(in, false)
	}
	xproto.UngrabPointer(d.x, xproto.TimeCurrentTime)
	xproto.UngrabKeyboard(d.x, xproto.TimeCurrentTime)
	return errors.Join(aimErr, focusErr)
}

// reset leaves nothing of a step but what the apps have made of it.
func (d *display) reset() error {
	err := d.lift()
	d.active = ""
	d.filter.Reset()
	d.clearSelections()
	pointer, pointerErr := xproto.QueryPointer(d.x, d.root).Reply()
	if err = errors.Join(err, pointerErr); err != nil {
		return err
	}
	_, _ = d.grabber() // only the window manager's can be left, which ends with the button
	for mask, keysym := range map[uint16]uint32{xproto.ModMaskLock: capsLock, xproto.ModMask2: numLock} {
		if pointer.Mask&mask != 0 {
			d.grabKeyboard(d.root)
			d.send([]screen.Event{{Keysym: keysym, Down: true}, {Keysym: keysym}})
			xproto.UngrabKeyboard(d.x, xproto.TimeCurrentTime)
		}
	}
	return nil
}
