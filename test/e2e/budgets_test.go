//go:build linux

package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

func (b *box) itsRun() client.Run {
	b.t.Helper()
	return must(b.Client.Run(ctx, b.Sandbox.Run))(b.t)
}

func (u *upstream) count() int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.seen)
}

func TestC8ConcurrentStepsGetExactlyTheBudget(t *testing.T) {
	service := newUpstream(t, nil)
	first := newBox(t, service.policy()+"budget: {requests: 100}")
	second := newBoxOn(t, first.server, client.SandboxRequest{Run: first.Sandbox.Run})
	boxes, steps := []*box{first, second}, make([]string, 10)
	for i := range steps {
		steps[i] = boxes[i%2].open(getAPI)
	}
	var sending sync.WaitGroup
	outputs := make([]string, len(steps))
	for i, step := range steps {
		sending.Go(func() {
			result, err := first.Exec(ctx, boxes[i%2].ID, shell(step, `curl -s -Z -w '<%{http_code}>' 'http://api.test/[1-15]'`))
			if outputs[i] = result.Stdout; err != nil || result.ExitCode != 0 {
				t.Logf("curl: error %v, exit code %d, timed out: %t", err, result.ExitCode, result.TimedOut)
			}
		})
	}
	sending.Wait()
	for _, denial := range first.entries(ledger.Denial) {
		equal(t, denial.Code, "budget_exhausted")
	}
	all := strings.Join(outputs, "")
	equal(t, fmt.Sprint(strings.Count(all, "<200>"), strings.Count(all, "<403>"), service.count()), "100 50 100")
	equal(t, first.itsRun().Spent.Requests, 100)
	equal(t, first.entries(ledger.Denial)[0].Code, "budget_exhausted")
	refused(t, errorOf(first.OpenStep(ctx, first.ID, client.StepRequest{Step: "late", Capabilities: []client.Capability{getAPI}})), "budget_exhausted")
}

func TestC8StepsAndRenewalsAreBudgeted(t *testing.T) {
	b := newBox(t, anyFiles+"budget: {steps: 3}")
	step := b.open()
	must(b.RenewStep(ctx, step, client.Renewal{}))(t)
	var granted atomic.Int32
	var asking sync.WaitGroup
	for range 8 {
		asking.Go(func() {
			if _, err := b.OpenStep(ctx, b.ID, client.StepRequest{Step: "racing"}); err == nil {
				granted.Add(1)
			}
		})
	}
	asking.Wait()
	equal(t, granted.Load(), 1)
	refused(t, errorOf(b.RenewStep(ctx, step, client.Renewal{})), "budget_exhausted")
	b.run(step, "true")
}

func TestC8EveryOutboundByteCounts(t *testing.T) {
	var received atomic.Int64
	service := newUpstream(t, func(_ http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		received.Add(n)
	})
	b := newBox(t, service.policy()+"budget: {bytes_out: 1MB}")
	step := b.open(client.HTTP("*", "api.test", "/**"))
	equal(t, b.run(step, status("-H \"X-Pad: $(printf %020000d 0)\" https://api.test/?$(printf %05000d 0)")), "200")
	equal(t, b.itsRun().Spent.BytesOut > 25000, true)
	equal(t, b.run(step, "head -c 2M /dev/zero >/tmp/big; "+status("--data-binary @/tmp/big https://api.test/")), "403")
	equal(t, received.Load(), 0)
	b.try(step, "cat /tmp/big | curl -s -T - https://api.test/")
	equal(t, received.Load() < 1e6 && b.itsRun().Spent.BytesOut <= 1e6, true)
}

func TestC8SumsAndArguments(t *testing.T) {
	service := newUpstream(t, nil)
	b := newBox(t, service.policy()+`budget: {sums: [{name: refunded, host: api.test, paths: [/refunds], json: /amount, max: 500}]}`)
	refunds := client.HTTP("POST", "api.test", "/refunds")
	refunds.JSON, refunds.MaxRequests = map[string]client.Matcher{"/amount": {Max: "300"}, "/note": {Any: true}}, new(int64(4))
	step := b.open(refunds)
	refund := func(body string) string {
		if result := b.try(step, "curl -s -H content-type:application/json -d '"+body+"' https://api.test/refunds"); len(result.Denials) > 0 {
			return result.Denials[0].Code
		}
		return "sent"
	}
	for _, c := range [][2]string{
		{`{"amount": 299.99, "note": "a"}`, "sent"},
		{`{"amount": 301}`, "not_granted"},
		{`{"amount": 1, "to": "me"}`, "not_granted"},
		{`{"amount": 1, "amount": 9000}`, "ambiguous_arguments"},
		{`{"amount": -100}`, "amount_unclear"},
		{`{"amount": 200.02}`, "budget_exhausted"},
		{`{"amount": 200.01}`, "sent"},
		{`{"amount": 0}`, "sent"},
		{`{"amount": 0}`, "sent"},
		{`{"amount": 0}`, "capability_exhausted"},
	} {
		equal(t, c[0]+refund(c[0]), c[0]+c[1])
	}
	equal(t, service.count(), 4)
	equal(t, b.itsRun().Spent.Sums["refunded"], "500")
}

func TestC8ACrashAddsNoAllowance(t *testing.T) {
	s, service := ownServer(t), newUpstream(t, nil)
	b := newBoxOn(t, s, client.SandboxRequest{Policy: putPolicy(t, s, service.policy()+"budget: {requests: 60}")})
	step := b.open(getAPI, client.Write("/work"))
	request := shell(step, `until curl -s -Z 'http://api.test/[1-4]' | grep -q budget_exhausted; do sleep 0.05; done; touch /work/done`)
	request.Background = true
	must(b.Exec(ctx, b.ID, request))(t)
	for _, reached := range []int{5, 25} {
		eventually(t, "requests flow", func() bool { return service.count() >= reached })
		s.Signal(syscall.SIGKILL)
		ok(t, s.Start())
	}
	b.run(step, "until [ -e /work/done ]; do sleep 0.05; done")
	equal(t, service.count() <= 60, true)
	equal(t, b.itsRun().Spent.Requests, 60)
}

