package action

import (
	"image"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/wire/screen"
)

// anthropic has the members of computer_toolset_20260801, which include the actions of the earlier computer tools. Writ's own are last.
var anthropic = map[string]form{
	"screenshot":      plain(Screenshot),
	"zoom":            {"region", zoom},
	"cursor_position": plain(CursorPosition),
	"wait":            {"duration", func(n *document.Node) Action { return Action{Kind: Wait, Duration: seconds(n.Get("duration"))} }},
	"mouse_move":      {"coordinate", func(n *document.Node) Action { return pointing(coordinate(n.Get("coordinate").Required()), nil, nil) }},
	"left_click":      click(left, 1),
	"middle_click":    click(middle, 1),
	"right_click":     click(right, 1),
	"double_click":    click(left, 2),
	"triple_click":    click(left, 3),
	"left_mouse_down": leftButton(true),
	"left_mouse_up":   leftButton(false),
	"left_click_drag": {"start_coordinate coordinate text key", func(n *document.Node) Action {
		return dragging([]*image.Point{coordinate(n.Get("start_coordinate")), coordinate(n.Get("coordinate").Required())}, held(n))
	}},
	"scroll": {"coordinate scroll_direction scroll_amount text", func(n *document.Node) Action {
		direction := n.Get("scroll_direction").Required()
		button, known := map[string]byte{"up": wheelUp, "down": wheelDown, "left": wheelLeft, "right": wheelRight}[direction.Text()]
		if !known {
			direction.Failf("%.40q is not one of up, down, left, right", direction.Text())
		}
		return pointing(coordinate(n.Get("coordinate")), held(n), clicks(button, whole(n.Get("scroll_amount"), 0, maxCount)))
	}},
	"type": {"text", typing},
	"key":  {"text repeat", keys},
	"hold_key": {"text duration", func(n *document.Node) Action {
		return holding(combination(n.Get("text"), n.Get("text").Required().Text()), seconds(n.Get("duration")))
	}},

	"windows":        plain(Windows),
	"launch":         onApp(Launch),
	"focus":          onApp(Focus),
	"read_clipboard": plain(ReadClipboard),
	"write_clipboard": {"text", func(n *document.Node) Action {
		text := n.Get("text").Required()
		if len(text.Text()) > screen.MaxClipboard {
			text.Failf("is longer than %d KiB", screen.MaxClipboard>>10)
		}
		return Action{Kind: WriteClipboard, Text: text.Text()}
	}},
}

func coordinate(n *document.Node) *image.Point {
	if items := n.Items(2); len(items) == 2 {
		return point(items[0], items[1])
	} else if n.Given() {
		n.Failf("must be [x, y]")
	}
	return nil
}

// held returns the keys that go with a click. Anthropic's reference loop for the earlier tools calls them key.
func held(n *document.Node) (keysyms []uint32) {
	for _, field := range []*document.Node{n.Get("text"), n.Get("key")} {
		if field.Text() != "" {
			keysyms = append(keysyms, combination(field, field.Text())...)
		}
	}
	return keysyms
}

func click(button byte, count int) form {
	return form{"coordinate text key", func(n *document.Node) Action {
		return pointing(coordinate(n.Get("coordinate")), held(n), clicks(button, count))
	}}
}

func leftButton(down bool) form {
	return form{"coordinate", func(n *document.Node) Action {
		return pointing(coordinate(n.Get("coordinate")), nil, []screen.Event{{Button: left, Down: down}})
	}}
}

// keys takes several combinations with spaces between them, as xdotool does.
func keys(n *document.Node) Action {
	text, repeat := n.Get("text").Required(), 1
	if n.Get("repeat").Given() {
		repeat = whole(n.Get("repeat"), 1, maxCount)
	}
	words := strings.Fields(text.Text())
	if len(words) == 0 || strings.Contains(text.Text(), " + ") {
		words = []string{text.Text()}
	}
	if len(words)*repeat > maxCount {
		text.Failf("has more than %d presses", maxCount)
		return Action{}
	}
	var strokes []Stroke
	for _, word := range words {
		strokes = append(strokes, Stroke{Events: around(combination(text, word), nil)})
	}
	return Action{Kind: Typing, Strokes: slices.Repeat(strokes, repeat)}
}

func zoom(n *document.Node) Action {
	region := n.Get("region").Required()
	var part image.Rectangle
	if items := region.Items(4); len(items) == 4 {
		part.Min, part.Max = *point(items[0], items[1]), image.Pt(whole(items[2], 1, screen.Width), whole(items[3], 1, screen.Height))
	}
	if part.Empty() {
		region.Failf("must be [x0, y0, x1, y1], from the top left to the bottom right")
	}
	return Action{Kind: Screenshot, Zoom: part}
}

func onApp(kind Kind) form {
	return form{"app", func(n *document.Node) Action {
		app := n.Get("app").Required()
		if !capability.IsAppName(app.Text()) {
			app.Failf("%.80q is not an app: write its program's name, with no path and no arguments", app.Text())
		}
		return Action{Kind: kind, App: app.Text()}
	}}
}
