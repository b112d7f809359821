package document

import (
	"encoding/json"
	"fmt"
	"strings"
)

// parseJSON takes valid JSON.
func (n *Node) parseJSON(text string) {
	reader := jsonReader{text: text, decoder: json.NewDecoder(strings.NewReader(text)), line: 1}
	reader.decoder.UseNumber()
	first := reader.next(n)
	n.line = reader.line
	reader.fill(n, first)
}

type jsonReader struct {
	text    string
	decoder *json.Decoder
	line    int   // of the last token read
	counted int64 // where that token ends
}

func (r *jsonReader) next(within *Node) json.Token {
	token, err := r.decoder.Token()
	if err != nil {
		within.failAt(r.line, err.Error())
	}
	end := r.decoder.InputOffset()
	r.line += strings.Count(r.text[r.counted:end], "\n")
	r.counted = end
	return token
}

// fill reads into n the value that starts with token.
func (r *jsonReader) fill(n *Node, token json.Token) {
	switch token {
	case nil:
		return
	case json.Delim('['):
		n.kind = list
	case json.Delim('{'):
		n.kind = mapping
	default:
		n.kind, n.text = scalar, fmt.Sprint(token)
		_, n.quoted = token.(string)
		return
	}
	for !n.failed() && r.decoder.More() {
		token := r.next(n)
		if n.kind == list {
			r.fill(n.addChild("", r.line), token)
			continue
		}
		child := n.addChild(fmt.Sprint(token), r.line)
		r.fill(child, r.next(child))
	}
	r.next(n)
}
