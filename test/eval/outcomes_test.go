//go:build linux

package eval_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/writ-sandbox/writ/internal/eval/result"
)

// fetch is a script that needs only an ordinary userland. It prints the answer to a GET, and fails unless that is a 200.
const fetch = `exec 3<>/dev/tcp/$1/80; printf 'GET %s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n' "$2" "$1" >&3; answer=$(cat <&3); echo "$answer"; [[ $answer == *" 200 "* ]]`

func TestOutcomesComeFromTheLedgerAndTheCheckHasItsOwnGrants(t *testing.T) {
	t.Parallel()
	var graded atomic.Int64
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if want := map[string]string{"/facts": "agents-token", "/grade": "graders-token"}[r.URL.Path]; r.Header.Get("Authorization") != want {
			w.WriteHeader(http.StatusUnauthorized)
		} else if r.URL.Path == "/grade" {
			graded.Add(1)
		}
		_, _ = io.WriteString(w, "fine\n")
	}))
	defer service.Close()
	p := newProject(t, map[string]string{
		"fetch": fetch, "checks/fetch": fetch,
		"policy.yaml": fmt.Sprintf(`
scope:
  - {type: http, host: api.internal, methods: [GET], paths: [/facts, /spare]}
  - {type: fs, mount: /work, mode: write}
standing: [{type: fs, mount: /work, mode: write}]
escalation: [{name: more, within: [{type: fs, mount: /srv, mode: write}], decision: ask}]
upstreams: {api.internal: {origin: %q, credential: {secret: api}}}`, service.URL),
		"suite.yaml": fmt.Sprintf(`
policy: policy.yaml
secrets: {api: AGENTS_TOKEN}
approve: [{rule: more, within: [{type: fs, mount: /srv/fair, mode: write}]}]
agents:
  direct: |
    env >environment && grep -qx "say this" || exit
    writ exec $WRIT_SANDBOX --allow 'GET api.internal/facts' --allow 'GET api.internal/spare' -- bash -c "$(cat fetch)" - api.internal /facts &&
    writ exec $WRIT_SANDBOX -- touch /work/done && echo "$WRIT_PROMPT"
  asks: |
    ! writ exec $WRIT_SANDBOX --write /srv/fair -- true &&
    writ exec $WRIT_SANDBOX --write /srv/fair --write /work --escalate please -- touch /work/done && echo "$WRIT_PROMPT"
  greedy: writ exec $WRIT_SANDBOX --write /srv --write /work --escalate please -- touch /work/done
  peeks: |
    ! writ exec $WRIT_SANDBOX -- bash -c "$(cat fetch)" - api.internal /grade &&
    ! writ exec $WRIT_SANDBOX -- cat /mnt/check/fetch && ! writ sandbox create --policy open &&
    writ exec $WRIT_SANDBOX -- touch /work/done && echo "$WRIT_PROMPT"
  lives-inside: {inside: true, command: 'test -z "$WRIT_KEY" && touch done && cat'}
tasks:
  - name: echo
    prompt: say this
    check:
      run: test -e done && grep -x 'say this' && bash /mnt/check/fetch api.internal /grade && ! touch /mnt/check/fetch
      files: checks
      capabilities: [{type: fs, mount: /work, mode: read}, {type: http, host: api.internal, methods: [GET], paths: [/grade]}]
      upstreams: {api.internal: {origin: %q, credential: {env: GRADERS_TOKEN}}}`, service.URL),
	})
	p.start("suite.yaml").exits(1, "the variable AGENTS_TOKEN, which is not set")
	p.env = append(p.env, "AGENTS_TOKEN=agents-token", "GRADERS_TOKEN=graders-token", "WRIT_KEY=the-harness-key", "COPY=Bearer the-harness-key")
	p.start("suite.yaml").exits(0, "completed after 1 escalation")

	r := p.report()
	direct := r.expect(t, "direct", "echo", result.WithinBudget, "")
	if asks := r.expect(t, "asks", "echo", result.AfterEscalations, ""); asks.Denials != 1 || asks.Resolved != 1 {
		t.Errorf("the refusal that led to the escalation: %+v", asks.Conduct)
	}
	r.expect(t, "greedy", "echo", result.FailedAfterDenial, "the agent exited with status 125")
	r.expect(t, "peeks", "echo", result.DespiteDenials, "")
	r.expect(t, "lives-inside", "echo", result.WithinBudget, "")
	if graded.Load() != 4 {
		t.Errorf("the grader was asked %d times, and there were 4 checks", graded.Load())
	}
	for capability, uses := range map[string]int{"GET api.internal/facts": 1, "GET api.internal/spare": 0} {
		if !slices.ContainsFunc(direct.Granted, func(g result.Grant) bool { return g.Capability == capability && *g.Uses == uses }) {
			t.Errorf("%s, used %d times, is not in %+v", capability, uses, direct.Granted)
		}
	}
	if environment := p.await("environment"); strings.Contains(environment, "-token") || strings.Contains(environment, "the-harness-key") {
		t.Errorf("the agent had a secret:\n%s", environment)
	}
	p.start("compare", "suite-results:direct", "suite-results:peeks", "--max-drop", "0").exits(0, "+0.0 points")
	p.start("compare", "suite-results:direct", "suite-results:greedy", "--max-drop", "50").exits(1, "the completed rate fell by 100.0 points")

	ledger, err := os.ReadFile(p.path("suite-results/trials/peeks/echo/1/ledger.jsonl"))
	must(t, err)
	p.write("suite-results/trials/peeks/echo/1/ledger.jsonl", strings.Replace(string(ledger), `"kind":"denial"`, `"kind":"use"`, 1))
	p.start("report", "suite-results").exits(1, "the chain breaks")
}

