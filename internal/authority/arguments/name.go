package arguments

import (
	"strings"
	"unicode"
)

// A Name leads to an argument, one step for each level of nesting.
type Name []string

var (
	pointerUnescaper = strings.NewReplacer("~1", "/", "~0", "~")
	pointerEscaper   = strings.NewReplacer("~", "~0", "/", "~1")
)

// ParsePointer reads a JSON pointer (RFC 6901).
func ParsePointer(pointer string) (Name, bool) {
	steps := strings.Split(pointer, "/")
	if steps[0] != "" || strings.Count(pointer, "~") != strings.Count(pointer, "~0")+strings.Count(pointer, "~1") {
		return nil, false
	}
	for i, step := range steps {
		steps[i] = pointerUnescaper.Replace(step)
	}
	return steps[1:], true
}

// NestedName reads the name of a pair as frameworks do that nest a[b][c] or a.b.c.
func NestedName(name string) Name {
	return strings.SplitN(strings.ReplaceAll(name, ".", "["), "[", MaxDepth)
}

// FoldCase goes through upper case so that the likes of U+017F (long s) fold too.
func FoldCase(text string) string { return strings.ToLower(strings.ToUpper(text)) }

// skeleton is what is left of a name at a server that ignores case and
// punctuation, as between snake_case and camelCase, or that stops at a NUL.
func skeleton(name string) string {
	name, _, _ = strings.Cut(name, "\x00")
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return -1
	}, FoldCase(name))
}

// A looseName is a Name as the most lenient server sees it.
type looseName struct {
	steps []string
	flat  string
}

func (n Name) loose() looseName {
	steps := make([]string, len(n))
	for i, step := range n {
		steps[i] = skeleton(step)
	}
	return looseName{steps, strings.Join(steps, "")}
}

// resembles reports whether setting one could set the other. An empty step, as in a[], stands for any.
func (n looseName) resembles(other looseName) bool {
	for i := range min(len(n.steps), len(other.steps)) {
		if a, b := n.steps[i], other.steps[i]; a != b && (i == 0 || a != "" && b != "") {
			return n.flat == other.flat
		}
	}
	return true
}

// Presence is the outcome of looking for an argument among others that are unconstrained.
type Presence int

// The outcomes.
const (
	Absent   Presence = iota
	Present           // once, under exactly that name
	Doubtful          // repeated, or under a name that a server could take for it
)
