package review

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/history/historytest"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/runs"
	"github.com/writ-sandbox/writ/internal/control/store"
)

const terms = `
scope: [{type: http, host: a.test, methods: [GET], paths: ["/**"]}]
budget: {requests: 100, bytes_out: 1MB, sums: [{name: paid, host: a.test, paths: [/pay], json: /amount, max: 50}]}
escalation: [{name: ask, within: [{type: http, host: b.test, methods: [GET], paths: ["/**"]}], decision: ask}]
`

var admin = access.Caller{APIKey: store.APIKey{Tenant: "t", Role: access.Admin}}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// stored returns a Reviewer of one run, named "run", with some entries.
func stored(t *testing.T, entries []ledger.Entry) *Reviewer {
	t.Helper()
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "writ.db"))
	ok(t, err)
	t.Cleanup(func() { db.Close() })
	ok(t, db.Write(t.Context(), func(tx store.Tx) error {
		if err := tx.AddRun(t.Context(), store.Run{ID: "run", Tenant: "t"}, store.RunTerms{RunID: "run"}); err != nil {
			return err
		}
		return tx.Append(t.Context(), "run", entries...)
	}))
	return New(runs.Runs{Store: db})
}

func action(kind ledger.Kind, step string, a ledger.Action) ledger.Entry {
	return ledger.Entry{Kind: kind, Step: step, Action: a}
}

func story(t *testing.T) []ledger.Entry {
	get := ledger.Action{Protocol: "http", Method: "GET", Host: "a.test", Port: 80, Path: "/", BytesOut: 70}
	pay := get
	pay.Sums = map[string]budget.Decimal{"paid": 7_000_000}
	return historytest.Start(t, terms).
		Step("one", "GET a.test").Add(action(ledger.Use, "one", get)).Add(action(ledger.Use, "one", pay)).Add(action(ledger.Denial, "one", get)).
		Add(ledger.Entry{Kind: ledger.StepRefused, Step: "one"}).
		Step("two", "GET c.test").
		Escalate("three", "GET b.test").
		Add(action(ledger.Use, "", ledger.Action{Protocol: "port", Port: 80})).
		Add(action(ledger.Use, "made up by a host", get)).
		Add(ledger.Entry{Kind: ledger.StepRevoked, Step: "three"}).
		Step("four", "GET a.test").Add(ledger.Entry{Kind: ledger.StepClosed, Step: "four"}).
		Add(ledger.Entry{Kind: ledger.Gap}).Entries
}

func TestAMomentFromTheOutlineIsThatOfTheWholeLedger(t *testing.T) {
	entries := story(t)
	r := stored(t, entries)
	whole := func(visit func(ledger.Entry) error) error {
		for _, e := range append(slices.Clone(entries), ledger.Entry{Seq: int64(len(entries) + 1), Kind: ledger.Head, Time: time.Now()}) {
			if err := visit(e); err != nil {
				return err
			}
		}
		return nil
	}
	for _, e := range entries {
		for _, when := range []string{fmt.Sprint("#", e.Seq), e.Time.Format(time.RFC3339)} {
			moment, err := history.ParseMoment(when, time.UTC)
			ok(t, err)
			want, err := history.At(whole, moment)
			ok(t, err)
			got, err := r.At(t.Context(), admin, "run", when)
			ok(t, err)
			gotText, _ := json.Marshal(got)
			wantText, _ := json.Marshal(want)
			same(t, when, string(gotText), string(wantText))
		}
	}
	for _, when := range []string{"#99", "step:9", "1999-01-01T00:00:00Z", "soon"} {
		if _, err := r.At(t.Context(), admin, "run", when); !fault.Is(err, fault.Invalid) {
			t.Errorf("%s: %v", when, err)
		}
	}
}

