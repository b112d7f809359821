// Package document reads YAML and JSON strictly, at bounded cost, and with
// errors that name the line and the field.
package document

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on the shape of any document.
const (
	MaxDepth    = 16
	MaxKeys     = 1000 // in one mapping
	MaxKeyBytes = 256
)

var (
	tooDeep     = fmt.Sprintf("nested more than %d levels deep", MaxDepth)
	tooManyKeys = fmt.Sprintf("more than %d keys in one mapping", MaxKeys)
	keyTooLong  = fmt.Sprintf("a key is longer than %d bytes", MaxKeyBytes)
)

// Error is a fault in a document. Field is empty when the fault is in the
// syntax or the document as a whole.
type Error struct {
	Line    int    `json:"line"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

func (e *Error) Error() string {
	if e.Field == "" {
		return fmt.Sprintf("line %d: %s", e.Line, e.Message)
	}
	return fmt.Sprintf("line %d: %s: %s", e.Line, e.Field, e.Message)
}

// Read parses data and has decode turn its root into a value. The error is the
// first *Error of the syntax, or else the first that decode met.
func Read[T any](data []byte, maxBytes int, decode func(root *Node) T) (T, error) {
	var none T
	text, fault := asText(data, maxBytes)
	if fault != nil {
		return none, fault
	}
	value, fault := read(text, decode)
	if fault == nil {
		return value, nil
	}
	return none, blamePasting(text, fault, func(mended string) *Error {
		_, fault := read(mended, decode)
		return fault
	})
}

func read[T any](text string, decode func(root *Node) T) (value T, fault *Error) {
	root := &Node{line: 1, failure: new(firstFailure)}
	// JSON gets its own parser, because YAML parsers misread some of it.
	if json.Valid([]byte(text)) {
		root.parseJSON(text)
	} else {
		root.parseYAML(text)
	}
	if !root.failed() {
		value = decode(root)
	}
	return value, root.failure.err
}

var lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func asText(data []byte, maxBytes int) (string, *Error) {
	if len(data) > maxBytes {
		return "", &Error{Line: 1, Message: fmt.Sprintf("the document is larger than %d KiB", maxBytes>>10)}
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", &Error{Line: 1, Message: fmt.Sprintf("the document is not text: %v", err)}
	}
	text := lineEndings.Replace(string(decoded))
	for i, line := range strings.Split(text, "\n") {
		if !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return r < ' ' && r != '\t' }) {
			return "", &Error{Line: i + 1, Message: "a control character or invalid UTF-8: save the document as UTF-8"}
		}
	}
	return text, nil
}
