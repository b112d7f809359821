//go:build linux

package e2e_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/client"
)

func TestLongArgumentsRunOrAreRefusedByName(t *testing.T) {
	b := defaultBox(t)
	count := func(kibibytes int, stdin string) client.ExecRequest {
		arguments := slices.Repeat([]string{strings.Repeat("x", 64<<10)}, kibibytes/64)
		return client.ExecRequest{Argv: append([]string{"sh", "-c", `printf %s "$@" | wc -c`, "sh"}, arguments...), Stdin: stdin}
	}
	equal(t, must(b.Exec(ctx, b.ID, count(1472, "")))(t).Stdout, "1507328\n")
	refused(t, errorOf(b.Exec(ctx, b.ID, count(1536, ""))), "too_large")

	// Each is within its own limit, and together they pass that of a message to the guest.
	err := errorOf(b.Exec(ctx, b.ID, count(1472, strings.Repeat("x", 1<<20))))
	refused(t, err, "too_large")
	equal(t, strings.Contains(err.Error(), "argv, env and stdin"), true)
}