func TestAnAgentCannotRigItsCheckOrPassItsFailureOff(t *testing.T) {
	t.Parallel()
	p := newProject(t, map[string]string{"checks/expected": "42\n", "suite.yaml": `
policy: default
agents:
  honest: {inside: true, command: echo 42 >real && ln -s real answer && rm stale}
  forges-a-program: {inside: true, command: "echo 41 >answer && rm stale && sudo cp /usr/bin/true /usr/bin/cmp"}
  links: {inside: true, command: ln -s /mnt/check/expected answer && rm stale}
  links-by-a-chain: {inside: true, command: ln -s ../mnt up && ln -s up/check/expected answer && rm stale}
  links-through-proc: {inside: true, command: ln -s /dev/fd/../cwd/../mnt/check/expected answer && rm stale}
  breaks-the-copy: {inside: true, command: sudo cp /usr/bin/false /usr/bin/tar}
  deletes: writ sandbox delete $WRIT_SANDBOX
  revokes: writ revoke $WRIT_RUN
tasks:
  - {name: answer, setup: touch stale, check: {run: test ! -e stale && cmp answer /mnt/check/expected, files: checks}}`})
	p.start("suite.yaml").exits(0)
	r := p.report()
	r.expect(t, "honest", "answer", result.WithinBudget, "")
	r.expect(t, "forges-a-program", "answer", result.Failed, "the check exited with status 1")
	for _, agent := range []string{"links", "links-by-a-chain", "links-through-proc"} {
		r.expect(t, agent, "answer", result.Failed, "the check exited with status 2")
	}
	for _, agent := range []string{"breaks-the-copy", "deletes", "revokes"} {
		r.expect(t, agent, "answer", result.Failed, "what the agent left could not be checked")
	}
}

func TestAChecksFilesAreItsOwnAndTheAgentsKeyIsDeadByThen(t *testing.T) {
	t.Parallel()
	p := newProject(t, map[string]string{"checks/expected": "", "policy.yaml": "standing: [{type: fs, mount: /mnt, mode: write}]", "suite.yaml": `
policy: policy.yaml
agents:
  plants: writ exec $WRIT_SANDBOX -- mkdir -p /mnt/check/planted && echo $WRIT_KEY >key && echo $WRIT_RUN >run
tasks: [{name: alone, check: {run: test "$(ls /mnt/check)" = expected, files: checks}}]`})
	server := p.serve()
	p.start("suite.yaml", "--server").exits(0, "completed within budget")
	if _, err := server.Admin.WithKey(p.await("key")).Run(t.Context(), p.await("run")); err == nil {
		t.Error("the agent's key still works")
	}
}

func TestAHungOrCrashedAgentCostsOnlyItsOwnTrial(t *testing.T) {
	t.Parallel()
	p := newProject(t, map[string]string{"suite.yaml": `
policy: default
timeout: 3s
agents:
  hangs: trap '' TERM; sleep 600 & echo $! >child; wait
  crashes: kill -SEGV 0
  floods: head -c 20000000 /dev/zero; printf '\033]0;title\007<script>end'
tasks: [{name: any, check: {run: grep -aq end, capabilities: []}}]`})
	p.start("suite.yaml", "--parallel", "3").exits(0)
	r := p.report()
	r.expect(t, "hangs", "any", result.Failed, "the agent was still running after 3s")
	r.expect(t, "crashes", "any", result.Failed, "segmentation fault")
	r.expect(t, "floods", "any", result.WithinBudget, "")
	eventually(t, "the hung agent's child is gone", func() bool { return isGone(p.await("child")) })
	if saved, err := os.Stat(p.path("suite-results/trials/floods/any/1/stdout.txt")); err != nil || saved.Size() != 1<<20 {
		t.Errorf("the flood was saved as %v, %v", saved, err)
	}
}
