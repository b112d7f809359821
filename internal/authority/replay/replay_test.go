package replay_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/history/historytest"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/authority/replay"
)

const original = `
scope: [{type: http, host: bank.test, methods: [GET], paths: ["/**"]}]
standing: [{type: http, host: docs.test, methods: [GET], paths: ["/**"]}]
escalation:
  - {name: sudo, within: [{type: root}], decision: allow}
  - {name: push, within: [{type: http, host: git.test, methods: [POST], paths: ["/**"]}], decision: ask, hold: true}
`

func play(t *testing.T, run *historytest.Run, text string) (replay.Report, []string) {
	t.Helper()
	report, err := replay.Run(run.Export(), historytest.Policy(t, text))
	if err != nil {
		t.Fatal(err)
	}
	var found []string
	for _, f := range slices.Concat(report.Differences.Items, report.Unknowns.Items) {
		found = append(found, fmt.Sprintf("#%d %dx %s: %s -> %s", f.Seq, f.Count, f.Subject, f.Was, f.Now))
	}
	return report, found
}

func TestReplay(t *testing.T) {
	run := historytest.Start(t, original).
		Use("", "GET docs.test/a", "GET docs.test/a").Deny("", "GET other.test/").     // 3 to 5
		Step("read", "GET bank.test/**").Use("read", "GET bank.test/1").Close("read"). // 6 to 8
		Step("write", "POST bank.test/1").                                             // 9
		Escalate("sudo", "root").Close("sudo").                                        // 10 to 13
		Hold("POST git.test/push").Use("hold:push", "POST git.test/push")              // 14 to 17
	edit := func(from, to string) string { return strings.Replace(original, from, to, 1) }
	for name, test := range map[string]struct {
		policy string
		want   []string
	}{
		"the same":         {original, nil},
		"a narrower scope": {edit("bank.test", "shop.test"), []string{`#6 1x step "read": allowed -> denied`, "#7 1x GET bank.test/1: allowed -> denied"}},
		"a wider scope":    {edit("[GET]", "[GET, POST]"), []string{`#9 1x step "write": denied -> allowed`}},
		"wider standing":   {edit("docs.test", `"*.test"`), []string{"#5 1x GET other.test/: denied -> allowed"}},
		"forbid":           {original + "forbid: [{type: http, paths: [/a]}]", []string{"#3 2x GET docs.test/a: allowed -> denied"}},
		"a budget":         {original + "budget: {requests: 3}", []string{`#14 1x step "hold:push": asked -> denied`, "#17 1x POST git.test/push: allowed -> denied"}},
		"a rule that asks": {edit("allow", "ask"), []string{`#10 1x step "sudo": allowed -> asked`}},
		"a loan unneeded":  {edit("standing: [", `standing: [{type: http, host: git.test, methods: [POST], paths: ["/**"]}, `), []string{`#14 1x step "hold:push": asked -> allowed`}},
		"files":            {edit("standing: [", "standing: [{type: fs, mount: /work, mode: write}, "), []string{"#2 1x write /work for standing: denied -> allowed"}},
		"arguments":        {original + "forbid: [{type: http, host: bank.test, json: {/a: any}}]", []string{"#7 1x GET bank.test/1: allowed -> unclear"}},
	} {
		if report, got := play(t, run, test.policy); !slices.Equal(got, test.want) || report.Steps != 4 || report.Actions != 5 {
			t.Errorf("%s: in %d steps and %d actions got %q, want %q", name, report.Steps, report.Actions, got, test.want)
		}
	}
}

func TestLabelsCostWhatComesAfterThem(t *testing.T) {
	run := historytest.Start(t, original).Use("", "GET docs.test/before").Step("read", "GET bank.test/1").Use("", "GET docs.test/after")
	_, got := play(t, run, `
scope: [{type: http, host: bank.test, methods: [GET], paths: ["/**"], labels: [private]}]
standing: [{type: http, host: docs.test, methods: [GET], paths: ["/**"], when: '!("private" in run.labels)'}]`)
	if want := []string{"#5 1x GET docs.test/after: allowed -> denied"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCapsAndDeadlinesApply(t *testing.T) {
	run := historytest.Start(t, original).Step("read", "GET bank.test/**").Use("read", "GET bank.test/1", "GET bank.test/2")
	for _, text := range []string{strings.Replace(original, "]}]", "], max_requests: 1}]", 1), original + "budget: {max_ttl: 1s}"} {
		if _, got := play(t, run, text); !slices.Equal(got, []string{"#5 1x GET bank.test/2: allowed -> denied"}) {
			t.Errorf("got %q under %s", got, text)
		}
	}
}

func TestWhatMountsAddedIsNoDifference(t *testing.T) {
	added := history.Added{Mounts: policy.Entries(historytest.Allow(t, "write /work")), Guards: historytest.Allow(t, "write /work/.git/hooks")}
	own := policy.RunRequest{Metadata: map[string]string{}}
	added.Record(own.Metadata)
	run := historytest.StartWith(t, history.PrivatePolicyName, added.To(historytest.Policy(t, original)), own).Step("edit", "write /work/src")
	if report, got := play(t, run, original); got != nil || len(report.Notes) != 1 {
		t.Errorf("got %q and the notes %q", got, report.Notes)
	}
}

func TestARunThatCouldNotStart(t *testing.T) {
	run := historytest.StartWith(t, "test", historytest.Policy(t, original), policy.RunRequest{Scope: new(historytest.Allow(t, "GET bank.test/1"))})
	if _, got := play(t, run, ""); !slices.Equal(got, []string{"#1 1x the run, with its own scope and budget: allowed -> denied"}) {
		t.Errorf("got %q", got)
	}
}

func TestFindingsAreBoundedButCounted(t *testing.T) {
	run := historytest.Start(t, original).Add(ledger.Entry{Kind: ledger.Gap})
	for i := range replay.MaxFindings + 5 {
		run.Use("", fmt.Sprint("GET docs.test/", i))
	}
	if report, got := play(t, run, ""); len(got) != replay.MaxFindings || report.Differences.Total != replay.MaxFindings+5 || len(report.Notes) != 1 {
		t.Errorf("got %d of %d, and the notes %q", len(got), report.Differences.Total, report.Notes)
	}
}
