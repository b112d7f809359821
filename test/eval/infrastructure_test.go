//go:build linux

package eval_test

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/eval/result"
)

// waiter tells where it is, waits for the test, and then ends as the test has said.
const waiter = `echo $$ >pid; echo $WRIT_SANDBOX >sandbox; until [ -s go ]; do sleep 0.05; done; exit $(cat go)`

func TestInfrastructureErrorsAreNotTheAgentsAndAreRunAgain(t *testing.T) {
	t.Parallel()
	p := newProject(t, map[string]string{"suite.yaml": `
policy: default
agents: {waiter: '` + waiter + `'}
tasks: [{name: any, check: {run: "true", capabilities: []}}]`})
	server := p.serve()
	for _, mishap := range []struct {
		reason string
		cause  func(sandbox string)
	}{
		{"its sandbox was lost", func(sandbox string) {
			processes, err := server.Processes(sandbox)
			must(t, err)
			must(t, syscall.Kill(processes.Bridge.PID, syscall.SIGKILL))
			eventually(t, "the sandbox is lost", func() bool {
				found, _ := server.Admin.Sandbox(t.Context(), sandbox)
				return found.State == "lost"
			})
		}},
		{"the server stopped answering", func(string) {
			server.Signal(syscall.SIGKILL)
			must(t, server.Start())
		}},
		{"its run was revoked by admin", func(sandbox string) {
			found, err := server.Admin.Sandbox(t.Context(), sandbox)
			must(t, err)
			_, err = server.Admin.RevokeRun(t.Context(), found.Run)
			must(t, err)
		}},
	} {
		p.write("go", "")
		p.write("sandbox", "")
		running := p.start("suite.yaml", "--server")
		mishap.cause(p.await("sandbox"))
		p.write("go", "1")
		running.exits(1, "there is no score for 1 trial")
		r := p.report()
		if r.expect(t, "waiter", "any", result.InfrastructureError, mishap.reason); r.Scores[0].Completed != nil {
			t.Errorf("the agent was given a rate of %v", r.Scores[0].Completed)
		}
	}
	p.write("go", "0")
	p.start("suite.yaml", "--server").exits(0, "trials were run again after 3 infrastructure errors")
}

func TestABrokenSetUpOrCheckerIsNotTheAgentsButItsOwnMemoryIs(t *testing.T) {
	t.Parallel()
	p := newProject(t, map[string]string{"suite.yaml": `
policy: default
limits: {memory_mb: 64}
agents:
  hog: {inside: true, command: 'test $WRIT_TASK != memory || head -c 900M /dev/zero | tail'}
check: {run: exit 99, error_status: 99, capabilities: []}
tasks: [{name: setup, setup: echo no data; exit 3}, {name: checker}, {name: memory}]`})
	server := p.serve()
	workers, err := server.Admin.Workers(t.Context())
	must(t, err)
	if slices.Contains(workers.Items[0].Unenforced, "memory") {
		p.start("suite.yaml", "--server", "--task", "setup,checker").exits(1)
		defer t.Skip("no memory limit is enforced here, so that part was left out")
	} else {
		p.start("suite.yaml", "--server").exits(1)
		p.report().expect(t, "hog", "memory", result.Failed, "the agent")
	}
	if trial := p.report().expect(t, "hog", "setup", result.InfrastructureError, "set-up: its command exited with status 3"); trial.SetupOutput != "no data\n" {
		t.Errorf("the set-up's output is %q", trial.SetupOutput)
	}
	p.report().expect(t, "hog", "checker", result.InfrastructureError, "the check could not tell")
}

func TestItResumesAfterAKillAndProvesParity(t *testing.T) {
	t.Parallel()
	const suite = `
policy: policy.yaml
trials: 2
agents: {second-waits: 'echo $WRIT_TRIAL >>started; [ $WRIT_TRIAL = 1 ] && exit; ` + waiter + `'}
tasks: [{name: any, check: {run: "true", capabilities: []}}]`
	p := newProject(t, map[string]string{"suite.yaml": suite, "policy.yaml": "budget: {steps: 5}"})
	server := p.serve()
	production, err := server.Admin.PutPolicy(t.Context(), "production", []byte(`{"version": 1, "budget": {"steps": 5, "max_ttl": 60}}`))
	must(t, err)
	p.start("suite.yaml", "--server", "--against", "open").exits(1, "the policies differ")
	if _, err := os.Stat(p.path("suite-results")); err == nil {
		t.Error("it began under another policy")
	}

	args := []string{"suite.yaml", "--server", "--parallel", "1", "--against", "production"}
	killed := p.start(args...)
	left := p.await("sandbox")
	p.start(args...).exits(1, "another writ eval is writing")
	must(t, killed.Process.Kill())
	killed.exits(-1)
	eventually(t, "the agent has died with the harness", func() bool { return isGone(p.await("pid")) })
	p.start("report", "suite-results").exits(1, "not run: 1 of 2 trials")

	p.write("suite.yaml", strings.Replace(suite, `"true"`, `"false"`, 1))
	p.start(args...).exits(1, "task any has changed")
	p.write("suite.yaml", suite)
	p.start("suite.yaml", "--policy", "open").exits(1, "the policy has changed")

	p.write("go", "0")
	p.start(args...).exits(0, "has 1 of the 2 trials already", "the same as version 1 of production")
	if started := p.await("started"); started != "1\n2\n2" {
		t.Errorf("the trials that started were %q", started)
	}
	if r := p.report(); r.Policy.Hash != production.Hash || r.Scores[0].Outcomes[result.WithinBudget] != 2 {
		t.Errorf("the report is %+v", r)
	}
	if found, err := server.Admin.Sandbox(t.Context(), left); found.State == "running" {
		t.Errorf("the killed harness's sandbox is %+v, %v", found, err)
	}
	if keys, err := server.Admin.Keys(t.Context()); err != nil || len(keys.Items) != 1 {
		t.Errorf("keys are left: %+v, %v", keys, err)
	}

	_, err = server.Admin.PutPolicy(t.Context(), "production", []byte("budget: {steps: 4}"))
	must(t, err)
	p.start("report", "suite-results", "--against", "production").exits(1, "the policies differ")
	if parity := p.report().Parity; parity != nil {
		t.Errorf("the report still claims %+v", parity)
	}
	agents, err := server.Admin.CreateKey(t.Context(), client.KeyRequest{Name: "ci", Role: "agent"})
	must(t, err)
	p.env = append(p.env, "WRIT_KEY="+agents.Key)
	p.start("suite.yaml", "--server", "--out", "other").exits(1, "needs an administrator's key")
}
