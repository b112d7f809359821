// Package xfilter stands between apps and an X server, which trusts every client with all the others.
// It passes only requests that it knows, on the app's own windows and pixmaps, and knows an app by the socket that it came in on.
package xfilter

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
)

const (
	// maxClients keeps one app from taking all of the server's 256.
	maxClients = 32
	// maxTransfers bounds the answers that an app may owe to pastes.
	maxTransfers = 1024
)

var order = binary.LittleEndian

// Display is what the filter must know of the server. Windows and atoms are by their numbers.
type Display struct {
	Dial   func() (net.Conn, error)
	IDMask uint32
	// Blank is never mapped and has no property. It stands in for windows that are not the app's.
	Root, Blank, Manager uint32
	// Extensions has the major opcodes of the Extensions.
	Extensions       map[byte]string
	ManagerSelection uint32
	Clipboards       []uint32
	// Messages are those that an app may send the window manager about its own windows. Ping is about the root.
	Messages []uint32
	Ping     uint32
	// MayPaste decides whether an app may answer another's request for one of the Clipboards. to is empty if that is no app.
	MayPaste func(from, to string) bool
	// Decline answers a SelectionRequest event in place of the app that it was for.
	Decline func(event []byte)
}

// Filter serves the apps of one display.
type Filter struct {
	display Display

	mu sync.Mutex
	// clients are by the base of their resource IDs.
	clients     map[uint32]*client
	connections map[string]int
	// grabbers have asked for a grab at some time.
	grabbers map[string]bool
	// used are the apps that the present step has launched, focused or given input.
	used      map[string]bool
	transfers map[transfer]bool
}

// transfer lets an app write one property of another's window. With no property, it may send that window the notice.
type transfer struct {
	from             string
	window, property uint32
}

// New returns a filter with no client.
func New(display Display) *Filter {
	return &Filter{
		display: display, clients: map[uint32]*client{}, connections: map[string]int{},
		grabbers: map[string]bool{}, used: map[string]bool{}, transfers: map[transfer]bool{},
	}
}

// Owner returns the app that made a resource, or "".
func (f *Filter) Owner(id uint32) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c := f.clients[id&^f.display.IDMask]; c != nil {
		return c.app
	}
	return ""
}

func mark[K comparable](f *Filter, set map[K]bool, key K) {
	f.mu.Lock()
	defer f.mu.Unlock()
	set[key] = true
}

func has[K comparable](f *Filter, set map[K]bool, key K) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return set[key]
}

// MayHoldGrab reports whether the app has ever asked for the pointer or the keyboard.
func (f *Filter) MayHoldGrab(app string) bool { return has(f, f.grabbers, app) }

// Use lets an app copy, and ask to paste, until Reset.
func (f *Filter) Use(app string) { mark(f, f.used, app) }

// IsUsed reports whether Use has named the app since Reset.
func (f *Filter) IsUsed(app string) bool { return has(f, f.used, app) }

// Reset ends what a step has allowed.
func (f *Filter) Reset() {
	f.mu.Lock()
	defer f.mu.Unlock()
	clear(f.used)
	clear(f.transfers)
}

// client is one connection of an app's.
type client struct {
	*Filter
	app string
}

func (f *Filter) count(app string, change int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.connections[app] += change
	return f.connections[app]
}

// Serve relays one connection of an app's until either side ends it.
func (f *Filter) Serve(app string, conn net.Conn) {
	defer conn.Close()
	defer f.count(app, -1)
	if f.count(app, 1) > maxClients || readGreeting(conn) != nil {
		return
	}
	server, err := f.display.Dial()
	if err != nil {
		return
	}
	defer server.Close()
	welcome, err := greet(server)
	if err != nil {
		return
	}
	c, base := &client{f, app}, order.Uint32(welcome[12:])
	f.mu.Lock()
	f.clients[base] = c
	f.mu.Unlock()
	// The server gives the base to another client once this connection is closed.
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.clients[base] == c {
			delete(f.clients, base)
		}
	}()
	if _, err := conn.Write(welcome); err != nil {
		return
	}
	ended := make(chan error, 2)
	go func() { ended <- c.passRequests(conn, server) }()
	go func() { ended <- c.passAnswers(server, conn) }()
	<-ended
}

