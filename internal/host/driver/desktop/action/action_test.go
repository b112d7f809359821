package action_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/host/driver/desktop/action"
	"github.com/writ-sandbox/writ/internal/wire/screen"
)

// spell writes strokes with | between them, buttons as b1 and keysyms in hexadecimal.
func spell(a action.Action) string {
	var words []string
	for i, stroke := range a.Strokes {
		if i > 0 {
			words = append(words, "|")
		}
		if stroke.At != nil {
			words = append(words, stroke.At.String())
		}
		for _, e := range stroke.Events {
			word := fmt.Sprintf("%x", e.Keysym)
			if e.Keysym == 0 {
				word = fmt.Sprint("b", e.Button)
			}
			words = append(words, map[bool]string{true: "+", false: "-"}[e.Down]+word)
		}
	}
	return strings.Join(words, " ")
}

func TestActionsBecomeStrokes(t *testing.T) {
	for input, wanted := range map[string]string{
		`{"action": "left_click"}`: "+b1 -b1",
		`{"action": "double_click", "coordinate": [1, 2], "text": "ctrl+shift"}`:                      "(1,2) +ffe3 +ffe1 +b1 -b1 +b1 -b1 -ffe1 -ffe3",
		`{"type": "tool_use", "name": "middle_click", "input": {"coordinate": [1, 2], "text": null}}`: "(1,2) +b2 -b2",
		`{"type": "tool_use", "name": "computer", "input": {"action": "right_click", "key": "alt"}}`:  "+ffe9 +b3 -b3 -ffe9",
		`{"action": "left_click_drag", "coordinate": [3, 4]}`:                                         "+b1 | (3,4) | (3,4) -b1",
		`{"action": "scroll", "scroll_direction": "left", "scroll_amount": 2}`:                        "+b6 -b6 +b6 -b6",
		`{"action": "key", "text": "PAGE_down", "repeat": 2}`:                                         "+ff56 -ff56 | +ff56 -ff56",
		`{"action": "key", "text": "ctrl++ A KP_7 F12"}`:                                              "+ffe3 +2b -2b -ffe3 | +41 -41 | +ffb7 -ffb7 | +ffc9 -ffc9",
		`{"action": "key", "text": "Ctrl + S"}`:                                                       "+ffe3 +73 -73 -ffe3",
		`{"action": "hold_key", "text": "shift", "duration": 0.1}`:                                    "+ffe1 | | | -ffe1",
		`{"action": "type", "text": "é\r\n😀\t"}`:                                                      "+e9 -e9 +ff0d -ff0d | +101f600 -101f600 +ff09 -ff09",
		`{"type": "keypress", "keys": ["CMD", "A", "ARROWLEFT"]}`:                                     "+ffeb +61 +ff51 -ff51 -61 -ffeb",
		`{"type": "click", "button": "wheel", "x": 1279, "y": 799, "keys": null}`:                     "(1279,799) +b2 -b2",
		`{"type": "scroll", "x": 0, "y": 0, "scroll_x": 3, "scroll_y": -160}`:                         "(0,0) +b4 -b4 +b4 -b4 +b7 -b7",
		`{"type": "drag", "keys": ["ALT"], "path": [{"x": 1, "y": 1}, {"x": 2, "y": 2}]}`:             "(1,1) +ffe9 +b1 | (2,2) | (2,2) -b1 -ffe9",
		"\ufeff[{\"type\": \"move\",\r\n \"x\": 5.0, \"y\": 6}]":                                      "(5,6)",
	} {
		if actions, err := action.Parse([]byte(input)); err != nil {
			t.Errorf("%s: %v", input, err)
		} else if got := spell(actions[0]); got != wanted {
			t.Errorf("%s: got %s, wanted %s", input, got, wanted)
		}
	}
}

func TestWhatIsMalformedNamesItsFault(t *testing.T) {
	for input, wanted := range map[string]string{
		``:                                      "empty",
		`[]`:                                    "no action",
		`[null]`:                                "required",
		`"left_click"`:                          "mapping",
		`{"action": "left_clik"}`:               "left_click",
		`{"type": "computer_call"}`:             "keypress",
		`{"type": "tool_use"}`:                  "input: is required",
		`{"action": "wait"}`:                    "duration: is required",
		`{"action": "key", "text": ""}`:         "not a key",
		`{"action": "wait", "duration": "NaN"}`: "0 to 100",
		`{"action": "hold_key", "text": "a", "duration": 1e9}`:                                        "0 to 100",
		`{"action": "hold_key", "duration": 1}`:                                                       "text: is required",
		`{"action": "left_click", "cordinate": [1, 2]}`:                                               "unknown field",
		`{"action": "left_click", "action": "right_click"}`:                                           "duplicate",
		`{"action": "left_click", "coordinate": [1]}`:                                                 "[x, y]",
		`{"action": "left_click", "coordinate": [65537, 1]}`:                                          "0 to 1279",
		`{"action": "left_click", "coordinate": [1, -1]}`:                                             "0 to 799",
		`{"action": "left_click", "coordinate": [1.5, 1]}`:                                            "whole number",
		`{"action": "zoom", "region": [9, 9, 5, 5]}`:                                                  "top left",
		`{"action": "key", "text": "Terminate_Server"}`:                                               "not a key",
		`{"action": "key", "text": "Pointer_Button1"}`:                                                "not a key",
		`{"action": "key", "text": "a b", "repeat": 100}`:                                             "100 presses",
		`{"action": "key", "text": "a+b+c+d+e+f+g+h+i"}`:                                              "8 keys",
		`{"action": "type", "text": "\u001b[2J"}`:                                                     "U+001B",
		`{"action": "launch", "app": "xterm -e id"}`:                                                  "no arguments",
		`{"action": "launch", "app": "../bin/sh"}`:                                                    "no path",
		`{"action": "launch", "app": "*"}`:                                                            "not an app",
		`{"type": "keypress", "keys": []}`:                                                            "no key",
		`{"type": "drag", "path": [{"x": 1, "y": 1}]}`:                                                "two points",
		`{"type": "type", "text": "` + strings.Repeat("x", action.MaxText+1) + `"}`:                   "characters",
		`{"action": "write_clipboard", "text": "` + strings.Repeat("x", screen.MaxClipboard+1) + `"}`: "64 KiB",
		`[` + strings.Repeat(`{"type": "wait"},`, action.MaxActions) + `{"type": "wait"}]`:            "limit is 64",
	} {
		if _, err := action.Parse([]byte(input)); err == nil || !strings.Contains(err.Error(), wanted) {
			t.Errorf("%.80s: got %v, wanted %q", input, err, wanted)
		}
	}
}
