package replay_test

import (
	"fmt"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/history/historytest"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

func TestPortsAndLaterExecutions(t *testing.T) {
	const serving = "standing: [{type: port, ports: [80]}]\n"
	run := historytest.Start(t, serving).Use("", "port 80").Pause().Resume().Use("", "port 80").Deny("", "port 22") // 3 to 7
	for policy, want := range map[string]string{
		serving + "budget: {requests: 0}":                     "[]",
		serving + "forbid: [{type: tcp}]":                     "[]",
		serving + "forbid: [{type: port}]":                    "[#3 2x port 80: allowed -> denied]",
		"standing: [{type: tcp, host: '*', ports: [80]}]":     "[#3 2x port 80: allowed -> denied]",
		"standing: [{type: port, ports: ['*']}]":              "[#7 1x port 22: denied -> allowed]",
		"standing: [{type: port, ports: [80]}, {type: root}]": "[#2 1x root for standing: denied -> allowed]",
	} {
		if _, got := play(t, run, policy); fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, want %s", policy, got, want)
		}
	}
}

func TestInheritedLabelsCountUnderAnyPolicy(t *testing.T) {
	for _, snapshot := range []string{"snp", ""} { // An image template that starts cold has none.
		run := historytest.Start(t, "standing: [{type: port, ports: [80]}]").Use("", "port 80").
			Add(ledger.Entry{Kind: ledger.RunLabelled, Snapshot: snapshot, Labels: []string{"private"}}).Use("", "port 80")
		_, got := play(t, run, `standing: [{type: port, ports: [80], when: '!("private" in run.labels)'}]`)
		if want := "[#5 1x port 80: allowed -> denied]"; fmt.Sprint(got) != want {
			t.Errorf("from %q: got %v, want %s", snapshot, got, want)
		}
	}
}
