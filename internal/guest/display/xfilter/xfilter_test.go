package xfilter

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
)

const (
	root, blank              = 0x100, 0x200001
	mine, theirs             = 0x400001, 0x600001
	clipboard, state, render = 300, 301, 139
)

func twoApps() (own, other *client) {
	f := New(Display{
		IDMask: 0x1fffff, Root: root, Blank: blank, Extensions: map[byte]string{render: "RENDER"},
		Clipboards: []uint32{clipboard}, Messages: []uint32{state}, MayPaste: func(_, to string) bool { return to == "other" },
	})
	own, other = &client{f, "own"}, &client{f, "other"}
	f.clients[mine-1], f.clients[theirs-1] = own, other
	return own, other
}

func encode(major, minor byte, words ...uint32) request {
	r := order.AppendUint16([]byte{major, minor}, uint16(1+len(words)))
	for _, word := range words {
		r = order.AppendUint32(r, word)
	}
	return r
}

func passes(c *client, r request) bool { return bytes.Equal(c.screen(slices.Clone(r)), r) }

// Each request passes as it is with the app's own resource in the place of X, and not with another's.
func TestAnAppNamesOnlyItsOwnResources(t *testing.T) {
	const x, async = 0xffffffff, 0x0101
	for name, r := range map[string]request{
		"CreateWindow's parent":     encode(1, 0, mine, x, 0, 0, 0, 0, 0),
		"CreateWindow's background": encode(1, 0, mine, root, 0, 0, 0, 0, 1, x),
		"a window's border":         encode(2, 0, mine, 1<<1|1<<2, 7, x),
		"listening":                 encode(2, 0, x, 1<<11, 1),
		"reparenting":               encode(7, 0, x, mine, 0),
		"reparenting into":          encode(7, 0, mine, x, 0),
		"ChangeProperty":            encode(18, 0, x, 1, 1, 8, 0),
		"GetProperty":               encode(20, 0, x, 1, 0, 0, 9),
		"ConvertSelection":          encode(24, 0, x, clipboard, 1, 1, 0),
		"SendEvent":                 encode(25, 0, x, 1, 2, 0, 0, 0, 0, 0, 0, 0),
		"a message's window":        encode(25, 0, root, 1<<20, 33, x, state, 0, 0, 0, 0, 0),
		"GrabButton":                encode(28, 0, x, async<<16, 0, 0, 0),
		"confining":                 encode(26, 0, mine, async<<16, x, 0, 0),
		"GrabKeyboard":              encode(31, 0, x, 0, async),
		"SetInputFocus":             encode(42, 0, x, 0),
		"a context's tile":          encode(55, 0, mine, root, 1<<2|1<<10, 7, x),
		"a context's clip mask":     encode(56, 0, mine, 1<<19, x),
		"CopyArea":                  encode(62, 0, x, mine, mine, 0, 0, 0),
		"PutImage":                  encode(72, 2, x, mine, 0, 0, 0),
		"GetImage":                  encode(73, 2, x, 0, 0, 0),
		"CreatePicture":             encode(render, 4, mine, x, 0, 0),
		"an alpha map":              encode(render, 5, mine, 1<<1, x),
		"Composite's mask":          encode(render, 8, 0, mine, x, mine, 0, 0, 0, 0),
		"a change of glyph set":     encode(render, 23, 0, mine, mine, 0, mine, 0, 3, 0, 0, 255, 0, x),
	} {
		own, _ := twoApps()
		with := func(id uint32) request {
			return bytes.Replace(r, []byte{255, 255, 255, 255}, order.AppendUint32(nil, id), 1)
		}
		if !passes(own, with(mine)) || passes(own, with(theirs)) {
			t.Errorf("%s: its own passes: %v; another's: %v", name, passes(own, with(mine)), passes(own, with(theirs)))
		}
	}
}

func TestAnAppAnswersOnlyThePasteThatWasAllowed(t *testing.T) {
	const property = 400
	own, other := twoApps()
	asked := encode(30, 0, 0, mine, theirs, clipboard, 1, property, 0)
	answer := encode(18, 0, theirs, property, 1, 8, 0)
	if own.mayAnswer(asked) || passes(own, answer) || passes(own, encode(22, 0, mine, clipboard, 0)) {
		t.Error("an app that the step has left alone has the clipboard")
	}
	own.Use("own")
	own.Use("other")
	if !own.mayAnswer(asked) || !passes(own, answer) {
		t.Error("a paste that is allowed fails")
	}
	if passes(own, encode(18, 0, theirs, property+1, 1, 8, 0)) || other.mayAnswer(encode(30, 0, 0, theirs, mine, clipboard, 1, property, 0)) {
		t.Error("it allows more")
	}
	if own.Reset(); passes(own, answer) {
		t.Error("it outlasts the step")
	}
}

// The server must find the borders between requests where the filter did, or one could be hidden in another.
func TestAnyBytesGiveOneWholeRequestForEach(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	own, _ := twoApps()
	var input, output bytes.Buffer
	const count = 50000
	for range count {
		words := make([]uint32, random.IntN(14))
		for i := range words {
			words[i] = []uint32{0, 1, 3, 255, root, mine, mine, theirs, random.Uint32()}[random.IntN(9)]
		}
		input.Write(encode([]byte{render, byte(random.IntN(256))}[random.IntN(2)], byte(random.IntN(40)), words...))
	}
	if err := own.passRequests(&input, &output); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	found := 0
	for ; output.Len() > 0; found++ {
		if r := output.Next(4 * int(order.Uint16(output.Bytes()[2:]))); len(r) == 0 || r[0] > 127 && r[0] != render {
			t.Fatalf("%x was sent", r)
		}
	}
	if found != count {
		t.Errorf("%d requests became %d", count, found)
	}
	if err := own.passRequests(bytes.NewReader([]byte{127, 0, 0, 0, 2, 0, 0, 0}), &output); errors.Is(err, io.EOF) || output.Len() > 0 {
		t.Error("a request of the long form was sent")
	}
}
