package action

import (
	"image"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/wire/screen"
)

// X's buttons.
const (
	left = iota + 1
	middle
	right
	wheelUp
	wheelDown
	wheelLeft
	wheelRight
	back
	forward
)

const (
	// dragPause lets an app see a drag as more than a click.
	dragPause = 20 * time.Millisecond
	// A held key repeats as on a keyboard, but with a check each time.
	repeatDelay, repeatInterval = 500 * time.Millisecond, 40 * time.Millisecond
)

func clicks(button byte, count int) []screen.Event {
	return slices.Repeat([]screen.Event{{Button: button, Down: true}, {Button: button}}, count)
}

func presses(keysyms []uint32) (events []screen.Event) {
	for _, keysym := range keysyms {
		events = append(events, screen.Event{Keysym: keysym, Down: true})
	}
	return events
}

func releases(keysyms []uint32) (events []screen.Event) {
	for _, keysym := range slices.Backward(keysyms) {
		events = append(events, screen.Event{Keysym: keysym})
	}
	return events
}

// around holds keys down for the length of some events.
func around(keysyms []uint32, events []screen.Event) []screen.Event {
	return slices.Concat(presses(keysyms), events, releases(keysyms))
}

func pointing(at *image.Point, held []uint32, events []screen.Event) Action {
	return Action{Kind: Pointing, Strokes: []Stroke{{At: at, Events: around(held, events)}}}
}

func dragging(path []*image.Point, held []uint32) Action {
	strokes := []Stroke{{At: path[0], Events: append(presses(held), screen.Event{Button: left, Down: true})}}
	for _, at := range path[1:] {
		strokes = append(strokes, Stroke{After: dragPause, At: at})
	}
	drop := Stroke{After: dragPause, At: path[len(path)-1], Events: append([]screen.Event{{Button: left}}, releases(held)...)}
	return Action{Kind: Pointing, Strokes: append(strokes, drop)}
}

func holding(keysyms []uint32, duration time.Duration) Action {
	strokes := []Stroke{{Events: presses(keysyms)}}
	var again []screen.Event
	if last := keysyms[max(len(keysyms)-1, 0):]; !slices.ContainsFunc(last, IsModifier) {
		again = append(releases(last), presses(last)...)
	}
	for at := repeatInterval; at < duration; at += repeatInterval {
		check := Stroke{After: repeatInterval}
		if at >= repeatDelay {
			check.Events = again
		}
		strokes = append(strokes, check)
	}
	rest := duration - time.Duration(len(strokes)-1)*repeatInterval
	return Action{Kind: Typing, Strokes: append(strokes, Stroke{After: rest, Events: releases(keysyms)})}
}

// typing ends a stroke at each line's end, which may bring up another window.
func typing(n *document.Node) Action {
	field, action := n.Get("text").Required(), Action{Kind: Typing}
	if utf8.RuneCountInString(field.Text()) > MaxText {
		field.Failf("has more than %d characters", MaxText)
		return action
	}
	for line := range strings.Lines(strings.ReplaceAll(field.Text(), "\r\n", "\n")) {
		for characters := range slices.Chunk([]rune(line), screen.MaxKeys) {
			var stroke Stroke
			for _, character := range characters {
				keysym, isTypable := keysymOf(character)
				if !isTypable {
					field.Failf("%U cannot be typed; press a key for it", character)
				}
				stroke.Events = append(stroke.Events, around([]uint32{keysym}, nil)...)
			}
			action.Strokes = append(action.Strokes, stroke)
		}
	}
	return action
}
