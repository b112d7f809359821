package document

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

type kind int

const (
	absent kind = iota // left out, or null
	scalar
	list
	mapping
)

// Node is a value in a document. Its methods never fail: they record the first
// error for Read to return, and go on with zero values.
//
// A scalar is kept as written and typed by whoever reads it, so YAML cannot turn
// a name such as "no" or "1.10" into something else. Null counts as left out.
type Node struct {
	kind     kind
	text     string
	quoted   bool
	children []*Node

	parent  *Node
	key     string // under a mapping
	index   int    // under a list
	line    int
	failure *firstFailure
}

type firstFailure struct{ err *Error }

// Failf records an error at this node, unless an earlier one stands.
func (n *Node) Failf(format string, args ...any) { n.failAt(n.line, fmt.Sprintf(format, args...)) }

func (n *Node) failAt(line int, message string) {
	if !n.failed() {
		n.failure.err = &Error{Line: line, Field: n.field(), Message: message}
	}
}

func (n *Node) failed() bool { return n.failure.err != nil }

// field returns a path such as scope[1].methods.
func (n *Node) field() string {
	if n.parent == nil {
		return ""
	}
	above := n.parent.field()
	if n.parent.kind == list {
		return fmt.Sprintf("%s[%d]", above, n.index)
	}
	key := fmt.Sprintf("%.80q", n.key)
	if key == `"`+n.key+`"` && n.key != "" {
		key = n.key
	}
	if above == "" {
		return key
	}
	return above + "." + key
}

// addChild appends to a list or, with a key, to a mapping.
func (n *Node) addChild(key string, line int) *Node {
	child := &Node{parent: n, key: key, index: len(n.children), line: line, failure: n.failure}
	depth := 0
	for above := n; above != nil; above = above.parent {
		depth++
	}
	switch {
	case depth > MaxDepth:
		n.failAt(line, tooDeep)
	case n.kind == list:
	case len(key) > MaxKeyBytes:
		n.failAt(line, keyTooLong)
	case len(n.children) == MaxKeys:
		n.failAt(line, tooManyKeys)
	default:
		if first := n.find(key); first != nil {
			child.Failf("duplicate key, first given on line %d", first.line)
		}
	}
	n.children = append(n.children, child)
	return child
}

func (n *Node) find(key string) *Node {
	if i := slices.IndexFunc(n.children, func(child *Node) bool { return child.key == key }); i >= 0 {
		return n.children[i]
	}
	return nil
}

// Given reports whether the node has a value.
func (n *Node) Given() bool { return n.kind != absent }

// IsNull reports whether the node was written with no value, for a field where leaving it out lifts a limit.
func (n *Node) IsNull() bool { return !n.Given() && n.parent != nil && n.parent.find(n.key) == n }

// Required fails unless the node has a value.
func (n *Node) Required() *Node {
	switch {
	case n.Given():
	case n.parent == nil:
		n.Failf("the document is empty")
	default:
		n.Failf("is required")
	}
	return n
}

// Key returns the key under which the node stands in its mapping.
func (n *Node) Key() string { return n.key }

// Get returns a mapping's value, or else an absent node on the mapping's line.
func (n *Node) Get(key string) *Node {
	if n.is(mapping, "a mapping of fields to values") {
		if child := n.find(key); child != nil {
			return child
		}
	}
	return &Node{parent: n, key: key, line: n.line, failure: n.failure}
}

// Entries returns a mapping's values, of which there may be up to limit.
func (n *Node) Entries(limit int) []*Node {
	return n.childrenOf(mapping, "a mapping of names to values", limit)
}

// Items returns a list's items, of which there may be up to limit.
func (n *Node) Items(limit int) []*Node {
	return n.childrenOf(list, "a list, such as [a, b]", limit)
}

func (n *Node) childrenOf(want kind, description string, limit int) []*Node {
	if !n.is(want, description) {
		return nil
	}
	if len(n.children) > limit {
		n.Failf("has %d entries; the limit is %d", len(n.children), limit)
		return nil
	}
	return n.children
}

// OnlyFields fails if the mapping has a key that is neither known nor planned,
// or a value for a planned one. Planned fields are those of later versions.
func (n *Node) OnlyFields(known []string, planned ...string) {
	if !n.is(mapping, "a mapping with the fields "+strings.Join(known, ", ")) {
		return
	}
	for _, child := range n.children {
		switch {
		case slices.Contains(known, child.key):
		case !slices.Contains(planned, child.key):
			child.Failf("unknown field; the fields here are %s", strings.Join(known, ", "))
		case child.Given():
			child.Unsupported()
		}
	}
}

// Unsupported refuses a value that this version would not enforce.
func (n *Node) Unsupported() { n.Failf("is not supported in this version of Writ") }

// Text returns a scalar as written, or "" if the node is absent.
func (n *Node) Text() string {
	n.is(scalar, "a single value, not a list or a mapping")
	return n.text
}

// Name is Text for a value that may be left out, but not empty.
func (n *Node) Name() string {
	if n.Text() == "" && n.Given() {
		n.Failf("must not be empty")
	}
	return n.text
}

// Count returns a whole number from 1 up, or 0 if the node is absent.
func (n *Node) Count() int {
	if !n.Given() {
		return 0
	}
	number, err := strconv.ParseFloat(n.Text(), 64)
	if err != nil || number < 1 || number > math.MaxInt32 || number != math.Trunc(number) {
		n.Failf("%.40q is not a whole number from 1 to %d", n.text, math.MaxInt32)
		return 0
	}
	return int(number)
}

// Bool returns true or false, and false if the node is absent.
func (n *Node) Bool() bool {
	text := strings.ToLower(n.Text())
	if n.Given() && text != "true" && text != "false" {
		n.Failf("%.40q is neither true nor false", n.text)
	}
	return text == "true"
}

// is reports whether the node is of the wanted kind, and fails if it is of another.
func (n *Node) is(want kind, description string) bool {
	if n.Given() && n.kind != want {
		n.Failf("must be %s", description)
	}
	return n.kind == want
}

// Number returns a number from 0 to limit, or 0 if the node is absent.
func (n *Node) Number(limit float64) float64 {
	if !n.Given() {
		return 0
	}
	number, err := strconv.ParseFloat(n.Text(), 64)
	if err == nil && number >= 0 && number <= limit {
		return number
	}
	n.Failf("%.40q is not a number from 0 to %.0f", n.text, limit)
	return 0
}

// IsMapping reports whether the node is a mapping, for a field that has more than one form.
func (n *Node) IsMapping() bool { return n.kind == mapping }

// IsQuoted reports whether a scalar was marked as text, for a field where "1" and 1 differ.
func (n *Node) IsQuoted() bool { return n.quoted }

// IsScalar reports whether the node is a single value.
func (n *Node) IsScalar() bool { return n.kind == scalar }
