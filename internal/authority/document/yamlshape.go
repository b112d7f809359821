package document

import (
	"fmt"

	"github.com/goccy/go-yaml/token"
)

// yamlShape applies the limits to tokens, before they are parsed: the parser's
// cost is quadratic in depth, in keys per mapping and in the length of a key.
type yamlShape struct {
	open      []collection
	previous  *token.Token
	tokens    int
	hasValues bool
	ended     bool
}

const maxYAMLTokens = 100_000

// collection is a list or a mapping that has not ended yet.
type collection struct {
	column int // of its keys or dashes, or inFlow
	keys   int
}

const inFlow = -1

// add returns what is wrong with the document once it has this token, if anything.
func (s *yamlShape) add(next *token.Token) string {
	defer func() { s.previous = next }()
	if s.tokens++; s.tokens > maxYAMLTokens {
		return fmt.Sprintf("more than %d YAML tokens", maxYAMLTokens)
	}
	if next.Type == token.DocumentHeaderType || next.Type == token.DocumentEndType {
		s.ended = s.hasValues
		return ""
	}
	if s.ended {
		return "a second YAML document: keep to one"
	}
	switch next.Type {
	case token.InvalidType:
		return syntaxFault(next.Error)
	case token.AliasType, token.AnchorType, token.MergeKeyType:
		return `YAML anchors and aliases are not supported; if this is a wildcard, quote it: "*.example.com"`
	case token.TagType, token.MappingKeyType:
		return "YAML tags and explicit keys are not supported; quote a value that starts with ! or ?"
	case token.SequenceStartType, token.MappingStartType:
		s.open = append(s.open, collection{column: inFlow})
	case token.SequenceEndType, token.MappingEndType:
		s.closeFlow()
	case token.SequenceEntryType:
		s.enterBlock(next.Position.Column)
	case token.MappingValueType:
		if fault := s.addKey(); fault != "" {
			return fault
		}
	default:
	}
	s.hasValues = s.hasValues || len(s.open) > 0
	if len(s.open) > MaxDepth {
		return tooDeep
	}
	return ""
}

func (s *yamlShape) addKey() string {
	if s.previous == nil {
		return syntaxFault("a colon with no key before it")
	}
	if len(s.previous.Value) > MaxKeyBytes {
		return keyTooLong
	}
	if len(s.open) == 0 || s.innermost().column != inFlow {
		s.enterBlock(s.previous.Position.Column)
	}
	if s.innermost().keys++; s.innermost().keys > MaxKeys {
		return tooManyKeys
	}
	return ""
}

func (s *yamlShape) innermost() *collection { return &s.open[len(s.open)-1] }

// enterBlock ends what is indented further, and opens a collection at the
// column unless one is open there.
func (s *yamlShape) enterBlock(column int) {
	for len(s.open) > 0 && s.innermost().column > column {
		s.open = s.open[:len(s.open)-1]
	}
	if len(s.open) == 0 || s.innermost().column != column {
		s.open = append(s.open, collection{column: column})
	}
}

func (s *yamlShape) closeFlow() {
	for len(s.open) > 0 {
		closed := *s.innermost()
		s.open = s.open[:len(s.open)-1]
		if closed.column == inFlow {
			return
		}
	}
}
