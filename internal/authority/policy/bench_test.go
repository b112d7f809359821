package policy_test

import (
	"fmt"
	"strings"
	"testing"
)

// BenchmarkDecide asks for the last of the rules, which are entries of the scope or escalation rules.
func BenchmarkDecide(b *testing.B) {
	for _, layout := range []struct{ name, list, entry, wanted, want string }{
		{"hosts", "scope", "<GET h%d.test/a/**|%s>", "GET h%d.test/a/*/b", "granted"},
		{"paths", "scope", "<GET a.test/p%d/**|%s>", "GET a.test/p%d/*/b", "granted"},
		{"escalation", "escalation", "{name: r%d, decision: allow, within: [<GET a.test/p%[1]d/**>], %s}", "GET a.test/p%d/*/b", "allow"},
	} {
		for _, rules := range []int{10, 1000} {
			b.Run(fmt.Sprintf("%s/rules=%d", layout.name, rules), func(b *testing.B) {
				var text strings.Builder
				text.WriteString(layout.list + ":\n")
				for i := range rules {
					when := "when: null"
					if i%3 == 0 {
						when = fmt.Sprintf(`when: '!("l%d" in run.labels)'`, i)
					} else if layout.list == "scope" {
						when = fmt.Sprintf("labels: [l%d]", i)
					}
					fmt.Fprintf(&text, "- "+layout.entry+"\n", i, when)
				}
				e, r := compile(b, text.String(), ""), escalating(b, "", "", fmt.Sprintf(layout.wanted, rules-1))
				if got := outcome(e.Decide(r, fresh)); !strings.HasPrefix(got, layout.want) {
					b.Fatalf("got %s", got)
				}
				for b.Loop() {
					if _, err := e.Decide(r, fresh); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
