// Package timeline tells a person what a ledger export says. It verifies nothing.
package timeline

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

// Read visits each entry of an export, with the line that it came from.
func Read(export io.Reader, visit func(entry ledger.Entry, line []byte) error) error {
	lines := bufio.NewScanner(export)
	lines.Buffer(nil, ledger.MaxLine)
	for number := 1; lines.Scan(); number++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		var entry ledger.Entry
		if err := json.Unmarshal(lines.Bytes(), &entry); err != nil {
			return fmt.Errorf("line %d: not a ledger entry: %w", number, err)
		}
		if entry.Kind == "" {
			return fmt.Errorf("line %d: not a ledger entry: it has no kind", number)
		}
		if err := visit(entry, lines.Bytes()); err != nil {
			return err
		}
	}
	return lines.Err()
}

// refusal names a denial and its reason, which often names the action itself.
func refusal(a ledger.Action) string {
	what := history.Describe(a)
	if rest, repeats := strings.CutPrefix(a.Reason, what+" is "); repeats {
		a.Reason = rest
	}
	if a.Reason == strings.ReplaceAll(a.Code, "_", " ") {
		a.Code = ""
	}
	return what + explain(a)
}

// explain gives the reason of a denial, a refusal or an ending, after a colon.
func explain(a ledger.Action) string {
	switch {
	case a.Reason != "" && strings.HasSuffix(a.Reason, " "+a.Code):
		return ": " + a.Reason
	case a.Reason != "" && a.Code != "":
		return fmt.Sprintf(": %s (%s)", a.Reason, a.Code)
	case a.Reason != "" || a.Code != "":
		return ": " + a.Reason + a.Code
	}
	return ""
}
