package action

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/writ-sandbox/writ/internal/authority/document"
)

const maxCombination = 8

// named has the keysyms of xdotool's names and of OpenAI's, in lower case and without underscores.
// It is not all of X's, some of which end the server or work the pointer.
var named = func() map[string]uint32 {
	all := map[string]uint32{}
	// Each list counts up from its keysym, and has other names after commas.
	for first, list := range map[uint32]string{
		' ':    "space exclam quotedbl numbersign dollar percent ampersand apostrophe,quote parenleft parenright asterisk plus comma minus period slash",
		':':    "colon semicolon less equal greater question at",
		'[':    "bracketleft backslash bracketright asciicircum underscore grave,backquote",
		'{':    "braceleft bar braceright asciitilde",
		0xfe03: "isolevel3shift,altgr",
		0xfe20: "isolefttab",
		0xff08: "backspace tab linefeed clear",
		0xff0d: "return,enter",
		0xff13: "pause scrolllock sysreq",
		0xff1b: "escape,esc",
		0xff50: "home left,arrowleft up,arrowup right,arrowright down,arrowdown pageup,prior,pgup pagedown,next,pgdn end",
		0xff61: "print,printscreen execute insert,ins",
		0xff65: "undo redo menu,contextmenu find cancel help break",
		0xff7f: "numlock kpspace",
		0xff8d: "kpenter",
		0xff95: "kphome kpleft kpup kpright kpdown kppageup,kpprior kppagedown,kpnext kpend kpbegin kpinsert kpdelete",
		0xffaa: "kpmultiply kpadd kpseparator kpsubtract kpdecimal kpdivide kp0 kp1 kp2 kp3 kp4 kp5 kp6 kp7 kp8 kp9",
		0xffbd: "kpequal",
		0xffe1: "shift,shiftl shiftr ctrl,control,control_l control_r capslock",
		0xffe7: "metal metar alt,altl,option altr super,superl,meta,cmd,command,win,windows superr",
		0xffff: "delete,del",
	} {
		for i, names := range strings.Fields(list) {
			for name := range strings.SplitSeq(names, ",") {
				all[strings.ReplaceAll(name, "_", "")] = first + uint32(i)
			}
		}
	}
	for i := range 24 {
		all["f"+strconv.Itoa(i+1)] = 0xffbe + uint32(i)
	}
	return all
}()

// IsModifier reports whether a key does nothing but change what others do while it is held.
func IsModifier(keysym uint32) bool {
	return keysym >= named["shift"] && keysym <= named["superr"] && keysym != named["capslock"]
}

func keysymOf(character rune) (keysym uint32, isTypable bool) {
	const unicodeKeysyms = 0x1000000
	switch {
	case character == '\n', character == '\r':
		return named["return"], true
	case character == '\t':
		return named["tab"], true
	case character <= unicode.MaxLatin1:
		return uint32(character), !unicode.IsControl(character)
	}
	return unicodeKeysyms | uint32(character), true
}

// combination reads one such as ctrl+shift+t or ctrl++.
func combination(n *document.Node, text string) []uint32 {
	if text == "+" || strings.HasSuffix(text, "++") {
		text = text[:len(text)-1] + "plus"
	}
	names := strings.SplitN(text, "+", maxCombination+1)
	if len(names) > maxCombination {
		n.Failf("has more than %d keys at once", maxCombination)
	}
	return together(n, names)
}

// together takes a letter beside other keys for its key, so that CTRL and A is not ctrl+shift+a.
func together(n *document.Node, names []string) (keysyms []uint32) {
	for _, name := range names {
		if name != " " {
			name = strings.TrimSpace(name)
		}
		keysym, known := named[strings.ReplaceAll(strings.ToLower(name), "_", "")]
		if characters := []rune(name); len(characters) == 1 && len(names) == 1 {
			keysym, known = keysymOf(characters[0])
		} else if len(characters) == 1 {
			keysym, known = keysymOf(unicode.ToLower(characters[0]))
		}
		if !known {
			n.Failf("%.40q is not a key: write one character, or a name such as Return, Page_Down, ctrl or F5", name)
		}
		keysyms = append(keysyms, keysym)
	}
	return keysyms
}
