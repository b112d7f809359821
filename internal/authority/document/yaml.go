package document

import (
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/scanner"
	"github.com/goccy/go-yaml/token"
)

func (n *Node) parseYAML(text string) {
	// The input may be hostile, and a fault in the library must not end the process.
	defer func() {
		if recover() != nil {
			n.Failf("not valid YAML or JSON")
		}
	}()
	tokens := n.scanYAML(text)
	if n.failed() {
		return
	}
	// Duplicates are left for addChild, which names the field.
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		n.failSyntax(err)
		return
	}
	for _, document := range file.Docs {
		if document.Body != nil && document.Body.Type() != ast.DirectiveType {
			n.line = lineOf(document.Body)
			n.fillYAML(document.Body)
		}
	}
}

// scanYAML stops at the first token that the parser should not be given.
func (n *Node) scanYAML(text string) token.Tokens {
	var (
		source scanner.Scanner
		shape  yamlShape
		tokens token.Tokens
	)
	source.Init(text)
	for {
		batch, err := source.Scan()
		for _, next := range batch {
			if next.Type == token.CommentType {
				continue
			}
			if fault := shape.add(next); fault != "" {
				n.failAt(next.Position.Line, fault)
				return nil
			}
			tokens.Add(next)
		}
		if errors.Is(err, io.EOF) {
			return tokens
		}
	}
}

func (n *Node) failSyntax(err error) {
	var located yaml.Error
	if errors.As(err, &located) && located.GetToken() != nil {
		n.failAt(located.GetToken().Position.Line, syntaxFault(located.GetMessage()))
		return
	}
	n.Failf("%s", syntaxFault(err.Error()))
}

// syntaxFault escapes and shortens a message that may quote the document.
func syntaxFault(message string) string {
	quoted := strconv.Quote(message[:min(len(message), 200)])
	return "not valid YAML or JSON: " + strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

func (n *Node) fillYAML(value ast.Node) {
	if n.failed() {
		return
	}
	switch value := value.(type) {
	case *ast.NullNode:
	case *ast.SequenceNode:
		n.kind = list
		for _, item := range value.Values {
			n.addChild("", lineOf(item)).fillYAML(item)
		}
	case *ast.MappingNode:
		n.kind = mapping
		for _, pair := range value.Values {
			if _, plain := pair.Key.(ast.ScalarNode); !plain {
				n.failAt(lineOf(pair), "a key must be a single value")
				return
			}
			n.addChild(pair.Key.GetToken().Value, lineOf(pair.Key)).fillYAML(pair.Value)
		}
	case *ast.LiteralNode:
		n.kind, n.text = scalar, value.Value.Value
	case ast.ScalarNode:
		n.kind, n.text = scalar, value.GetToken().Value
	default:
		n.Failf("not a value, a list or a mapping")
	}
}

func lineOf(value ast.Node) int { return value.GetToken().Position.Line }
