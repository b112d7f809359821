//go:build linux

package display

import (
	"errors"
	"fmt"
	"image"
	"slices"
	"strings"

	"github.com/jezek/xgb/xproto"

	"github.com/writ-sandbox/writ/internal/wire/screen"
)

const maxProperty = screen.MaxClipboard + 4

// window is a child of the root: an app's own, such as a menu, or the frame around one.
type window struct {
	screen.Window
	// inner is the app's, which may be the window itself.
	inner xproto.Window
	// apps are all that have a window in it.
	apps []string
	// origin is the corner inside its border.
	origin image.Point
	// isUnmanaged windows are left alone by the window manager. isInputOnly ones have no pixels.
	isMapped, isUnmanaged, isInputOnly bool
}

func (w *window) id() xproto.Window { return xproto.Window(w.ID) }

func (w *window) described() *screen.Window {
	if w == nil {
		return nil
	}
	return &w.Window
}

func (w *window) app() string {
	if w == nil {
		return ""
	}
	return w.App
}

// grab stops the server from serving any other client.
func (d *display) grab() {
	if !d.isGrabbed {
		xproto.GrabServer(d.x)
		d.isGrabbed = true
	}
}

// ungrab returns when all that was sent has been done.
func (d *display) ungrab() {
	if d.isGrabbed {
		xproto.UngrabServer(d.x)
		d.x.Sync()
		d.isGrabbed, d.aimed = false, aim{}
	}
}

// property is empty if the window has none, or has gone.
func (d *display) property(of xproto.Window, name string) xproto.GetPropertyReply {
	reply, err := xproto.GetProperty(d.x, false, of, d.atoms[name], xproto.GetPropertyTypeAny, 0, maxProperty/4).Reply()
	if err != nil || reply == nil {
		return xproto.GetPropertyReply{}
	}
	return *reply
}

// inspect takes a child of the root. Nothing that an app says of itself counts: only whose connection made the window.
func (d *display) inspect(id xproto.Window) (*window, error) {
	askedTree, askedGeometry, askedAttributes := xproto.QueryTree(d.x, id), xproto.GetGeometry(d.x, xproto.Drawable(id)), xproto.GetWindowAttributes(d.x, id)
	tree, treeErr := askedTree.Reply()
	geometry, geometryErr := askedGeometry.Reply()
	attributes, attributesErr := askedAttributes.Reply()
	if err := errors.Join(treeErr, geometryErr, attributesErr); err != nil {
		return nil, err
	}
	corner, border := image.Pt(int(geometry.X), int(geometry.Y)), image.Pt(int(geometry.BorderWidth), int(geometry.BorderWidth))
	w := &window{
		origin: corner.Add(border), isMapped: attributes.MapState == xproto.MapStateViewable,
		isUnmanaged: attributes.OverrideRedirect, isInputOnly: attributes.Class == xproto.WindowClassInputOnly,
	}
	w.ID, w.Bounds = uint32(id), image.Rectangle{corner, w.origin.Add(border).Add(image.Pt(int(geometry.Width), int(geometry.Height)))}
	for _, member := range append([]xproto.Window{id}, tree.Children...) {
		if app := d.filter.Owner(uint32(member)); app != "" && !slices.Contains(w.apps, app) {
			w.apps, w.inner = append(w.apps, app), member
		}
	}
	if len(w.apps) == 1 {
		w.App = w.apps[0]
	}
	return w, nil
}

// windows returns those that are mapped, from back to front.
func (d *display) windows() ([]*window, error) {
	tree, err := xproto.QueryTree(d.x, d.root).Reply()
	if err != nil {
		return nil, err
	}
	var mapped []*window
	for _, id := range tree.Children {
		w, err := d.inspect(id)
		if err != nil {
			return nil, err
		}
		if w.isMapped {
			mapped = append(mapped, w)
		}
	}
	return mapped, nil
}

func (d *display) windowAt(point image.Point) (*window, error) {
	hit, err := xproto.TranslateCoordinates(d.x, d.root, d.root, int16(point.X), int16(point.Y)).Reply()
	if err != nil || hit.Child == xproto.WindowNone {
		return nil, err
	}
	return d.inspect(hit.Child)
}

// focused is nil unless an app's window has the focus.
func (d *display) focused() (*window, error) {
	focus, err := xproto.GetInputFocus(d.x).Reply()
	if err != nil || d.filter.Owner(uint32(focus.Focus)) == "" {
		return nil, err
	}
	for id := focus.Focus; ; {
		tree, err := xproto.QueryTree(d.x, id).Reply()
		if err != nil {
			return nil, err
		}
		if tree.Parent == d.root {
			return d.inspect(id)
		}
		id = tree.Parent
	}
}

func (d *display) survey() (reply screen.Reply, err error) {
	d.grab()
	windows, windowsErr := d.windows()
	focused, focusErr := d.focused()
	if len(windows) > screen.MaxWindows {
		windowsErr = fmt.Errorf("apps have more than %d windows on the screen", screen.MaxWindows)
	}
	if err := errors.Join(windowsErr, focusErr); err != nil {
		return reply, err
	}
	for _, w := range windows {
		if w.App == "" || w.isInputOnly {
			continue
		}
		title := d.property(w.inner, "_NET_WM_NAME").Value
		if len(title) == 0 {
			title = d.property(w.inner, "WM_NAME").Value
		}
		w.Title, w.Focused = fmt.Sprintf("%.500s", strings.ToValidUTF8(string(title), "\uFFFD")), focused != nil && focused.ID == w.ID
		reply.Windows = append(reply.Windows, w.Window)
	}
	return reply, nil
}

// activate gives a window the focus at once, and has the window manager raise it.
func (d *display) activate(w *window) {
	const fromPager = 2
	xproto.SetInputFocus(d.x, xproto.InputFocusNone, w.inner, xproto.TimeCurrentTime)
	message := xproto.ClientMessageEvent{
		Format: 32, Window: w.inner, Type: d.atoms["_NET_ACTIVE_WINDOW"], Data: xproto.ClientMessageDataUnionData32New([]uint32{fromPager, 0, 0, 0, 0}),
	}
	xproto.SendEvent(d.x, false, d.root, xproto.EventMaskSubstructureRedirect, string(message.Bytes()))
}

// focusApp takes the app's foremost window. One that has none yet may still copy and paste.
func (d *display) focusApp(app string) error {
	windows, err := d.windows()
	if err = errors.Join(err, d.lift()); err != nil {
		return err
	}
	d.filter.Use(app)
	for _, w := range slices.Backward(windows) {
		if w.App == app && w.inner != w.id() {
			d.active = app
			d.activate(w)
			break
		}
	}
	return nil
}
