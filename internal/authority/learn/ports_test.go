package learn_test

import (
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/history/historytest"
	"github.com/writ-sandbox/writ/internal/authority/learn"
)

func TestPortsAreCutToWhatWasServed(t *testing.T) {
	run := historytest.Start(t, `
scope: [{type: port, ports: [3000, 3001]}]
standing: [{type: port, ports: [80, 81]}]`).
		Use("", "port 80").Step("serve", "port 3000,3001").Pause().Resume().Use("serve", "port 3001").Deny("", "port 22")
	p := draft(t, learn.Options{}, run).Policy
	expect(t, withTerms(p.Standing), "[port 80[]]")
	expect(t, withTerms(p.Scope), "[port 3000,3001[]]")
	expect(t, []int64{*p.Budget.Steps, *p.Budget.Requests, *p.Budget.BytesOut}, "[1 0 0]")

	p = draft(t, learn.Options{Used: true, Denials: true}, run).Policy
	expect(t, withTerms(p.Standing), "[port 80[] port 22[]]")
	expect(t, withTerms(p.Scope), "[port 3001[]]")
	expect(t, *p.Budget.Requests, "0")
}
