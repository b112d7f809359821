//go:build linux

package display

import (
	"errors"
	"slices"
	"time"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/xproto"

	"github.com/writ-sandbox/writ/internal/wire/screen"
)

const (
	shiftLeft, capsLock, numLock = 0xffe1, 0xffe5, 0xff7f
	// vendorKeysyms, such as those of media keys, are nothing that an action can name.
	vendorKeysyms = 0x10000000
	// spareRest is how long a spare key keeps its meaning. An app looks that up only when it gets to the event.
	spareRest = time.Second
)

type key struct {
	code      byte
	isShifted bool
}

type spare struct {
	code   byte
	keysym uint32
	used   time.Time
}

// keyboard finds the key for a keysym. What the layout lacks is put on a spare one.
type keyboard struct {
	layout map[uint32]key
	shift  byte
	// spares are in the order of their last use.
	spares []spare
}

func (k *keyboard) load(x *xgb.Conn) error {
	setup := xproto.Setup(x)
	mapping, err := xproto.GetKeyboardMapping(x, setup.MinKeycode, byte(setup.MaxKeycode-setup.MinKeycode+1)).Reply()
	if err != nil {
		return err
	}
	k.layout = map[uint32]key{}
	for i, levels := range slices.Collect(slices.Chunk(mapping.Keysyms, int(mapping.KeysymsPerKeycode))) {
		code := byte(setup.MinKeycode) + byte(i)
		if i > 0 && !slices.ContainsFunc(levels, func(keysym xproto.Keysym) bool { return keysym != 0 && keysym < vendorKeysyms }) {
			k.spares = append(k.spares, spare{code: code})
			continue
		}
		for level, keysym := range levels[:min(2, len(levels))] {
			if _, known := k.layout[uint32(keysym)]; !known {
				k.layout[uint32(keysym)] = key{code, level == 1}
			}
		}
	}
	if k.shift = k.layout[shiftLeft].code; len(k.spares) < screen.MaxKeys {
		return errors.New("the X server's keyboard layout has too few spare keys")
	}
	return nil
}

// awaitSpares returns when one injection cannot take a key that has not rested.
func (k *keyboard) awaitSpares() { time.Sleep(spareRest - time.Since(k.spares[screen.MaxKeys-1].used)) }

func (k *keyboard) find(x *xgb.Conn, keysym uint32) key {
	if found, known := k.layout[keysym]; known {
		return found
	}
	at := slices.IndexFunc(k.spares, func(s spare) bool { return s.keysym == keysym })
	if at < 0 {
		at = 0
		both := []xproto.Keysym{xproto.Keysym(keysym), xproto.Keysym(keysym)}
		xproto.ChangeKeyboardMapping(x, 1, xproto.Keycode(k.spares[at].code), 2, both)
	}
	code := k.spares[at].code
	k.spares = append(slices.Delete(k.spares, at, at+1), spare{code, keysym, time.Now()})
	return key{code: code}
}
