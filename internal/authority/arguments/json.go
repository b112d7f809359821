package arguments

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Kind is the type of a Value.
type Kind int

// The kinds. A Literal is true, false or null.
const (
	Container Kind = iota
	String
	Number
	Literal
)

// A Value is a piece of a JSON document.
type Value struct {
	Kind Kind
	Text string // a string decoded; a number or a literal as written

	isArray   bool
	members   map[string]*Value // an array's are named by their index
	skeletons map[string]int    // how many members' names have each
}

var errNotJSON = errors.New("the body is not exactly one JSON value")

// ParseJSON reads a document that has only one reading.
func ParseJSON(data []byte) (*Value, error) {
	switch {
	case !utf8.Valid(data):
		return nil, errors.New("the JSON is not valid UTF-8")
	case !json.Valid(data):
		return nil, errNotJSON
	case hasLoneSurrogate(data):
		return nil, errors.New("the JSON has a lone surrogate")
	}
	p := parser{Decoder: json.NewDecoder(bytes.NewReader(data))}
	p.UseNumber()
	return p.value(0)
}

// hasLoneSurrogate takes valid JSON, in which every backslash starts a whole escape.
func hasLoneSurrogate(data []byte) bool {
	const escapeBytes = len(`\u0000`)
	unitAt := func(i int) rune {
		if !bytes.HasPrefix(data[i:], []byte(`\u`)) {
			return 0
		}
		unit, _ := strconv.ParseUint(string(data[i+2:i+escapeBytes]), 16, 16)
		return rune(unit)
	}
	for i := 0; i < len(data); i++ {
		if data[i] != '\\' {
			continue
		}
		if unit := unitAt(i); utf16.IsSurrogate(unit) {
			if i += escapeBytes; utf16.DecodeRune(unit, unitAt(i)) == unicode.ReplacementChar {
				return true
			}
		}
		i++
	}
	return false
}

type parser struct {
	*json.Decoder
	values int
}

func (p *parser) value(depth int) (*Value, error) {
	if p.values++; p.values > MaxValues {
		return nil, fmt.Errorf("the JSON has more than %d values", MaxValues)
	}
	token, err := p.Token()
	if err != nil {
		return nil, errNotJSON
	}
	switch token := token.(type) {
	case json.Delim:
		return p.container(token == '{', depth+1)
	case string:
		return &Value{Kind: String, Text: token}, nil
	case json.Number:
		return &Value{Kind: Number, Text: string(token)}, nil
	case bool:
		return &Value{Kind: Literal, Text: strconv.FormatBool(token)}, nil
	}
	return &Value{Kind: Literal, Text: "null"}, nil
}

func (p *parser) container(isObject bool, depth int) (*Value, error) {
	if depth > MaxDepth {
		return nil, fmt.Errorf("the JSON is nested more than %d deep", MaxDepth)
	}
	container := &Value{isArray: !isObject, members: map[string]*Value{}, skeletons: map[string]int{}}
	seen := map[string]bool{}
	for p.More() {
		name := strconv.Itoa(len(container.members))
		if isObject {
			key, err := p.Token()
			if err != nil {
				return nil, errNotJSON
			}
			name, _ = key.(string)
			folded := FoldCase(name)
			if seen[folded] {
				return nil, errors.New("the JSON has a key twice, or two that differ only by case")
			}
			seen[folded] = true
		}
		member, err := p.value(depth)
		if err != nil {
			return nil, err
		}
		container.members[name] = member
		container.skeletons[skeleton(name)]++
	}
	if _, err := p.Token(); err != nil {
		return nil, errNotJSON
	}
	return container, nil
}
