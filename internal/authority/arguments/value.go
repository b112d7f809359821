package arguments

import (
	"cmp"
	"iter"
	"maps"
	"strings"
)

// The methods here take a nil Value as an empty body.

// At returns the value under exactly that name, or nil.
func (v *Value) At(name Name) *Value {
	for _, step := range name {
		if v == nil {
			break
		}
		v = v.members[step]
	}
	return v
}

// IsArray reports whether the value is an array.
func (v *Value) IsArray() bool { return v != nil && v.isArray }

// Members yields what an object or an array holds, in any order.
func (v *Value) Members() iter.Seq2[string, *Value] { return maps.All(cmp.Or(v, &Value{}).members) }

// Like returns the members whose names differ from this one only by case and punctuation.
func (v *Value) Like(name string) (found []*Value) {
	name = skeleton(name)
	for own, member := range v.Members() {
		if skeleton(own) == name {
			found = append(found, member)
		}
	}
	return found
}

// Find returns an argument's value if it is Present.
func (v *Value) Find(name Name) (*Value, Presence) {
	if v == nil {
		return nil, Absent
	}
	for _, step := range name {
		member, alike := v.members[step], v.skeletons[skeleton(step)]
		switch {
		case alike == 0:
			return nil, Absent
		case alike > 1 || member == nil:
			return nil, Doubtful
		}
		v = member
	}
	return v, Present
}

// IsWithin reports whether every leaf lies at or under one of the pointers.
// An empty object or array is a leaf, unless it is the whole document.
func (v *Value) IsWithin(pointers []string) bool {
	return v == nil || v.Kind == Container && len(v.members) == 0 || v.isWithin("", pointers)
}

func (v *Value) isWithin(at string, pointers []string) bool {
	var below []string
	for _, pointer := range pointers {
		if pointer == at {
			return true
		}
		if strings.HasPrefix(pointer, at+"/") {
			below = append(below, pointer)
		}
	}
	if len(below) == 0 || len(v.members) == 0 {
		return false
	}
	for name, member := range v.members {
		if !member.isWithin(at+"/"+pointerEscaper.Replace(name), below) {
			return false
		}
	}
	return true
}
