package mcp

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/arguments"
)

// checkHeaders demands that the headers which repeat the body agree with it, since a server may route by them.
func (m *Message) checkHeaders(header map[string][]string, call *arguments.Value) error {
	// Each parameter costs a walk of the arguments.
	const maxRepeating = 32
	repeating := 0
	for name, values := range header {
		name = strings.Map(foldPunctuation, strings.ToLower(name))
		var agrees func(string) bool
		switch parameter, isParameter := strings.CutPrefix(name, "mcp-param-"); {
		case name == "mcp-method":
			agrees = func(text string) bool { return text == m.Method }
		case name == "mcp-name":
			agrees = func(text string) bool { return decodeHeader(text) == m.Tool }
		case isParameter:
			agrees = func(text string) bool { return isArgument(call, parameter, decodeHeader(text)) }
		default:
			continue
		}
		if repeating++; repeating > maxRepeating {
			return fmt.Errorf("more than %d headers repeat the body", maxRepeating)
		}
		if len(values) != 1 || !agrees(values[0]) {
			return errors.New("an Mcp-Method, Mcp-Name or Mcp-Param header is repeated, or disagrees with the body")
		}
	}
	return nil
}

// isRouted reports whether the headers alone could send a request to a tool.
func isRouted(header map[string][]string) bool {
	folded := map[string][]string{}
	for name, values := range header {
		name = strings.Map(foldPunctuation, strings.ToLower(name))
		folded[name] = append(folded[name], values...)
	}
	return slices.ContainsFunc(folded["mcp-method"], func(method string) bool { return strings.EqualFold(method, CallTool) }) ||
		len(folded["mcp-name"]) > 0 && len(header["Mcp-Method"]) == 0
}

// foldPunctuation reads a name as CGI and its heirs do.
func foldPunctuation(r rune) rune {
	if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
		return r
	}
	return '-'
}

func decodeHeader(text string) string {
	inner, opens := strings.CutPrefix(text, "=?base64?")
	inner, closes := strings.CutSuffix(inner, "?=")
	if decoded, err := base64.StdEncoding.DecodeString(inner); opens && closes && err == nil {
		return string(decoded)
	}
	return text
}

// isArgument reports whether a header repeats the argument of its name or, if there is none, any other.
// Only the tool's schema says which it stands for.
func isArgument(call *arguments.Value, name, text string) bool {
	if namesakes := call.Like(name); len(namesakes) > 0 {
		return len(namesakes) == 1 && holds(namesakes[0], text)
	}
	return holds(call, text)
}

func holds(v *arguments.Value, text string) bool {
	for _, member := range v.Members() {
		if holds(member, text) {
			return true
		}
	}
	return v != nil && v.Kind != arguments.Container && v.Text == text
}
