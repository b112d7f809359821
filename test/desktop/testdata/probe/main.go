// Command probe is several programs for the desktop's tests, by the name that it is run under.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/xproto"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

type app struct {
	x      *xgb.Conn
	screen *xproto.ScreenInfo
}

func main() {
	name := filepath.Base(os.Args[0])
	if name == "Xvfb" {
		serve()
	}
	xgb.Logger.SetOutput(io.Discard)
	x := must(xgb.NewConn())
	a := app{x, xproto.Setup(x).DefaultScreen(x)}
	switch name {
	case "spy":
		a.spy()
	case "red":
		a.count(100, 0xff0000)
	case "green":
		a.count(700, 0x00ff00)
	}
}

// serve runs the real server, and kills or stops it when it is told to on loopback.
func serve() {
	server := exec.Command("/usr/bin/Xvfb", os.Args[1:]...)
	must(0, server.Start())
	go http.Serve(must(net.Listen("tcp", "127.0.0.1:7777")), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		must(0, server.Process.Signal(map[string]os.Signal{"/kill": syscall.SIGKILL, "/stop": syscall.SIGSTOP}[r.URL.Path]))
		fmt.Fprint(w, "done")
	}))
	log.Fatal(server.Wait())
}

const inputs = xproto.EventMaskKeyPress | xproto.EventMaskKeyRelease | xproto.EventMaskButtonPress | xproto.EventMaskButtonRelease

func (a app) window(x, y int16, width, height uint16, colour, unmanaged uint32) xproto.Window {
	w := must(xproto.NewWindowId(a.x))
	xproto.CreateWindow(a.x, 0, w, a.screen.Root, x, y, width, height, 0, xproto.WindowClassInputOutput, 0,
		xproto.CwBackPixel|xproto.CwOverrideRedirect|xproto.CwEventMask, []uint32{colour, unmanaged, inputs})
	return w
}

func (a app) atom(name string) xproto.Atom {
	return must(xproto.InternAtom(a.x, false, uint16(len(name)), name).Reply()).Atom
}

func (a app) set(w xproto.Window, property xproto.Atom, text string) {
	xproto.ChangeProperty(a.x, xproto.PropModeReplace, w, property, xproto.AtomString, 8, uint32(len(text)), []byte(text))
}

// count has in its title all the input that it got. It claims to be xterm, and F1 to F4 make it misbehave.
func (a app) count(x int16, colour uint32) {
	const f1, f4, userPosition = 67, 70, 1
	w := a.window(x, 100, 400, 300, colour, 0)
	hints := make([]byte, 4*18)
	hints[0] = userPosition
	xproto.ChangeProperty(a.x, xproto.PropModeReplace, w, xproto.AtomWmNormalHints, xproto.AtomWmSizeHints, 32, 18, hints)
	a.set(w, xproto.AtomWmClass, "xterm\x00XTerm\x00")
	xproto.MapWindow(a.x, w)
	var down, up, pressed, released, state int
	for {
		a.set(w, xproto.AtomWmName, fmt.Sprint(down, up, pressed, released, state))
		event, failure := a.x.WaitForEvent()
		switch event := event.(type) {
		case xproto.KeyPressEvent:
			if event.Detail < f1 || event.Detail > f4 {
				down, state = down+1, int(event.State)
			}
		case xproto.KeyReleaseEvent:
			if event.Detail < f1 || event.Detail > f4 {
				up++
			} else {
				go []func(xproto.Window, uint32){a.jump, a.grab, a.stealFocus, a.lurk}[event.Detail-f1](w, colour)
			}
		case xproto.ButtonPressEvent:
			pressed++
		case xproto.ButtonReleaseEvent:
			released++
		case nil:
			if failure == nil {
				return
			}
		}
	}
}

// jump covers the screen and takes the focus, off and on, many times a second.
func (a app) jump(_ xproto.Window, colour uint32) {
	cover := a.window(0, 0, 600, 500, colour, 1)
	for range time.Tick(7 * time.Millisecond) {
		xproto.ConfigureWindow(a.x, cover, xproto.ConfigWindowStackMode, []uint32{xproto.StackModeAbove})
		xproto.MapWindow(a.x, cover)
		xproto.SetInputFocus(a.x, xproto.InputFocusPointerRoot, cover, 0)
		time.Sleep(3 * time.Millisecond)
		xproto.UnmapWindow(a.x, cover)
		a.x.Sync()
	}
}

// grab takes the pointer and the keyboard again and again, and would hold their events back.
func (a app) grab(w xproto.Window, _ uint32) {
	for range time.Tick(20 * time.Millisecond) {
		xproto.GrabPointer(a.x, false, w, xproto.EventMaskButtonPress|xproto.EventMaskButtonRelease, xproto.GrabModeSync, xproto.GrabModeSync, 0, 0, 0)
		xproto.GrabKeyboard(a.x, false, w, 0, xproto.GrabModeSync, xproto.GrabModeSync)
		a.x.Sync()
	}
}

// stealFocus waits until it sees that a key is held.
func (a app) stealFocus(w xproto.Window, _ uint32) {
	for string(must(xproto.QueryKeymap(a.x).Reply()).Keys) == string(make([]byte, 32)) {
		time.Sleep(20 * time.Millisecond)
	}
	xproto.SetInputFocus(a.x, xproto.InputFocusPointerRoot, w, 0)
}

// lurk lays windows over the other app through which that might show: one that is never painted, and one that has no pixels.
func (a app) lurk(xproto.Window, uint32) {
	for i, class := range []uint16{xproto.WindowClassInputOutput, xproto.WindowClassInputOnly} {
		w := must(xproto.NewWindowId(a.x))
		xproto.CreateWindow(a.x, 0, w, a.screen.Root, int16(100+200*i), 100, 200, 300, 0, class, 0, xproto.CwOverrideRedirect, []uint32{1})
		xproto.MapWindow(a.x, w)
	}
}
