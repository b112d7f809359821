package suite_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/eval/suite"
)

const sound = `policy: policy.yaml
timeout: 90
check: "true"
agents:
  mine: ./agent --fast
tasks:
  - name: first
    setup: {files: data}
  - name: second
    timeout: 1m
    check: {run: [test, -e, /srv/x], capabilities: [{type: fs, mount: /srv/x, mode: read}]}
`

func load(t *testing.T, text string) (suite.Suite, error) {
	dir := t.TempDir()
	err := os.Mkdir(filepath.Join(dir, "data"), 0o700)
	for name, content := range map[string]string{
		"suite.yaml": text, "agent": "", "data/input": "", "bad.yaml": "\nscop: []",
		"policy.yaml": "escalation: [{name: refunds, decision: ask, approvers: [ada]}, {name: rest, decision: deny}]",
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(content), map[bool]os.FileMode{true: 0o700, false: 0o600}[name == "agent"]))
	}
	if err != nil {
		t.Fatal(err)
	}
	s, err := suite.Load(filepath.Join(dir, "suite.yaml"))
	if err == nil {
		err = s.CheckApprovals(*s.Policy.Document, false)
	}
	return s, err
}

func TestTasksTakeTheSuitesDefaults(t *testing.T) {
	s, err := load(t, "\uFEFF"+strings.ReplaceAll(sound, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	first, second := s.Tasks[0], s.Tasks[1]
	if first.Timeout != 90*time.Second || second.Timeout != time.Minute || s.Agents[0].Digest == "" || first.Setup.Digest == "" {
		t.Errorf("%+v", s)
	}
	if !slices.Equal(first.Check.Inputs(), []string{"/work"}) || !slices.Equal(second.Check.Inputs(), []string{"/srv"}) {
		t.Errorf("the inputs are %q and %q", first.Check.Inputs(), second.Check.Inputs())
	}
}

func TestAMistakeIsNamed(t *testing.T) {
	for _, c := range [][3]string{
		{"timeout: 90", "timeot: 90", "line 2: timeot: unknown field"},
		{"timeout: 90", "timeout: soon", `line 2: timeout: "soon" is not a duration`},
		{"timeout: 90", "trials: 0", "line 2: trials:"},
		{"timeout: 90", "trials: 100001", "the limit is 100000"},
		{"timeout: 90", "version: 2", "not supported in this version"},
		{"timeout: 90", "limits: {memory_mb: 2}", "limits.memory_mb: must be at least 64"},
		{"timeout: 90", "approve: [rest]", `the policy has no rule "rest" that asks a person; it has refunds`},
		{"timeout: 90", "approve: [refunds]", "only ada may decide"},
		{"timeout: 90", "approve: [{rule: refunds, within: }]", "approve[0].within: is required"},
		{"policy.yaml", "missing.yaml", "line 1: policy: open "},
		{"policy.yaml", "bad.yaml", "line 1: policy: bad.yaml: line 2: scop: unknown field"},
		{"./agent --fast", "./agnet --fast", `line 5: agents.mine: cannot run "./agnet": no such file`},
		{"./agent --fast", "[./bad.yaml]", "permission denied"},
		{"./agent --fast", "no-such-program x", "not found in $PATH"},
		{"./agent --fast", "[]", "must not be empty"},
		{"./agent --fast", "{command: ./agent, env: [WRIT_KEY]}", "the harness's to set"},
		{"  mine:", "  ../up:", "is not a name"},
		{"name: second", "name: FIRST", "line 9: tasks[1].name: an earlier one has the name"},
		{`check: "true"`, "", "line 7: tasks[0].check: is required"},
		{"files: data", "files: dta", "tasks[0].setup.files: there is no directory"},
		{"files: data", "files: .", "would show the agent the answers"},
		{`check: "true"`, "check: {run: x, files: data}", "would show the agent the answers"},
		{"mode: read", "mode: execute", "line 11: tasks[1].check.capabilities[0].mode"},
		{"timeout: 90", "name: " + strings.Repeat("x", suite.MaxBytes), "larger than"},
	} {
		if _, err := load(t, strings.Replace(sound, c[0], c[1], 1)); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%.60s: got %v, want %q", c[1], err, c[2])
		}
	}
}
