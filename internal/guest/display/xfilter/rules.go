package xfilter

import (
	"math/bits"
	"slices"
)

// request is as it is on the wire. Offsets are those of the protocol's encoding, in bytes.
type request []byte

func (r request) at(offset int) uint32 { return order.Uint32(r[offset:]) }

func (r request) set(offset int, value uint32) { order.PutUint32(r[offset:], value) }

// A rule says when a request may pass.
type rule struct {
	// size is the least that check reads.
	size int
	// own are the offsets of resources that must be the app's, or None.
	own []int
	// mask is the offset of a value list's mask. The values for the bits of ownValues are like own.
	mask      int
	ownValues uint32
	// check may also amend the request.
	check func(*client, request) bool
	// replies makes a refusal an error. Any other request is just dropped, since most apps end at an error.
	replies bool
}

var (
	anything = rule{}
	dropped  = rule{check: func(*client, request) bool { return false }}
	// What is sent in place of a request that does not pass.
	noOperation = request{127, 0, 1, 0}
	badRequest  = request{0, 0, 1, 0}
)

func own(offsets ...int) rule { return rule{own: offsets} }

// each gives one rule to many opcodes.
func each(rules map[byte]rule, shared rule, opcodes ...byte) {
	for _, opcode := range opcodes {
		rules[opcode] = shared
	}
}

// screen returns what is sent for a request.
func (c *client) screen(r request) request {
	found, known := coreRules[r[0]]
	if name, isExtension := c.display.Extensions[r[0]]; isExtension {
		found, known = Extensions[name][r[1]]
	}
	switch {
	case !known, !found.fits(r):
		return badRequest
	case found.allows(c, r):
		return r
	case found.replies:
		return badRequest
	}
	return noOperation
}

func (u rule) fits(r request) bool {
	if len(r) < u.size || slices.ContainsFunc(u.own, func(offset int) bool { return len(r) < offset+4 }) {
		return false
	}
	return u.mask == 0 || len(r) >= u.mask+4 && len(r) == u.mask+4+4*bits.OnesCount32(r.at(u.mask))
}

func (u rule) allows(c *client, r request) bool {
	for _, offset := range u.own {
		if id := r.at(offset); id != 0 && !c.owns(id) {
			return false
		}
	}
	for bit := uint32(1); bit <= u.ownValues; bit <<= 1 {
		if mask := r.at(u.mask); mask&u.ownValues&bit != 0 {
			// 0 and 1 are None, CopyFromParent and ParentRelative.
			if id := r.at(u.mask + 4 + 4*bits.OnesCount32(mask&(bit-1))); id > 1 && !c.owns(id) {
				return false
			}
		}
	}
	return u.check == nil || u.check(c, r)
}

func (c *client) owns(id uint32) bool { return c.Owner(id) == c.app }
