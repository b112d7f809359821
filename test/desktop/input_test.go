//go:build clients && linux

package desktop_test

import (
	"bytes"
	"image"
	"image/jpeg"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/client"
)

// The apps red and green are 400x300, at (100, 100) and (700, 100). Both claim to be xterm.
const (
	clickRed   = `{action: left_click, coordinate: [300, 250]}`
	clickGreen = `{action: left_click, coordinate: [900, 250]}`
	typeX      = `{action: type, text: x}`
)

func twoApps(t *testing.T) desk {
	d := newDesk(t)
	s := d.step(t, everything+" red,green")
	s.launch("red")
	s.launch("green")
	s.close()
	return d
}

func (d desk) expectInput(t *testing.T, app string, wanted input) {
	t.Helper()
	s := d.step(t, "screenshot "+app)
	s.awaitInput(app, wanted)
	s.close()
}

func TestC11OnlyTheGrantedAppIsReached(t *testing.T) {
	d := twoApps(t)
	t.Run("input, and its record", func(t *testing.T) {
		s := d.step(t, "pointer,keyboard,screenshot red,xterm")
		equal(t, "needs", needs(s.fails("not_granted", typeX)), "[keyboard] [green]")
		denied := s.fails("not_granted", `[%s, {action: type, text: hunter}, %s, %s]`, clickRed, clickGreen, typeX)
		equal(t, "needs", needs(denied), "[pointer] [green]")
		equal(t, "which", strings.HasPrefix(denied.Detail, "action 3 of 4"), true)
		_ = s.fails("not_granted", `{action: focus, app: green}`)
		entries := s.entries()
		equal(t, "ledger", summary(entries), "denial keyboard green type; use pointer red left_click; use keyboard red type; denial pointer green left_click; denial pointer green focus")
		evidence, err := jpeg.Decode(bytes.NewReader(entries[0].Screenshot))
		must(t, err)
		if extent(evidence, red).Empty() || !extent(evidence, green).Empty() {
			t.Error("a denial's screenshot must show what the step may see, and no more")
		}
		d.expectInput(t, "red", input{6, 6, 1, 1, 0})
	})
	t.Run("each action is granted by itself", func(t *testing.T) {
		s := d.step(t, "launch red")
		for _, action := range []string{clickRed, typeX, `{type: screenshot}`, `{action: windows}`, `{action: cursor_position}`, `{action: read_clipboard}`, `{action: write_clipboard, text: x}`, `{action: launch, app: green}`} {
			_ = s.fails("not_granted", "%s", action)
		}
		s.close()
		s = d.step(t, "pointer red")
		_ = s.fails("not_granted", `{action: left_click, coordinate: [300, 250], text: ctrl+a}`)
		s.do(`{action: left_click, coordinate: [300, 250], text: shift}`)
		s.close()
		d.expectInput(t, "red", input{7, 7, 2, 2, 0})
	})
	t.Run("frames, the background, drags and the wheel", func(t *testing.T) {
		s := d.step(t, "pointer,keyboard,screenshot red")
		for _, action := range []string{
			`{action: left_click, coordinate: [1092, 110]}`, // green's button to close it
			`{action: right_click, coordinate: [600, 700]}`,
			`{type: scroll, x: 900, y: 250, scroll_x: 0, scroll_y: 100}`,
			`{type: move, x: 900, y: 250}`,
			`{action: left_click_drag, start_coordinate: [300, 250], coordinate: [900, 250]}`,
			`{action: left_click_drag, start_coordinate: [900, 250], coordinate: [300, 250]}`,
			`{type: drag, path: [{x: 300, y: 250}, {x: 900, y: 250}, {x: 310, y: 250}]}`,
		} {
			_ = s.fails("not_granted", "%s", action)
		}
		// The window manager has no shortcuts, so the app gets them.
		s.do(`{action: key, text: alt+Tab super+d}`)
		s.awaitInput("red", input{11, 11, 2, 2, 64})
		// A busy window manager merges moves, so the button is held until it has followed.
		for _, y := range [][2]int{{110, 60}, {60, 110}} {
			s.do(`[{action: mouse_move, coordinate: [300, %d]}, {action: left_mouse_down}]`, y[0])
			eventually(t, "the window moves by its title", func() bool {
				s.do(`[{action: mouse_move, coordinate: [300, %d]}, {action: mouse_move, coordinate: [300, %d]}]`, y[1]+1, y[1])
				return s.window("red").Y == y[1]-10
			})
			s.do(`{action: left_mouse_up}`)
		}
	})
	t.Run("screenshots", func(t *testing.T) {
		s := d.step(t, "screenshot red")
		picture := s.picture(`{action: screenshot}`)
		equal(t, "red", extent(picture, red).Size(), image.Pt(400, 300))
		equal(t, "green", extent(picture, green), image.Rectangle{})
		equal(t, "its frame", picture.At(900, 105), picture.ColorModel().Convert(black))
		equal(t, "windows", len(s.do(`{action: windows}`).Windows), 1)
		zoomed := s.picture(`{action: zoom, region: [300, 200, 940, 300]}`)
		if zoomed.Bounds().Size() != image.Pt(1280, 200) || extent(zoomed, red).Empty() || !extent(zoomed, green).Empty() {
			t.Errorf("the zoom is %v, with green at %v", zoomed.Bounds(), extent(zoomed, green))
		}
	})
	t.Run("a region", func(t *testing.T) {
		s := d.step(t, `screenshot,pointer,keyboard red region={"x":200,"y":200,"width":101,"height":100}`)
		equal(t, "red", extent(s.picture(`{action: screenshot}`), red), image.Rect(200, 200, 301, 300))
		equal(t, "title", s.do(`{action: windows}`).Windows[0].Title, "")
		s.do(clickRed)
		equal(t, "needs", *s.fails("not_granted", `{action: left_click, coordinate: [301, 250]}`).Needs[0].Region, client.Region{X: 301, Y: 250, Width: 1, Height: 1})
		_ = s.fails("not_granted", typeX)
	})
	t.Run("launching", func(t *testing.T) {
		s := d.step(t, "launch,pointer *")
		_ = s.fails("forbidden", `{action: launch, app: xeyes}`)
		_ = s.fails("not_found", `{action: launch, app: writ}`)
		_ = s.fails("conflict", `{action: launch, app: "false"}`)
		_ = s.fails("invalid_request", `{action: launch, app: /usr/bin/xterm}`)
		_ = s.fails("invalid_request", `{action: launch, app: xterm, args: [-e, id]}`)
	})
	d.expectInput(t, "green", input{})
	t.Run("nothing shows through an app's windows", func(t *testing.T) {
		s := d.step(t, "screenshot,pointer,keyboard green")
		s.do(`[{action: focus, app: green}, {action: key, text: F4}]`)
		eventually(t, "it lurks", func() bool { return len(s.do(`{action: windows}`).Windows) == 2 })
		equal(t, "red", extent(s.picture(`{action: screenshot}`), red), image.Rectangle{})
	})
}

