//go:build clients && linux

package clients_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// step describes a writ run whose one step holds a preset, and reads its mounts. Nothing is standing.
type step struct {
	// preset is the value of --preset.
	preset   string
	services []*service
	flags    []string
}

// refusedHelper defines "refused CMD...", which fails if CMD succeeds. Bash's own "!" never trips -e.
const refusedHelper = `refused() { if "$@"; then echo "not refused: $*"; return 1; fi; }` + "\n"

// run returns the output of a script that must succeed, and be denied exactly these requests, each "METHOD host/path".
// One that ends in * stands for all that begin so, where they differ between versions of the client.
func (s step) run(t *testing.T, script string, denied ...string) string {
	t.Helper()
	held, err := policy.ExpandPreset(s.preset)
	ok(t, err)
	scope, services := []any{readMounts}, slices.Clone(s.services)
	for _, c := range held {
		scope = append(scope, c)
		// A granted host with no origin would be looked up and dialled for real.
		if !slices.ContainsFunc(services, func(known *service) bool { return known.host == c.Host }) {
			services = append(services, unreached(t, c.Host))
		}
	}
	export := filepath.Join(t.TempDir(), "ledger.jsonl")
	flags := append([]string{"--preset", s.preset, "--ledger", export}, s.flags...)
	output, err := writRun(t, object{"scope": scope}, services, flags, refusedHelper+script)
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	if got, want := denials(t, export, denied), slices.Sorted(slices.Values(denied)); !slices.Equal(got, want) {
		t.Errorf("the gateway denied\n%s\nwant\n%s\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"), output)
	}
	return output
}

// denials lists the denied requests of a ledger, sorted and each once, and by their pattern if they fit one.
func denials(t *testing.T, export string, patterns []string) (requests []string) {
	t.Helper()
	data, err := os.ReadFile(export)
	ok(t, err)
	for line := range bytes.Lines(data) {
		var entry ledger.Entry
		ok(t, json.Unmarshal(line, &entry))
		if entry.Kind != ledger.Denial {
			continue
		}
		request := entry.Method + " " + entry.Host + entry.Path
		for _, pattern := range patterns {
			if prefix, open := strings.CutSuffix(pattern, "*"); open && strings.HasPrefix(request, prefix) {
				request = pattern
			}
		}
		requests = append(requests, request)
	}
	slices.Sort(requests)
	return slices.Compact(requests)
}

// unreached stands for a host that must receive nothing.
func unreached(t *testing.T, host string) *service {
	return serve(t, host, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("%s received %s %s", host, r.Method, r.RequestURI)
	}))
}
