//go:build linux

package cli_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestScripts runs testdata/*.txtar. Those named server_* get a writ serve of their own.
func TestScripts(t *testing.T) {
	billing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s %s authorised=%t\n", r.Method, r.URL.Path, r.Header.Get("Authorization") == "Bearer hunter2")
	}))
	t.Cleanup(billing.Close)
	scripts, err := filepath.Glob("testdata/*.txtar")
	must(t, err)
	for _, script := range scripts {
		name := strings.TrimSuffix(filepath.Base(script), ".txtar")
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			if strings.HasPrefix(name, "server_") {
				u.serve()
			}
			testscript.Run(t, testscript.Params{
				Files: []string{script},
				Cmds: map[string]func(*testscript.TestScript, bool, []string){
					"exits": exits, "keep": keep, "expand": expand, "by-the-manual": byTheManual,
				},
				Setup: func(env *testscript.Env) error {
					env.Vars = append(append(env.Vars, u.env...), "BILLING="+billing.URL)
					return nil
				},
			})
		})
	}
}

// exits STATUS PROGRAM ARGS... requires an exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		failure, ok := err.(*exec.ExitError) //nolint:errorlint // it is not wrapped
		if !ok {
			ts.Fatalf("%v", err)
		}
		got = failure.ExitCode()
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("the exit status is %d", got)
	}
}

// keep NAME puts the last standard output in a variable, as NAME=$(...) would.
func keep(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

// expand FILE replaces the variables in a file.
func expand(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o600))
}

// by-the-manual EXPORT JWKS runs the second verifier. With ! it must refuse, and prints why.
func byTheManual(ts *testscript.TestScript, mustRefuse bool, args []string) {
	run, entries, err := verifyByTheManual([]byte(ts.ReadFile(args[0])), []byte(ts.ReadFile(args[1])))
	switch {
	case mustRefuse != (err != nil):
		ts.Fatalf("the verdict is %v", err)
	case mustRefuse:
		fmt.Fprintln(ts.Stderr(), err)
	default:
		fmt.Fprintln(ts.Stdout(), run, entries)
	}
}
