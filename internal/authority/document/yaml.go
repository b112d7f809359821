package document

import (
	"errors"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	noAliases = `YAML aliases are not supported; if this is a wildcard, quote it, as in "*.example.com"`
	noTags    = "YAML tags are not supported; quote a value that starts with !"
)

func (n *Node) parseYAML(text string) {
	documents, err := yamlDocuments(text)
	switch {
	case err != nil:
		n.failSyntax(text, err)
	case len(documents) > 1:
		n.failAt(documents[1].Line, "a second YAML document: keep to one")
	case len(documents) == 1:
		root := documents[0].Content[0]
		n.line = root.Line
		n.fillYAML(root)
	}
}

// yamlDocuments returns up to two documents, skipping empty ones.
func yamlDocuments(text string) ([]*yaml.Node, error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var documents []*yaml.Node
	for len(documents) < 2 {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if len(document.Content) > 0 && !isNull(document.Content[0]) {
			documents = append(documents, document)
		}
	}
	return documents, nil
}

func isNull(value *yaml.Node) bool {
	return value.Kind == yaml.ScalarNode && value.Style == 0 && value.ShortTag() == "!!null"
}

func (n *Node) fillYAML(value *yaml.Node) {
	switch {
	case n.failed() || isNull(value):
	case value.Style&yaml.TaggedStyle != 0:
		n.Failf(noTags)
	case value.Kind == yaml.ScalarNode:
		n.kind, n.text, n.quoted = scalar, value.Value, value.Style != 0
	case value.Kind == yaml.SequenceNode:
		n.kind = list
		for i := 0; i < len(value.Content) && !n.failed(); i++ {
			n.addChild("", value.Content[i].Line).fillYAML(value.Content[i])
		}
	case value.Kind == yaml.MappingNode:
		n.kind = mapping
		for i := 0; i+1 < len(value.Content) && !n.failed(); i += 2 {
			key := value.Content[i]
			if key.Kind != yaml.ScalarNode {
				n.failAt(key.Line, "a key must be a single value")
			}
			n.addChild(key.Value, key.Line).fillYAML(value.Content[i+1])
		}
	default:
		n.Failf(noAliases)
	}
}

// The library reports a syntax error only as text.
var syntaxError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

func (n *Node) failSyntax(text string, err error) {
	parts := syntaxError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	if len(text) <= maxSearchedBytes {
		line = firstLineWith(err, text)
	}
	problem := parts[2]
	switch {
	case strings.Contains(problem, "exceeded max depth"):
		problem = tooDeep
	case strings.Contains(problem, "alphabetic or numeric character"), strings.Contains(problem, "unknown anchor"):
		problem = noAliases
	case strings.Contains(problem, "cannot start any token"):
		problem = "not valid YAML or JSON: a tab as indentation, or an unquoted value that starts with @, ` or %"
	default:
		problem = "not valid YAML or JSON: " + problem
	}
	n.failAt(max(line, 1), problem)
}

// maxSearchedBytes bounds the cost of explaining a fault, which takes parsing repeatedly.
const maxSearchedBytes = 64 << 10

// firstLineWith finds how many lines it takes to cause the error. The library's
// own line is that of the enclosing block, and some errors have none.
func firstLineWith(fault error, text string) int {
	lines := strings.SplitAfter(strings.TrimSuffix(text, "\n"), "\n")
	return 1 + sort.Search(len(lines)-1, func(last int) bool {
		_, err := yamlDocuments(strings.Join(lines[:last+1], ""))
		return err != nil && err.Error() == fault.Error()
	})
}