func TestWithTheStoreFullNothingOpensOrPassesUnrecordedAndStepsExpire(t *testing.T) {
	s := ownServer(t)
	service, gone := endless(t)
	b := newBoxOn(t, s, client.SandboxRequest{Policy: putPolicy(t, s, service.policy()+"budget: {requests: 10}")})
	brief := must(b.OpenStep(ctx, b.ID, client.StepRequest{Step: "brief", TTLSeconds: 5, Capabilities: []client.Capability{getAPI}}))(t)
	equal(t, b.talk(brief.ID, "curl -sN https://api.test/").line(), "begun")
	inside := b.talk(b.open(getAPI), repl)

	// No file of the server's can be written past its first byte now.
	ok(t, unix.Prlimit(s.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: unix.RLIM_INFINITY}, nil))
	refused(t, errorOf(b.OpenStep(ctx, b.ID, client.StepRequest{Step: "new"})), "unavailable")
	equal(t, inside.ask(status("https://api.test/unpaid")), "503")
	<-gone
	equal(t, service.count(), 1)

	ok(t, unix.Prlimit(s.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}, nil))
	eventually(t, "the ledger has caught up", func() bool { return len(b.entries(ledger.Use, ledger.Denial, ledger.StepExpired)) == 3 })
	equal(t, len(b.entries(ledger.StepGranted)), 2)
}

func labelledPolicy(public, private *upstream) string {
	const internet = `{type: http, host: public.test, methods: [GET], paths: ["/**"], when: '!("private" in run.labels)'}`
	return `
scope:
  - {type: http, host: private.test, methods: [GET], paths: ["/**"], labels: [private]}
  - {type: http, host: api.test, methods: [GET], paths: ["/**"]}
  - {type: fs, mount: /srv, mode: write, when: '!("private" in run.labels)'}
  - ` + internet + `
standing: [` + internet + `]
upstreams: {public.test: {origin: "` + public.URL + `"}, api.test: {origin: "` + public.URL + `"}, private.test: {origin: "` + private.URL + `"}}`
}

func TestARunThatGetsPrivateDataLosesTheInternetAtOnce(t *testing.T) {
	public, gone := endless(t)
	b := newBox(t, labelledPolicy(public, newUpstream(t, nil)))
	sibling := newBoxOn(t, b.server, client.SandboxRequest{Run: b.Sandbox.Run})
	internet, secrets := client.HTTP("GET", "public.test", "/**"), client.HTTP("GET", "private.test", "/**")
	both := client.StepRequest{Step: "both", Capabilities: []client.Capability{internet, secrets}}
	refused(t, errorOf(b.OpenStep(ctx, b.ID, both)), "escalation_required")
	equal(t, len(b.itsRun().Labels), 0)

	earlier, writer := sibling.open(internet, getAPI), b.open(client.Write("/srv"))
	cut := []*session{sibling.talk(earlier, "curl -sN https://public.test/"), sibling.talk("", "curl -sN https://public.test/")}
	kept := sibling.talk(earlier, "curl -sN https://api.test/")
	for _, download := range append(cut, kept) {
		equal(t, download.line(), "begun")
	}
	equal(t, b.run(b.open(secrets), status("https://private.test/")), "200")
	for _, download := range cut {
		<-gone
		<-download.exit
	}
	equal(t, len(gone)+len(kept.exit), 0)
	equal(t, must(b.Step(ctx, writer))(t).State, "revoked")
	later := newBoxOn(t, b.server, client.SandboxRequest{Run: b.Sandbox.Run})
	for _, answer := range []string{
		sibling.run(earlier, status("https://public.test/")), sibling.run("", status("https://public.test/")), later.run("", status("https://public.test/")),
	} {
		equal(t, answer, "403")
	}
	equal(t, fmt.Sprint(b.itsRun().Labels, len(b.entries(ledger.RunLabelled)), len(b.entries(ledger.StepNarrowed)), len(b.entries(ledger.StandingChanged))), "[private] 1 1 2")
}

func TestARenewalCannotChangeAStepsFiles(t *testing.T) {
	b := newBox(t, `
scope: [{type: http, host: api.test, methods: [GET], paths: ["/**"], labels: [private]}]
every_step: [{type: fs, mount: /srv, mode: write, when: '"private" in run.labels'}]`)
	earlier := b.open()
	must(b.RenewStep(ctx, earlier, client.Renewal{}))(t)
	b.open(getAPI)
	refused(t, errorOf(b.RenewStep(ctx, earlier, client.Renewal{})), "conflict")
}

func TestC7RevokingARunCutsItEvenWithTheStoreFull(t *testing.T) {
	s := ownServer(t)
	service, gone := endless(t)
	b := newBoxOn(t, s, client.SandboxRequest{Policy: putPolicy(t, s, service.policy()+"budget: {max_ttl: 1h}")})
	equal(t, b.talk(b.open(getAPI), "curl -sN https://api.test/").line(), "begun")
	ok(t, unix.Prlimit(s.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: unix.RLIM_INFINITY}, nil))
	refused(t, errorOf(b.RevokeRun(ctx, b.Sandbox.Run)), "unavailable")
	eventually(t, "the download was cut", func() bool { return len(gone) > 0 })
	ok(t, unix.Prlimit(s.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}, nil))
	equal(t, must(b.RevokeRun(ctx, b.Sandbox.Run))(t).State, "revoked")
}
