package main

import (
	"bytes"
	"fmt"
	"time"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/render"
	"github.com/jezek/xgb/xproto"
)

// spy tries what X lets any client do to the oldest window, which is red, and prints what worked.
func (a app) spy() {
	root := a.screen.Root
	victim := xproto.Window(xgb.Get32(must(xproto.GetProperty(a.x, false, root, a.atom("_NET_CLIENT_LIST"), 0, 0, 1).Reply()).Value))
	frame := must(xproto.QueryTree(a.x, victim).Reply()).Parent
	report := func(what string, worked bool) {
		if worked {
			fmt.Println(what)
		}
	}
	for _, name := range []string{"XTEST", "RECORD", "XInputExtension", "Composite", "DAMAGE", "XFIXES", "MIT-SHM", "SHAPE", "BIG-REQUESTS", "RENDER"} {
		report(name, must(xproto.QueryExtension(a.x, uint16(len(name)), name).Reply()).Present)
	}
	report("title", len(must(xproto.GetProperty(a.x, false, victim, xproto.AtomWmName, 0, 0, 9).Reply()).Value) > 0)

	isRed := func(of xproto.Drawable, x, y int16) bool {
		reply, err := xproto.GetImage(a.x, xproto.ImageFormatZPixmap, of, x, y, 1, 1, ^uint32(0)).Reply()
		return err == nil && bytes.HasPrefix(reply.Data, []byte{0, 0, 0xff})
	}
	pixmap, context := must(xproto.NewPixmapId(a.x)), must(xproto.NewGcontextId(a.x))
	own := xproto.Drawable(pixmap)
	xproto.CreatePixmap(a.x, 24, pixmap, xproto.Drawable(root), 1, 1)
	xproto.CreateGC(a.x, context, own, xproto.GcForeground|xproto.GcSubwindowMode, []uint32{0xff0000, xproto.SubwindowModeIncludeInferiors})
	must(0, render.Init(a.x))
	var format render.Pictformat
	for _, f := range must(render.QueryPictFormats(a.x).Reply()).Formats {
		if f.Depth == 24 && f.Direct.RedShift == 16 {
			format = f.Id
		}
	}
	picture := func(of xproto.Drawable) render.Picture {
		p := must(render.NewPictureId(a.x))
		render.CreatePicture(a.x, p, of, format, render.CpSubwindowMode, []uint32{xproto.SubwindowModeIncludeInferiors})
		return p
	}
	// A picture of a window that is not mapped reads the screen's own pixmap.
	for name, w := range map[string]xproto.Window{"window": victim, "frame": frame, "root": root, "unmapped": a.window(0, 0, 300, 300, 0, 1)} {
		report("image of "+name, isRed(xproto.Drawable(w), 200, 200))
		xproto.CopyArea(a.x, xproto.Drawable(w), own, context, 200, 200, 0, 0, 1, 1)
		render.Composite(a.x, render.PictOpOver, picture(xproto.Drawable(w)), 0, picture(own), 200, 200, 0, 0, 0, 0, 1, 1)
		report("copy of "+name, isRed(own, 0, 0))
	}
	xproto.PolyFillRectangle(a.x, own, context, []xproto.Rectangle{{Width: 1, Height: 1}})
	report("its own pixels", isRed(own, 0, 0))

	for _, w := range []xproto.Window{victim, frame, root} {
		xproto.ChangeWindowAttributes(a.x, w, xproto.CwEventMask, []uint32{xproto.EventMaskKeyPress})
		report("listening", must(xproto.GetWindowAttributes(a.x, w).Reply()).YourEventMask != 0)
	}
	a.set(root, xproto.AtomCutBuffer0, "note")
	report("cut buffer", len(must(xproto.GetProperty(a.x, false, root, xproto.AtomCutBuffer0, 0, 0, 9).Reply()).Value) > 0)

	// The test sees whether any of these has reached the victim.
	xproto.SendEvent(a.x, false, victim, 0, string(xproto.KeyPressEvent{Detail: 38, Event: victim}.Bytes()))
	mine := a.window(0, 0, 10, 10, 0, 0)
	xproto.MapWindow(a.x, mine)
	time.Sleep(300 * time.Millisecond)
	iconify := xproto.ClientMessageEvent{Format: 32, Window: victim, Type: a.atom("WM_CHANGE_STATE"), Data: xproto.ClientMessageDataUnionData32New([]uint32{3, 0, 0, 0, 0})}
	xproto.SendEvent(a.x, false, root, xproto.EventMaskSubstructureRedirect, string(iconify.Bytes()))
	xproto.SendEvent(a.x, false, mine, xproto.EventMaskStructureNotify, string(iconify.Bytes()))
	xproto.SetSelectionOwner(a.x, mine, a.atom("WM_S0"), 0)
	a.set(victim, xproto.AtomWmName, "renamed")
	xproto.ReparentWindow(a.x, victim, mine, 0, 0)
	xproto.DestroyWindow(a.x, victim)
	xproto.KillClient(a.x, uint32(victim))
	a.x.Sync()
	time.Sleep(300 * time.Millisecond)
}
