package xfilter

// Extensions are those that apps are offered, with their rules by minor opcode.
var Extensions = map[string]map[byte]rule{"RENDER": renderRules(), "XKEYBOARD": keyboardRules(), "XC-MISC": {0: anything, 1: anything, 2: anything}}

func renderRules() map[byte]rule {
	const pictures = 1<<1 | 1<<6 // alpha map, clip mask
	rules := map[byte]rule{
		4:  {own: []int{8}, mask: 16, ownValues: pictures},      // CreatePicture
		5:  {own: []int{4}, mask: 8, ownValues: pictures},       // ChangePicture
		8:  own(8, 12, 16),                                      // Composite
		23: {size: 28, own: []int{8, 12, 20}, check: glyphs(1)}, // CompositeGlyphs8
		24: {size: 28, own: []int{8, 12, 20}, check: glyphs(2)},
		25: {size: 28, own: []int{8, 12, 20}, check: glyphs(4)},
	}
	// Clips, transforms, filters, traps and glyphs of one picture or glyph set, and freeing it.
	each(rules, own(4), 6, 7, 19, 20, 22, 28, 30, 32)
	// ReferenceGlyphSet, FillRectangles, CreateCursor.
	each(rules, own(8), 18, 26, 27)
	// Trapezoids and triangles.
	each(rules, own(8, 12), 10, 11, 12, 13)
	// Queries; new glyph sets, animated cursors, fills and gradients.
	each(rules, anything, 0, 1, 2, 17, 29, 31, 33, 34, 35, 36)
	return rules
}

// glyphs checks the glyph sets that a run of text changes to. Another app's would tell which letters that has shown.
func glyphs(width int) func(*client, request) bool {
	const head, changeSet = 8, 255
	return func(c *client, r request) bool {
		for rest := r[28:]; len(rest) > head; {
			size := head + padded(int(rest[0])*width)
			if rest[0] == changeSet {
				if size = head + 4; !c.owns(rest.at(head)) {
					return false
				}
			}
			rest = rest[min(size, len(rest)):]
		}
		return true
	}
}

func keyboardRules() map[byte]rule {
	rules := map[byte]rule{
		// PerClientFlags can also name controls to be set when the client ends.
		21: {size: 28, check: func(_ *client, r request) bool { clear(r[16:28]); return true }},
	}
	// UseExtension, SelectEvents, Bell; reading the state, the map, names and indicators.
	each(rules, anything, 0, 1, 3, 4, 6, 8, 10, 12, 13, 15, 17, 19, 24)
	// LatchLockState; changing those.
	each(rules, dropped, 5, 7, 9, 11, 14, 16, 18, 20, 25)
	return rules
}