func (d desk) provokeGreen(t *testing.T, key string) {
	s := d.step(t, "pointer,keyboard green")
	s.do(`[{action: focus, app: green}, {action: key, text: %s}]`, key)
	s.close()
}

func TestC11AnotherAppCannotTakeTheInput(t *testing.T) {
	d := twoApps(t)
	t.Run("by the focus, while a key is held", func(t *testing.T) {
		d.provokeGreen(t, "F3")
		s := d.step(t, "pointer,keyboard red")
		_ = s.fails("not_granted", `[%s, {action: hold_key, text: x, duration: 60}]`, clickRed)
		s.close()
		d.expectInput(t, "green", input{})
	})
	t.Run("by a grab", func(t *testing.T) {
		d.provokeGreen(t, "F2")
		s := d.step(t, "pointer,keyboard,screenshot red")
		wanted := s.inputOf("red")
		for range 5 {
			s.do(`[{action: wait, duration: 0.05}, %s, %s]`, clickRed, typeX)
		}
		s.awaitInput("red", input{wanted.down + 5, wanted.up + 5, wanted.pressed + 5, wanted.released + 5, 0})
		s.close()
		d.expectInput(t, "green", input{})
	})
}

func TestC11AWindowThatJumpsInFrontGetsNothing(t *testing.T) {
	d := twoApps(t)
	d.provokeGreen(t, "F1")
	s := d.step(t, "pointer,keyboard,screenshot red")
	var clicked, typed, refused int
	eventually(t, "enough input gets through, and enough is refused", func() bool {
		for action, count := range map[string]*int{clickRed: &clicked, typeX: &typed} {
			if _, err := s.try("%s", action); err == nil {
				*count++
			} else if code := client.ErrorCode(err); code == "not_granted" || code == "conflict" {
				refused++
			} else {
				t.Fatal(err)
			}
		}
		// On a busy machine the focus is gone again before any key arrives.
		return clicked+typed >= 15 && refused >= 15
	})
	s.awaitInput("red", input{typed, typed, clicked, clicked, 0})
	s.close()
	d.expectInput(t, "green", input{})
}

func TestC7RevocationLiftsKeysAndButtons(t *testing.T) {
	d := twoApps(t)
	for name, c := range map[string]struct {
		actions string
		most    int
	}{
		"a held key and button": {`[` + clickRed + `, {action: left_mouse_down}, {action: key, text: Caps_Lock}, {action: hold_key, text: ctrl+x, duration: 100}]`, 2000},
		"a long text":           {`[` + clickRed + `, {action: type, text: ` + ideographs(9000) + `}]`, 8000},
		"a drag":                {`[` + strings.Repeat(`{type: drag, keys: [SHIFT], path: [`+strings.Repeat(`{x: 300, y: 250}, `, 100)+`]}, `, 30) + `]`, 29},
	} {
		t.Run(name, func(t *testing.T) {
			s := d.step(t, "pointer,keyboard,screenshot red")
			before, ended := s.inputOf("red"), make(chan error)
			go func() {
				_, err := s.try("%s", c.actions)
				ended <- err
			}()
			// Actions take turns, so the ledger is what tells that this one has begun.
			eventually(t, "it begins", func() bool { return s.hasRecorded("hold_key", "type", "drag") })
			_, err := server.Admin.RevokeStep(t.Context(), s.id)
			must(t, err)
			equal(t, "the call", client.ErrorCode(<-ended), "step_ended")

			s = d.step(t, "keyboard,screenshot red")
			var got input
			eventually(t, "all is released", func() bool {
				got = s.inputOf("red")
				return got.down > before.down && got.down == got.up && got.pressed == got.released
			})
			equal(t, "it was cut short", got.down-before.down <= c.most, true)
			s.do(typeX)
			eventually(t, "no modifier or button is left", func() bool { after := s.inputOf("red"); return after.down > got.down && after.state == 0 })
		})
	}
}

// ideographs are all different, and none is on a keyboard.
func ideographs(count int) string {
	var text strings.Builder
	for i := range count {
		text.WriteRune(0x4e00 + rune(i))
	}
	return text.String()
}
