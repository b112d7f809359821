package xfilter

import "slices"

// Bits of value lists that name pixmaps.
const (
	windowPixmaps  = 1<<0 | 1<<2           // background, border
	contextPixmaps = 1<<10 | 1<<11 | 1<<19 // tile, stipple, clip mask
)

// Bits of event masks.
const (
	inputAndExposure = 1<<16 - 1
	structureNotify  = 1 << 17
	propertyChange   = 1 << 22
)

const asynchronous = 1

// coreRules leave out, and so refuse, SetPointerMapping and SetModifierMapping.
var coreRules = func() map[byte]rule {
	rules := map[byte]rule{
		1:  {mask: 28, ownValues: windowPixmaps, check: underOwnOrRoot},                  // CreateWindow
		2:  {mask: 8, ownValues: windowPixmaps, check: changeAttributes},                 // ChangeWindowAttributes
		7:  {size: 12, own: []int{4}, check: underOwnOrRoot},                             // ReparentWindow
		18: {size: 12, check: changeProperty},                                            // ChangeProperty
		20: {size: 8, check: readProperties},                                             // GetProperty
		21: {size: 8, check: readProperties},                                             // ListProperties
		22: {size: 12, own: []int{4}, check: takeSelection},                              // SetSelectionOwner
		25: {size: 44, check: sendEvent},                                                 // SendEvent
		26: {size: 16, check: grab(10)},                                                  // GrabPointer
		28: {size: 16, own: []int{4}, check: grabPassively(10)},                          // GrabButton
		31: {size: 16, check: grab(12)},                                                  // GrabKeyboard
		33: {size: 16, own: []int{4}, check: grabPassively(11)},                          // GrabKey
		42: {size: 8, check: func(c *client, r request) bool { return c.owns(r.at(4)) }}, // SetInputFocus
		55: {mask: 12, ownValues: contextPixmaps},                                        // CreateGC
		56: {own: []int{4}, mask: 8, ownValues: contextPixmaps},                          // ChangeGC
		80: own(8),                                                                       // CopyColormapAndFree
		93: own(8, 12),                                                                   // CreateCursor
		98: {size: 8, check: queryExtension},                                             // QueryExtension
	}
	// Destroying, mapping and configuring windows; DeleteProperty, ConvertSelection, RotateProperties;
	// freeing and changing fonts, pixmaps, contexts, colormaps and cursors; ClearArea.
	each(rules, own(4), 4, 5, 8, 9, 10, 11, 12, 13, 19, 24, 46, 54, 58, 59, 60, 61, 79, 89, 90, 95, 96, 114)
	// CopyGC; drawing, PutImage and text.
	each(rules, own(4, 8), 57, 64, 65, 66, 67, 68, 69, 70, 71, 72, 74, 75, 76, 77)
	// CopyArea, CopyPlane.
	each(rules, own(4, 8, 12), 62, 63)
	// GetMotionEvents, GetImage.
	each(rules, rule{own: []int{4}, replies: true}, 39, 73)
	// Where windows, the pointer and the focus are; atoms; ending the client's own grabs; fonts and colours;
	// new pixmaps and cursors; reading the server's settings; Bell, NoOperation.
	each(rules, anything, 3, 14, 15, 16, 17, 23, 27, 29, 30, 32, 34, 35, 38, 40, 43, 44, 45, 47, 48, 49, 50, 52, 53,
		78, 83, 84, 85, 86, 87, 88, 91, 92, 94, 97, 99, 101, 103, 104, 106, 108, 110, 117, 119, 127)
	// ChangeSaveSet, GrabServer, UngrabServer, WarpPointer, KillClient, SetCloseDownMode; changing the server's settings.
	each(rules, dropped, 6, 36, 37, 41, 51, 81, 82, 100, 102, 105, 107, 109, 111, 112, 113, 115)
	return rules
}()

func underOwnOrRoot(c *client, r request) bool { return r.at(8) == c.display.Root || c.owns(r.at(8)) }

// changeAttributes lets an app follow the root's properties, and those of a window that it pastes into.
func changeAttributes(c *client, r request) bool {
	const onlyEventMask = 1 << 11
	switch window := r.at(4); {
	case c.owns(window):
	case r.at(8) != onlyEventMask:
		return false
	case window == c.display.Root:
		r.set(12, r.at(12)&(structureNotify|propertyChange))
	case has(c.Filter, c.transfers, transfer{c.app, window, 0}):
		r.set(12, r.at(12)&propertyChange)
	default:
		return false
	}
	return true
}

// changeProperty keeps apps off the root, where cut buffers would be a second clipboard.
func changeProperty(c *client, r request) bool {
	return c.owns(r.at(4)) || has(c.Filter, c.transfers, transfer{c.app, r.at(4), r.at(8)})
}

func readProperties(c *client, r request) bool {
	if window := r.at(4); !c.owns(window) {
		r[1] = 0 // do not delete
		if window != c.display.Root && window != c.display.Manager {
			r.set(4, c.display.Blank)
		}
	}
	return true
}

func takeSelection(c *client, r request) bool {
	selection := r.at(8)
	return selection != c.display.ManagerSelection && (c.IsUsed(c.app) || !slices.Contains(c.display.Clipboards, selection))
}

// sendEvent minds that the window manager listens on the app's windows too, and believes what an event says it is about.
func sendEvent(c *client, r request) bool {
	const unmapNotify, selectionNotify, clientMessage = 18, 31, 33
	r[1] = 0 // do not propagate
	to, mask, event := r.at(4), r.at(8), r[12:]
	switch kind := event[0] & 0x7f; {
	case c.owns(to) && mask&^inputAndExposure == 0:
		return true
	case kind == selectionNotify:
		return mask == 0 && has(c.Filter, c.transfers, transfer{c.app, to, 0})
	case to != c.display.Root:
	case kind == unmapNotify:
		return c.owns(event.at(8))
	case kind == clientMessage && event.at(8) == c.display.Ping:
		return event.at(4) == to
	case kind == clientMessage:
		return c.owns(event.at(4)) && slices.Contains(c.display.Messages, event.at(8))
	}
	return false
}

// grabPassively takes the offset of the two modes. A synchronous grab would hold input back, to be delivered after its check.
func grabPassively(modes int) func(*client, request) bool {
	return func(c *client, r request) bool {
		r[modes], r[modes+1] = asynchronous, asynchronous
		if isPointer := modes == 10; isPointer && !c.owns(r.at(12)) {
			r.set(12, 0) // confine it to no window
		}
		return true
	}
}

func grab(modes int) func(*client, request) bool {
	amend := grabPassively(modes)
	return func(c *client, r request) bool {
		if !c.owns(r.at(4)) {
			r.set(4, c.display.Blank) // the answer is NotViewable
		}
		mark(c.Filter, c.grabbers, c.app)
		return amend(c, r)
	}
}

func queryExtension(_ *client, r request) bool {
	name := r[8:min(8+int(order.Uint16(r[4:])), len(r))]
	if Extensions[string(name)] == nil {
		clear(name) // none is called that
	}
	return true
}
