package arguments

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Pair is one decoded name=value.
type Pair struct {
	Name, Value string
	loose       looseName
}

// Pairs are the arguments of a query or a form, in order.
type Pairs []Pair

// ParsePairs reads a query string, without its question mark, or a form.
func ParsePairs(text string) (Pairs, error) {
	if strings.Contains(text, ";") {
		return nil, errors.New("some servers split arguments at a semicolon: write it as %3B")
	}
	var pairs Pairs
	for piece := range strings.SplitSeq(text, "&") {
		if piece == "" {
			continue
		}
		if len(pairs) == MaxPairs {
			return nil, fmt.Errorf("there are more than %d arguments", MaxPairs)
		}
		name, value, _ := strings.Cut(piece, "=")
		name, nameErr := url.QueryUnescape(name)
		value, valueErr := url.QueryUnescape(value)
		if nameErr != nil || valueErr != nil {
			return nil, errors.New("an argument has a bad percent escape")
		}
		if !utf8.ValidString(name) || !utf8.ValidString(value) {
			return nil, errors.New("an argument is not valid UTF-8")
		}
		pairs = append(pairs, Pair{name, value, NestedName(name).loose()})
	}
	return pairs, nil
}

// Find returns an argument's value if it is Present.
func (p Pairs) Find(name string) (string, Presence) {
	wanted := NestedName(name).loose()
	value, presence := "", Absent
	for _, pair := range p {
		if pair.loose.resembles(wanted) {
			if presence == Present || pair.Name != name {
				return "", Doubtful
			}
			value, presence = pair.Value, Present
		}
	}
	return value, presence
}

// Mentions reports whether a server that merges these with other arguments could find name here.
func (p Pairs) Mentions(name Name) bool {
	wanted := name.loose()
	return slices.ContainsFunc(p, func(pair Pair) bool { return pair.loose.resembles(wanted) })
}
