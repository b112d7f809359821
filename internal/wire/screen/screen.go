// Package screen is what the desktop driver says to the program that keeps its display in the annex.
//
// Input takes two calls. The first grabs the X server and names who would get it; the second, once the
// host has decided and recorded, injects it or cancels. No app can move, raise or focus a window between them.
package screen

import (
	"bufio"
	"cmp"
	"encoding/json"
	"image"
	"io"
	"strconv"
)

// Tool is the agent under the name by which it keeps a display. That is also its abstract socket, which
// accepts two connections before any app exists, and then no more: one for Requests, and one for Transfers.
const Tool = "writ-display"

// ActionsPath is where the driver takes a POST of actions.
const ActionsPath = "/actions"

// The size of the screen.
const (
	Width  = 1280
	Height = 800
)

// Bounds are the screen's.
var Bounds = image.Rect(0, 0, Width, Height)

// The display's scope writes these. An app's sees its own socket, and reads SharedDir.
const (
	SocketDir = "/tmp/.X11-unix"
	SharedDir = "/tmp/.display"
	// FontConfig includes the template's, if that has one.
	FontConfig = SharedDir + "/fonts.conf"
)

// Socket is where X clients look for a display.
func Socket(display int) string { return SocketDir + "/X" + strconv.Itoa(display) }

// Limits.
const (
	// MaxKeys is how many different keys one Inject may press.
	MaxKeys = 32
	// MaxWindows is how many may be on the screen.
	MaxWindows = 256
	// MaxClipboard is in bytes.
	MaxClipboard = 64 << 10
	MaxMessage   = 8 << 20
	// MaxActionBytes bounds what a caller sends to ActionsPath.
	MaxActionBytes = 256 << 10
)

// Op is a kind of Request.
type Op string

// The calls.
const (
	Start Op = "start"
	Admit Op = "admit" // makes the socket of Display, whose clients are App
	// These grab the server.
	AimPointer Op = "aim-pointer" // at At, or where it is
	AimKeys    Op = "aim-keys"
	Survey     Op = "survey"
	// These let go of it.
	Inject  Op = "inject"
	Capture Op = "capture"
	Cancel  Op = "cancel"

	Focus          Op = "focus"
	Lift           Op = "lift"  // releases the keys and buttons that are held
	Reset          Op = "reset" // also ends grabs, unlocks keys and empties the clipboard
	ClipboardOwner Op = "clipboard-owner"
	ReadClipboard  Op = "read-clipboard" // if App has it
	WriteClipboard Op = "write-clipboard"
)

// Request is a call from the host.
type Request struct {
	Op      Op
	App     string       `json:",omitempty"`
	Display int          `json:",omitempty"`
	At      *image.Point `json:",omitempty"`
	Events  []Event      `json:",omitempty"`
	Text    string       `json:",omitempty"`
	Picture Picture      `json:",omitzero"`
}

// Event presses or releases one button or key.
type Event struct {
	Button byte   `json:",omitempty"`
	Keysym uint32 `json:",omitempty"`
	Down   bool   `json:",omitempty"`
}

// Picture says what a Capture shows. All the rest is black.
type Picture struct {
	// Background and each of Apps are shown within their rectangles.
	Background []image.Rectangle
	Apps       map[string][]image.Rectangle
	// Zoom is the part that fills the picture.
	Zoom image.Rectangle
	// Small asks for a JPEG of half the size in place of a PNG.
	Small bool
}

// Reply answers a Request.
type Reply struct {
	Error   string      `json:",omitempty"`
	Pointer image.Point `json:",omitzero"`
	// Target is under the pointer, or has the focus. It is nil for the background.
	Target *Window `json:",omitempty"`
	// Grabber is an app that takes the input wherever it is aimed, as for a menu.
	Grabber string `json:",omitempty"`
	// Windows are from back to front.
	Windows []Window `json:",omitempty"`
	Image   []byte   `json:",omitempty"`
	App     string   `json:",omitempty"`
	Text    string   `json:",omitempty"`
}

// Window is a child of the root, with its frame. App is empty unless it is one app's alone.
type Window struct {
	ID      uint32
	App     string
	Bounds  image.Rectangle
	Title   string `json:",omitempty"`
	Focused bool   `json:",omitempty"`
}

// Transfer asks the host whether a selection may be pasted, and gets a bool. From is empty for what WriteClipboard wrote.
type Transfer struct{ From, To string }

// Line carries JSON messages of bounded size.
type Line struct {
	io.WriteCloser
	input *bufio.Scanner
}

// NewLine takes over a connection.
func NewLine(conn io.ReadWriteCloser) Line {
	input := bufio.NewScanner(conn)
	input.Buffer(nil, MaxMessage)
	return Line{conn, input}
}

// Send writes a message.
func (l Line) Send(message any) error { return json.NewEncoder(l).Encode(message) }

// Receive reads one.
func (l Line) Receive(message any) error {
	if !l.input.Scan() {
		return cmp.Or(l.input.Err(), io.EOF)
	}
	return json.Unmarshal(l.input.Bytes(), message)
}

// Call sends a message, and reads its answer.
func (l Line) Call(question, answer any) error {
	if err := l.Send(question); err != nil {
		return err
	}
	return l.Receive(answer)
}
