// Package action reads the computer-use actions of Anthropic's and OpenAI's models, and a few of Writ's own.
package action

import (
	"image"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/wire/screen"
)

// Limits on one request.
const (
	MaxActions = 64
	// MaxText is how many characters one action may type.
	MaxText = 10000
	// maxCount bounds repeats, wheel clicks, the points of a drag and seconds.
	maxCount = 100
)

// Kind is what an action does.
type Kind int

// The kinds.
const (
	Pointing Kind = iota
	Typing
	Wait
	Screenshot
	CursorPosition
	Windows
	Launch
	Focus
	ReadClipboard
	WriteClipboard
)

// Action is one action, whoever defined it.
type Action struct {
	// Name is as the caller wrote it.
	Name     string
	Kind     Kind
	Strokes  []Stroke
	Duration time.Duration
	Zoom     image.Rectangle
	App      string
	Text     string
}

// Stroke is the part of an action that is checked and injected as one act.
type Stroke struct {
	// After is a pause before it.
	After time.Duration
	// At is where the pointer goes first, if anywhere.
	At     *image.Point
	Events []screen.Event
}

// A form is the fields of one action, and how they are read.
type form struct {
	fields string
	read   func(*document.Node) Action
}

func plain(kind Kind) form {
	return form{"", func(*document.Node) Action { return Action{Kind: kind} }}
}

// Parse reads an action, or a list of them.
func Parse(data []byte) ([]Action, error) {
	return document.Read(data, screen.MaxActionBytes, func(root *document.Node) (actions []Action) {
		if root.Required().IsMapping() || root.IsScalar() {
			return []Action{read(root)}
		}
		for _, item := range root.Items(MaxActions) {
			actions = append(actions, read(item.Required()))
		}
		if len(actions) == 0 {
			root.Failf("the list has no action")
		}
		return actions
	})
}

func read(n *document.Node) Action {
	switch {
	case n.Get("type").Text() == "tool_use":
		// The block as Anthropic's API gives it. A toolset's has the action as its name.
		n.OnlyFields([]string{"type", "id", "name", "input", "caller", "toolset_name"})
		if input := n.Get("input").Required(); !input.Get("action").Given() {
			return readAs(anthropic, n.Get("name").Required(), input)
		}
		return readAs(anthropic, n.Get("input").Get("action"), n.Get("input"), "action")
	case n.Get("type").Given():
		return readAs(openAI, n.Get("type"), n, "type")
	}
	return readAs(anthropic, n.Get("action").Required(), n, "action")
}

func readAs(forms map[string]form, name, fields *document.Node, also ...string) Action {
	found, known := forms[name.Text()]
	if !known {
		name.Failf("%.40q is not one of %s", name.Text(), strings.Join(slices.Sorted(maps.Keys(forms)), ", "))
		return Action{}
	}
	fields.OnlyFields(append(also, strings.Fields(found.fields)...))
	action := found.read(fields)
	action.Name = name.Text()
	return action
}

func whole(n *document.Node, least, most int) int {
	number, err := strconv.ParseFloat(n.Required().Text(), 64)
	if err != nil || number != math.Trunc(number) || number < float64(least) || number > float64(most) {
		n.Failf("%.40q is not a whole number from %d to %d", n.Text(), least, most)
		return least
	}
	return int(number)
}

func point(x, y *document.Node) *image.Point {
	return &image.Point{whole(x, 0, screen.Width-1), whole(y, 0, screen.Height-1)}
}

func seconds(n *document.Node) time.Duration {
	return time.Duration(n.Required().Number(maxCount) * float64(time.Second))
}
