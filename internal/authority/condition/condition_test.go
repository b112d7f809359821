package condition_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/condition"
)

func TestHolds(t *testing.T) {
	run := condition.Run{Labels: []string{"a"}, Metadata: map[string]string{"team": "x"}}
	for source, want := range map[string]bool{
		`"a" in run.labels`: true, `run.labels.exists(l, l.startsWith("b"))`: false,
		`run.metadata.team == "x"`: true, `has(run.metadata.other)`: false, `run.metadata["team"].matches("^x$")`: true,
	} {
		c, err := condition.Compile(source)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := c.Holds(run); err != nil || got != want {
			t.Errorf("%s: got %t, %v", source, got, err)
		}
	}
}

func TestCompileFaults(t *testing.T) {
	for source, want := range map[string]string{
		"run.labels":       "must be true or false",
		"dyn(1)":           "must be true or false",
		"run.id == 1":      "not valid CEL",
		"1 in run.labels":  "not valid CEL",
		"true &&\n\x1b":    "not valid CEL",
		`"a".matches("(")`: "not valid CEL",
		strings.Repeat("(", 40) + "true" + strings.Repeat(")", 40): "not valid CEL",
		"true" + strings.Repeat(" ", condition.MaxBytes):           "longer than",
	} {
		if _, err := condition.Compile(source); err == nil || !strings.Contains(err.Error(), want) || strings.ContainsAny(err.Error(), "\n\x1b") {
			t.Errorf("%.40q: got %v, want %q", source, err, want)
		}
	}
}

func TestNoValue(t *testing.T) {
	run := condition.Run{Labels: slices.Repeat([]string{"a"}, 100)}
	for _, source := range []string{`run.metadata.team != "x"`, `run.labels.all(a, run.labels.all(b, a == b)) || true`} {
		c, err := condition.Compile(source)
		if err != nil {
			t.Fatal(err)
		}
		if holds, err := c.Holds(run); holds || err == nil {
			t.Errorf("%s: got %t, %v", source, holds, err)
		}
	}
}
