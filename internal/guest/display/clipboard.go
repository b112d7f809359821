//go:build linux

package display

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/xproto"

	"github.com/writ-sandbox/writ/internal/wire/screen"
)

const (
	// copyPatience lets an app act on the keys that were just sent.
	copyPatience  = 500 * time.Millisecond
	pastePatience = 3 * time.Second
)

// clipboard is the driver's side of the selections. All goroutines use it.
type clipboard struct {
	// written is what the driver offers, and reading the app that it is asking.
	written, reading atomic.Pointer[string]
	// answers has the property of each SelectionNotify.
	answers chan xproto.Atom
}

func (d *display) selections() []xproto.Atom {
	return []xproto.Atom{d.atoms["CLIPBOARD"], xproto.AtomPrimary, xproto.AtomSecondary}
}

func (d *display) clearSelections() {
	d.clipboard.written.Store(nil)
	for _, selection := range d.selections() {
		xproto.SetSelectionOwner(d.x, xproto.WindowNone, selection, xproto.TimeCurrentTime)
	}
}

// mayPaste does not trouble the host for an app that the step has left alone.
func (d *display) mayPaste(from, to string) (allowed bool) {
	if to == "" {
		reading := d.clipboard.reading.Load()
		return reading != nil && *reading == from
	}
	d.asking.Lock()
	defer d.asking.Unlock()
	return d.filter.IsUsed(to) && d.host.Call(screen.Transfer{From: from, To: to}, &allowed) == nil && allowed
}

func (d *display) readEvents() {
	for {
		switch event, failure := d.x.WaitForEvent(); event := event.(type) {
		case xproto.SelectionRequestEvent:
			d.notify(event, d.offer(event))
		case xproto.SelectionNotifyEvent:
			select {
			case d.clipboard.answers <- event.Property:
			default:
			}
		case nil:
			if failure == nil {
				return
			}
		}
	}
}

// offer returns the property in which it has put the driver's text, or none.
func (d *display) offer(asked xproto.SelectionRequestEvent) xproto.Atom {
	text, to := d.clipboard.written.Load(), d.filter.Owner(uint32(asked.Requestor))
	switch utf8 := d.atoms["UTF8_STRING"]; {
	case text == nil || to == "":
		return xproto.AtomNone
	case asked.Target == d.atoms["TARGETS"]:
		list := make([]byte, 4)
		xgb.Put32(list, uint32(utf8))
		xproto.ChangeProperty(d.x, xproto.PropModeReplace, asked.Requestor, asked.Property, xproto.AtomAtom, 32, 1, list)
	case asked.Target == utf8 && d.mayPaste("", to):
		xproto.ChangeProperty(d.x, xproto.PropModeReplace, asked.Requestor, asked.Property, utf8, 8, uint32(len(*text)), []byte(*text))
	default:
		return xproto.AtomNone
	}
	return asked.Property
}

func (d *display) notify(asked xproto.SelectionRequestEvent, property xproto.Atom) {
	notice := xproto.SelectionNotifyEvent{Time: asked.Time, Requestor: asked.Requestor, Selection: asked.Selection, Target: asked.Target, Property: property}
	xproto.SendEvent(d.x, false, asked.Requestor, 0, string(notice.Bytes()))
}

// writeClipboard also takes PRIMARY, which is what terminals paste.
func (d *display) writeClipboard(text string) {
	d.clipboard.written.Store(&text)
	for _, selection := range d.selections()[:2] {
		xproto.SetSelectionOwner(d.x, d.own, selection, xproto.TimeCurrentTime)
	}
}

// selected returns CLIPBOARD and its owner or, if that has none, PRIMARY.
func (d *display) selected() (xproto.Atom, xproto.Window, error) {
	for _, selection := range d.selections()[:2] {
		reply, err := xproto.GetSelectionOwner(d.x, selection).Reply()
		if err != nil {
			return 0, 0, err
		}
		if reply.Owner != xproto.WindowNone {
			return selection, reply.Owner, nil
		}
	}
	return xproto.AtomNone, xproto.WindowNone, nil
}

func (d *display) clipboardOwner() (string, error) {
	for deadline := time.Now().Add(copyPatience); ; time.Sleep(10 * time.Millisecond) {
		if _, owner, err := d.selected(); err != nil || owner != xproto.WindowNone || time.Now().After(deadline) {
			return d.filter.Owner(uint32(owner)), err
		}
	}
}

// readClipboard gets nothing from any app but the one that the host has decided on.
func (d *display) readClipboard(app string) (string, error) {
	selection, owner, err := d.selected()
	if written := d.clipboard.written.Load(); owner == d.own && written != nil {
		return *written, nil
	}
	if err != nil || app == "" {
		return "", err
	}
	d.clipboard.reading.Store(&app)
	defer d.clipboard.reading.Store(nil)
	select {
	case <-d.clipboard.answers: // one that came too late
	default:
	}
	// Each read has a window of its own, so that an app which was asked before cannot answer.
	window, err := xproto.NewWindowId(d.x)
	if err != nil {
		return "", err
	}
	xproto.CreateWindow(d.x, 0, window, d.root, 0, 0, 1, 1, 0, xproto.WindowClassInputOnly, 0, 0, nil)
	defer xproto.DestroyWindow(d.x, window)
	xproto.ConvertSelection(d.x, window, selection, d.atoms["UTF8_STRING"], d.atoms["CLIPBOARD"], xproto.TimeCurrentTime)
	select {
	case <-d.clipboard.answers:
	case <-time.After(pastePatience):
		return "", errors.New("the app that has the clipboard did not answer")
	}
	content := d.property(window, "CLIPBOARD")
	if content.Format == 32 || len(content.Value) > screen.MaxClipboard { // the first is an offer to send it in pieces
		return "", fmt.Errorf("the clipboard has more than %d KiB", screen.MaxClipboard>>10)
	}
	return strings.ToValidUTF8(string(content.Value), "\uFFFD"), nil
}
