package history_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/history/historytest"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

func TestWalkRefusesWhatIsNotOneLedgerInOrder(t *testing.T) {
	e := historytest.Start(t, "").Step("a").Close("a").Entries
	head, later, again := ledger.Entry{Seq: 5, Kind: ledger.Head, Time: historytest.Noon}, e[0], e[0]
	later.Version, again.Seq = ledger.Version+1, 2
	for want, entries := range map[string][]ledger.Entry{
		"the ledger is empty":                  nil,
		"entry 4: it stands where 3 belongs":   {e[0], e[1], e[3]},
		"entry 2: it stands where 1 belongs":   e[1:],
		"entry 1: it follows the signed head":  slices.Concat(e, []ledger.Entry{head}, e),
		"entry 2: a ledger has run.started":    {e[0], again},
		"entry 1: the ledger is of version 2,": {later},
	} {
		_, err := historytest.Source(entries).Walk(func(history.Run) error { return nil }, func(ledger.Entry) error { return nil })
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAddedIsToldFromWhatTheUserWrote(t *testing.T) {
	const own = "[{type: fs, mount: /own, mode: write}]\n"
	added := history.Added{Mounts: policy.Entries(historytest.Allow(t, "write /work")), Guards: historytest.Allow(t, "write /work/.git/hooks")}
	run := history.Run{
		Policy:  added.To(historytest.Policy(t, "scope: "+own+"standing: "+own+"every_step: "+own+"forbid: "+own)),
		Request: policy.RunRequest{Metadata: map[string]string{}},
	}
	added.Record(run.Request.Metadata)
	expect := func(want string) {
		t.Helper()
		if got := fmt.Sprint(run.Added()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	expect("{[] []}")
	run.PolicyName = history.PrivatePolicyName
	expect("{[write /work] [write /work/.git/hooks]}")
	run.Request.Metadata = map[string]string{"mounts": "3", "git_guards": "-1"}
	expect("{[] []}")
}
