package action

import (
	"image"
	"math"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/wire/screen"
)

// OpenAI's actions leave these to whoever performs them.
const (
	pixelsPerClick = 100
	defaultWait    = 2 * time.Second
)

// openAI has the actions of the Responses API's computer tool.
var openAI = map[string]form{
	"screenshot":   plain(Screenshot),
	"wait":         {"", func(*document.Node) Action { return Action{Kind: Wait, Duration: defaultWait} }},
	"move":         {"x y keys", func(n *document.Node) Action { return pointingAt(n, nil) }},
	"double_click": {"x y keys", func(n *document.Node) Action { return pointingAt(n, clicks(left, 2)) }},
	"click": {"x y button keys", func(n *document.Node) Action {
		name := n.Get("button").Required()
		button, known := map[string]byte{"left": left, "wheel": middle, "right": right, "back": back, "forward": forward}[name.Text()]
		if !known {
			name.Failf("%.40q is not one of left, right, wheel, back, forward", name.Text())
		}
		return pointingAt(n, clicks(button, 1))
	}},
	"scroll": {"x y scroll_x scroll_y keys", func(n *document.Node) Action {
		return pointingAt(n, append(wheel(n.Get("scroll_y"), wheelUp, wheelDown), wheel(n.Get("scroll_x"), wheelLeft, wheelRight)...))
	}},
	"drag": {"path keys", func(n *document.Node) Action {
		var path []*image.Point
		for _, item := range n.Get("path").Required().Items(maxCount) {
			item.OnlyFields([]string{"x", "y"})
			path = append(path, point(item.Get("x"), item.Get("y")))
		}
		if len(path) < 2 {
			n.Get("path").Failf("needs two points or more")
			return Action{}
		}
		return dragging(path, listedKeys(n))
	}},
	"type": {"text", typing},
	"keypress": {"keys", func(n *document.Node) Action {
		keysyms := listedKeys(n)
		if len(keysyms) == 0 {
			n.Get("keys").Failf("names no key")
		}
		return Action{Kind: Typing, Strokes: []Stroke{{Events: around(keysyms, nil)}}}
	}},
}

func pointingAt(n *document.Node, events []screen.Event) Action {
	return pointing(point(n.Get("x"), n.Get("y")), listedKeys(n), events)
}

func listedKeys(n *document.Node) []uint32 {
	var names []string
	for _, item := range n.Get("keys").Items(maxCombination) {
		names = append(names, item.Required().Text())
	}
	return together(n.Get("keys"), names)
}

// wheel gives any distance at least one click.
func wheel(distance *document.Node, negative, positive byte) []screen.Event {
	pixels, button := whole(distance, math.MinInt32, math.MaxInt32), positive
	if pixels < 0 {
		pixels, button = -pixels, negative
	}
	return clicks(button, min(max((pixels+pixelsPerClick/2)/pixelsPerClick, min(pixels, 1)), maxCount))
}