func TestTimeline(t *testing.T) {
	r := stored(t, story(t))
	describe := func(q TimelineQuery) (string, Timeline) {
		timeline, err := r.Timeline(t.Context(), admin, "run", q)
		ok(t, err)
		var bars []string
		for _, b := range timeline.Bars {
			bars = append(bars, fmt.Sprintf("%s %s %d/%d", b.Name, b.State, b.Uses, b.Denials))
		}
		return strings.Join(bars, ", "), timeline
	}
	all, second := Paging{-1, 10}, func(n int) time.Time { return historytest.Noon.Add(time.Duration(n) * time.Second) }
	for want, q := range map[string]TimelineQuery{
		"one open 2/1, two refused 0/0, three revoked 0/0, four closed 0/0": {Paging: all, Window: Window{To: time.Now().AddDate(7000, 0, 0)}},
		"one open 2/1, two refused 0/0, three revoked 0/0":                  {Paging: all, Trouble: true},
		"one open 2/1, three revoked 0/0":                                   {Paging: all, Window: Window{second(9), second(10)}},
		"one open 2/1, four closed 0/0":                                     {Paging: all, Window: Window{second(14), second(1)}},
		"three revoked 0/0, four closed 0/0":                                {Paging: Paging{99, 2}},
		"one open 2/1":                                                      {Paging: Paging{-1, 1}, Around: "one"},
		"three revoked 0/0":                                                 {Paging: all, Name: "HRE"},
	} {
		got, _ := describe(q)
		same(t, fmt.Sprintf("%+v", q), got, want)
	}

	_, last := describe(TimelineQuery{Paging: Paging{-1, 1}})
	same(t, "the last page's window", last.Window, Window{second(14), second(15)})
	same(t, "outside steps, and gaps", []int64{last.Standing.Uses, last.Gaps}, []int64{2, 1})

	ok(t, r.runs.Store.Record(t.Context(), "run", ledger.Entry{Kind: ledger.StepExpired, Step: "one", ExpiresAt: second(62)}))
	got, later := describe(TimelineQuery{Paging: Paging{0, 1}})
	same(t, "after another entry", got, "one expired 2/1")
	same(t, "its end", later.Bars[0].EndedAt, second(62))
	same(t, "its slices", slices.Index(later.Bars[0].DenialsBySlice, 1), 3*sliceCount/60)
}

func TestOnlyAJPEGIsAScreenshot(t *testing.T) {
	shot := func(content string) ledger.Entry {
		return ledger.Entry{Kind: ledger.Denial, Evidence: ledger.Evidence{Screenshot: []byte(content)}}
	}
	r := stored(t, []ledger.Entry{shot("\xff\xd8\xff"), shot("<svg onload=alert(1)>")})
	for seq, found := range []bool{false, true, false, false} {
		if _, err := r.Screenshot(t.Context(), admin, "run", int64(seq)); fault.Is(err, fault.NotFound) == found {
			t.Errorf("entry %d: %v", seq, err)
		}
	}
}

func TestATenantsQuestionsWaitOnlyForItsOwn(t *testing.T) {
	r := New(runs.Runs{})
	nothing := func(context.Context) error { return nil }
	ok(t, r.inTurn(t.Context(), "busy", nothing))
	for range turnsPerTenant {
		r.turns["busy"] <- struct{}{}
	}
	ok(t, r.inTurn(t.Context(), "other", nothing))
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	if err := r.inTurn(gone, "busy", nothing); !fault.Is(err, fault.Unavailable) {
		t.Errorf("a third question: %v", err)
	}
}

func TestIndexesAreDroppedOnceTheyWeighTooMuch(t *testing.T) {
	r := New(runs.Runs{})
	for i := range 2 * maxWeight / newIndex().weight() {
		r.weigh(r.keep(fmt.Sprint(i)))
	}
	if len(r.indexes) != maxWeight/newIndex().weight() || r.indexes["0"] != nil {
		t.Errorf("%d are kept", len(r.indexes))
	}
}

func TestAPolicysTextReadsBackAsThatPolicy(t *testing.T) {
	awkward := `scope: [{type: http, host: "*.test", methods: ["*"], paths: ["/a,b", "/**"], when: '!("x" in run.labels)',
  json: {/n: {in: [9007199254740993, "1", "true", "no", "a: b", "", 0.10]}, /m: any}}]`
	open, _ := policy.Builtin("open")
	for _, p := range []policy.Policy{historytest.Policy(t, terms), historytest.Policy(t, awkward), open} {
		text, err := Text(p)
		ok(t, err)
		again, err := policy.Parse([]byte(text))
		if err != nil || again.Hash() != p.Hash() || !strings.HasPrefix(text, "version: 1\n") {
			t.Errorf("%v:\n%s", err, text)
		}
	}
}

func TestAPageOfLargeRefusalsIsBounded(t *testing.T) {
	large := capability.Capability{Type: capability.FS, Mount: strings.Repeat("/directory", 300), Mode: capability.Read}
	refusal := ledger.Entry{Kind: ledger.StepRefused, Capabilities: slices.Repeat([]capability.Capability{large}, 20)}
	items, _, err := stored(t, slices.Repeat([]ledger.Entry{refusal}, 40)).Entries(t.Context(), admin, "run", EntryQuery{Paging: Paging{Limit: 40}})
	ok(t, err)
	encoded, err := json.Marshal(items)
	ok(t, err)
	same(t, "the page", []any{len(items), len(encoded) < 600<<10, items[0].Shortened, items[39].Shortened}, []any{40, true, false, true})
}
