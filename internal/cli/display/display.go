// Package display writes for a person's terminal. Whatever passes through it stays text:
// it cannot move the cursor, start a line of its own or reorder what is around it.
package display

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"
)

func isUnsafe(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Escape spells control characters, bidi controls and invalid bytes as Go would.
func Escape(text string) string {
	var escaped strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if isUnsafe(r) || r == utf8.RuneError && size == 1 {
			escaped.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			escaped.WriteString(text[:size])
		}
		text = text[size:]
	}
	return escaped.String()
}

// Printer writes escaped lines. After a write has failed it writes no more, and Err says why.
type Printer struct {
	to  io.Writer
	err error
}

// To returns a printer.
func To(w io.Writer) *Printer { return &Printer{to: w} }

// Err returns the first failure to write.
func (p *Printer) Err() error { return p.err }

// Linef writes exactly one line.
func (p *Printer) Linef(format string, args ...any) {
	p.write(Escape(fmt.Sprintf(format, args...)) + "\n")
}

// Wrapped writes text after first, and breaks it so that each further line on a screen of that many columns
// starts with rest. With 0 columns it writes one line.
func (p *Printer) Wrapped(first, rest, text string, columns int) {
	line, width := first, len(first)
	for _, r := range Escape(text) {
		cells := 1
		if r >= utf8.RuneSelf {
			cells = 2 // at most
		}
		if columns > 0 && width+cells >= columns && width > len(rest) {
			p.write(line + "\n")
			line, width = rest, len(rest)
		}
		line, width = line+string(r), width+cells
	}
	p.write(line + "\n")
}

// Table writes rows in aligned columns.
func (p *Printer) Table(rows [][]string) {
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Escape(cell)
		}
		_, _ = fmt.Fprintln(columns, strings.Join(cells, "\t")) // it writes to memory
	}
	_ = columns.Flush()
	for line := range strings.Lines(table.String()) {
		p.write(strings.TrimRight(line, " \n") + "\n")
	}
}

// JSON writes a value, indented.
func (p *Printer) JSON(value any) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		p.err = err
		return
	}
	for line := range bytes.Lines(encoded.Bytes()) {
		p.JSONLine(bytes.TrimSuffix(line, []byte("\n")))
	}
}

// JSONLine writes a line of JSON with the same meaning. JSON itself lets DEL, C1 and bidi controls through.
func (p *Printer) JSONLine(line []byte) {
	var escaped strings.Builder
	for _, r := range string(line) {
		if isUnsafe(r) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	p.write(escaped.String() + "\n")
}

func (p *Printer) write(text string) {
	if p.err == nil {
		_, p.err = io.WriteString(p.to, text)
	}
}

// Time shows a moment in the local zone.
func Time(t time.Time) string { return t.Local().Format(time.DateTime) }
