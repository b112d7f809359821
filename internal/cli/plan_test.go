package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/cli/display"
)

func planIn(t *testing.T, f runFlags, files map[string]string) (plan, string) {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	err = errors.Join(err, os.MkdirAll(dir+"/project/src", 0o755), os.Symlink("project", dir+"/alias"))
	t.Chdir(dir + "/alias/src")
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(name, []byte(content), 0o600))
	}
	p, planErr := (&app{notes: display.To(io.Discard)}).plan(f, []string{"/bin/tool"})
	if err := errors.Join(err, planErr); err != nil {
		t.Fatal(err)
	}
	return p, dir
}

func TestFlagsAreTheScope(t *testing.T) {
	p, _ := planIn(t, runFlags{step: stepFlags{allow: []string{"get,post a.test:1,2/x"}, write: []string{"/out"}}, mounts: []string{".:/work"}}, nil)
	got := fmt.Sprintln(p.policy.Scope, p.policy.Standing, p.policy.EveryStep, p.job.step.Step, p.job.renew)
	if want := "[GET,POST a.test:1,2/x write /out read /work] [read /work] [read /work] tool true\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
}

func TestNoFlagsGrantNothing(t *testing.T) {
	if p, _ := planIn(t, runFlags{}, nil); p.job.step != nil || len(p.policy.Scope)+len(p.policy.Standing) > 0 {
		t.Errorf("got %+v", p)
	}
}

func TestChosenDeadlinesAreNotRenewed(t *testing.T) {
	for _, flags := range []stepFlags{{ttlSeconds: 600}, {file: "step.yaml"}} {
		p, _ := planIn(t, runFlags{step: flags}, map[string]string{"step.yaml": "{step: s, ttl_seconds: 600}"})
		if p.job.renew || p.job.step.TTLSeconds != 600 || p.policy.Budget.MaxTTL != policy.Duration(10*time.Minute) {
			t.Errorf("%+v: got %+v under %+v", flags, p.job, p.policy)
		}
	}
}

func TestStartingPlace(t *testing.T) {
	forbid := map[string]string{"policy.yaml": "{version: 1, forbid: [{type: fs, mount: /work/src}]}"}
	for want, flags := range map[string]runFlags{
		"":              {mounts: []string{"..:/work"}, policyFile: "policy.yaml"},
		"/work/src":     {mounts: []string{"..:/work"}},
		"/mnt/near":     {mounts: []string{"../..:/work", ".:/mnt/near:rw"}},
		"/work/src/sub": {mounts: []string{"..:/work"}, command: commandFlags{cwd: "sub"}},
		"/tmp":          {mounts: []string{"..:/work"}, command: commandFlags{cwd: "/tmp"}},
	} {
		if p, _ := planIn(t, flags, forbid); p.job.command.Cwd != want {
			t.Errorf("%+v: got %q, want %q", flags, p.job.command.Cwd, want)
		}
	}
}

func TestToolKeepsItsPath(t *testing.T) {
	p, dir := planIn(t, runFlags{tools: []string{"."}}, nil)
	want := Mount{Source: dir + "/project/src", Destination: dir + "/alias/src", Tool: true}
	if p.private.Mounts[0] != want || p.job.command.Cwd != "" {
		t.Errorf("got %+v in %q, want %+v", p.private.Mounts, p.job.command.Cwd, want)
	}
}

func TestRequestsKeepTheirMeaningInTheAPI(t *testing.T) {
	request, err := policy.ParseRequest([]byte(`{step: s, capabilities: [{type: tcp, host: a.test, ports: ["*"]},
		{type: http, host: a.test, methods: [GET], paths: [/], ports: []}, {type: http, host: a.test, methods: [], paths: [/]},
		{type: http, host: a.test, methods: [POST], paths: [/], query: {}, max_requests: 0, max_bytes_out: 7,
		 json: {/a: any, /b: {in: [x, 1, null]}, /c: {min: 0.5, max: 2}}}],
		escalate: {reason: why, budget: {steps: 1, requests: 2, bytes_out: 3, sums: {refunded: 0.25}}}}`))
	want, wantErr := json.Marshal(request)
	got, gotErr := json.Marshal(toAPI(request))
	if err := errors.Join(err, wantErr, gotErr); err != nil || string(got) != string(want) {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	if back := convertAll(toAPI(request).Capabilities, fromAPI); !reflect.DeepEqual(back, request.Capabilities) {
		t.Errorf("got %v back, want %v", back, request.Capabilities)
	}
}
