package advice_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/advice"
	"github.com/writ-sandbox/writ/internal/authority/history/historytest"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

const billing = `version: 1
scope:
  - {type: http, host: bank.test, methods: [GET], paths: ["/**"], labels: [private]}
  - {type: http, host: docs.test, methods: [GET], paths: ["/**"], when: '!("private" in run.labels)'}
standing: [{type: fs, mount: /srv, mode: read}]
forbid: [{type: http, host: bank.test, paths: ["/admin/**"]}]
escalation:
  - {name: never, within: [{type: root}], decision: deny}
  - {name: people, within: [{type: http, host: bank.test, methods: [POST], paths: ["/**"]}], decision: ask}
  - {name: cache, within: [{type: fs, mount: /mnt, mode: read}], decision: allow}
`

func summary(x advice.Explanation) string {
	parts := append([]string{x.Verdict, x.Code}, x.AddsLabels...)
	cite := func(verb string, citations []advice.Citation) {
		for _, c := range citations {
			parts = append(parts, fmt.Sprint(verb, ":", c.Line))
		}
	}
	for _, f := range x.Capabilities {
		cite("covered", f.CoveredBy)
		cite("when", f.FailedWhen)
		cite("held", f.HeldBy)
		cite("carved", f.CarvedBy)
		if f.Beyond != nil {
			parts = append(parts, fmt.Sprint(f.Beyond))
		}
	}
	if x.Escalation != nil {
		parts = append(parts, fmt.Sprint(x.Escalation.Decision, ":", x.Escalation.Place.Line))
	}
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

func TestExplain(t *testing.T) {
	for _, test := range []struct {
		allow, labels []string
		escalate      bool
		want          string
	}{
		{want: "granted"},
		{allow: []string{"GET docs.test/a"}, want: "granted covered:4"},
		{allow: []string{"GET bank.test/**"}, want: "granted private covered:3 carved:6"},
		{allow: []string{"GET bank.test/admin/a"}, want: "refused forbidden private covered:3 carved:6"},
		{allow: []string{"GET docs.test/a"}, labels: []string{"private"}, want: "refused escalation_required when:4 [GET docs.test/a] deny:0"},
		{allow: []string{"GET bank.test/a", "GET docs.test/a"}, want: "refused escalation_required private covered:3 when:4 [GET docs.test/a] deny:0"},
		{allow: []string{"read /srv/a"}, want: "refused escalation_required held:5 [read /srv/a] deny:0"},
		{allow: []string{"GET,POST bank.test/a"}, want: "refused escalation_required private covered:3 [POST bank.test/a] ask:9"},
		{allow: []string{"POST bank.test/a"}, escalate: true, want: "pending [POST bank.test/a] ask:9"},
		{allow: []string{"read /mnt"}, escalate: true, want: "granted [read /mnt] allow:10"},
		{allow: []string{"root"}, escalate: true, want: "refused escalation_denied [root] deny:8"},
	} {
		request := policy.Request{Step: "s", Capabilities: historytest.Allow(t, test.allow...)}
		if test.escalate {
			request.Escalate = &policy.Escalate{Reason: "why"}
		}
		if x, err := parse(t, billing).Explain(request, policy.State{Labels: test.labels}); err != nil || summary(x) != test.want {
			t.Errorf("%q: got %q and %v, want %q", test.allow, summary(x), err, test.want)
		}
	}
}
