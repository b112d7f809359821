package learn

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// writer writes YAML in printable ASCII alone, so that no text from a ledger can end a line or a string.
type writer struct{ strings.Builder }

func (w *writer) comment(indent, text string) {
	w.WriteString(indent + "# ")
	for _, r := range text {
		if r < ' ' || r > '~' {
			w.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			w.WriteRune(r)
		}
	}
	w.WriteString("\n")
}

func (w *writer) field(indent, name string, value any) {
	fmt.Fprintf(w, "%s%s: %s\n", indent, scalar(name), flow(value))
}

func (w *writer) item(list string, position int, value any, comment string) {
	if position == 0 {
		w.WriteString(list + ":\n")
	}
	if comment != "" {
		w.comment("  ", comment)
	}
	w.WriteString("  - " + flow(value) + "\n")
}

// flow writes a value's JSON on one line, without the quotes that YAML does not need.
func flow(value any) string {
	tokens := json.NewDecoder(strings.NewReader(key(value)))
	tokens.UseNumber()
	return nextValue(tokens)
}

func nextValue(tokens *json.Decoder) string {
	token, _ := tokens.Token() // it is valid JSON
	switch token := token.(type) {
	case nil:
		return "null"
	case string:
		return scalar(token)
	case json.Delim:
		var parts []string
		for tokens.More() {
			part := nextValue(tokens)
			if token == '{' {
				part += ": " + nextValue(tokens)
			}
			parts = append(parts, part)
		}
		closing, _ := tokens.Token()
		return fmt.Sprint(token) + strings.Join(parts, ", ") + fmt.Sprint(closing)
	}
	return fmt.Sprint(token)
}

var (
	plain    = regexp.MustCompile(`^([A-Za-z/][A-Za-z0-9_./-]*|(\d+[hms])+)$`)
	readable = regexp.MustCompile(`^[ -&(-~]*"[ -&(-~]*$`) // has double quotes, and needs no escape between single ones
	reserved = regexp.MustCompile(`^(?i:true|false|null|yes|no|on|off|y|n)$`)
)

func scalar(text string) string {
	if plain.MatchString(text) && !reserved.MatchString(text) {
		return text
	}
	if readable.MatchString(text) {
		return "'" + text + "'"
	}
	return strconv.QuoteToASCII(text)
}