func padded(n int) int { return (n + 3) &^ 3 }

func readGreeting(app io.Reader) error {
	head := make([]byte, 12)
	if _, err := io.ReadFull(app, head); err != nil || head[0] != 'l' {
		return errors.New("the client is not little-endian")
	}
	_, err := io.CopyN(io.Discard, app, int64(padded(int(order.Uint16(head[6:])))+padded(int(order.Uint16(head[8:])))))
	return err
}

func greet(server io.ReadWriter) ([]byte, error) {
	if _, err := server.Write([]byte{'l', 0, 11, 0, 0, 0, 0, 0, 0, 0, 0, 0}); err != nil {
		return nil, err
	}
	welcome := make([]byte, 8)
	if _, err := io.ReadFull(server, welcome); err != nil || welcome[0] != 1 {
		return nil, errors.New("the server took no more clients")
	}
	welcome = slices.Concat(welcome, make([]byte, 4*int(order.Uint16(welcome[6:]))))
	_, err := io.ReadFull(server, welcome[8:])
	return welcome, err
}

// flushing sends what has been written before it waits for more to read.
type flushing struct {
	io.Reader
	output *bufio.Writer
}

func (f flushing) Read(data []byte) (int, error) {
	if err := f.output.Flush(); err != nil {
		return 0, err
	}
	return f.Reader.Read(data)
}

func buffered(from io.Reader, to io.Writer) (*bufio.Reader, *bufio.Writer) {
	output := bufio.NewWriterSize(to, 64<<10)
	return bufio.NewReaderSize(flushing{from, output}, 64<<10), output
}

// passRequests sends one request for each that it reads, so that both sides count alike.
func (c *client) passRequests(app io.Reader, server io.Writer) error {
	input, output := buffered(app, server)
	var r request
	for {
		head, err := input.Peek(4)
		if err != nil {
			return err
		}
		size := 4 * int(order.Uint16(head[2:]))
		if size == 0 {
			return errors.New("BIG-REQUESTS is not offered")
		}
		r = slices.Grow(r[:0], size)[:size]
		if _, err := io.ReadFull(input, r); err != nil {
			return err
		}
		if _, err := output.Write(c.screen(r)); err != nil {
			return err
		}
	}
}

func (c *client) passAnswers(server io.Reader, app io.Writer) error {
	const reply, selectionRequest, genericEvent = 1, 30, 35
	input, output := buffered(server, app)
	message := make([]byte, 32)
	for {
		if _, err := io.ReadFull(input, message); err != nil {
			return err
		}
		if message[0] == selectionRequest && !c.mayAnswer(message) {
			c.display.Decline(message)
			continue
		}
		_, err := output.Write(message)
		if err == nil && (message[0] == reply || message[0]&0x7f == genericEvent) {
			_, err = io.CopyN(struct{ io.Writer }{output}, input, 4*int64(order.Uint32(message[4:])))
		}
		if err != nil {
			return err
		}
	}
}

// mayAnswer decides a paste, as its request reaches the app that has the selection.
func (c *client) mayAnswer(event request) bool {
	requestor, selection, property := event.at(12), event.at(16), event.at(24)
	to := c.Owner(requestor)
	if to == c.app {
		return true
	}
	if !slices.Contains(c.display.Clipboards, selection) || !c.IsUsed(c.app) || !c.display.MayPaste(c.app, to) {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.transfers) >= maxTransfers {
		clear(c.transfers)
	}
	c.transfers[transfer{c.app, requestor, property}], c.transfers[transfer{c.app, requestor, 0}] = true, true
	return true
}
