package policy_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/policy"
)

const notPrivate = `when: '!("private" in run.labels)'`

const privateAndPublic = `
scope: [<GET billing/invoices/**|labels: [private]>, <GET billing>, <GET docs|` + notPrivate + `>, <GET both/a>, <GET both/b|` + notPrivate + `>]
every_step: [<GET search|` + notPrivate + `>, <read /work>]
standing: [<GET news|` + notPrivate + `>]
escalation: [{name: any, decision: allow, within: [<tcp billing:443>, <GET *.test>]}]`

func TestOverlapPutsLabelsOnTheRun(t *testing.T) {
	e := compile(t, privateAndPublic, "")
	for wanted, isPrivate := range map[string]bool{"GET billing/invoices/1": true, "GET billing": true, "GET billing/*/1": true, "GET billing/status": false} {
		d := mustDecide(t, e, asking(t, wanted), fresh, "granted")
		if slices.Contains(d.Labels, "private") != isPrivate || allows(t, d.Authority, "GET", "search", "/") == isPrivate {
			t.Errorf("%s: got %+v", wanted, d)
		}
	}
	if d := mustDecide(t, e, escalating(t, "", "", "tcp billing:443"), labelled("z"), "allow any"); !slices.Equal(d.Labels, []string{"private", "z"}) {
		t.Errorf("got %v", d.Labels)
	}
	if d := mustDecide(t, e, escalating(t, "", "", "GET billing", "root"), fresh, "deny"); d.Labels != nil || d.Authority.Allow != nil {
		t.Errorf("a denial gave %+v", d)
	}
}

func TestAnotherPortOfAnOriginGivesItsLabels(t *testing.T) {
	e := compile(t, `
scope: [<GET billing/invoices/**|labels: [private]>, <tcp db:5432|labels: [private]>, <GET plain|labels: [private]>, <GET *:*>, <tcp *:*>]
upstreams: {billing: {origin: "http://127.0.0.1:8081"}, db: {origin: "tcp://127.0.0.1:5432"}}`, "")
	for wanted, isPrivate := range map[string]bool{
		"GET billing:81/invoices/1": true, "tcp billing:81": true, "tcp db:1": true, "GET *:81": true, "GET billing:81/status": false, "GET plain:81": false,
	} {
		if d := mustDecide(t, e, asking(t, wanted), fresh, "granted"); slices.Contains(d.Labels, "private") != isPrivate {
			t.Errorf("%s: got the labels %v", wanted, d.Labels)
		}
	}
}

func TestPrivateAndPublicAreNeverHeldTogether(t *testing.T) {
	e := compile(t, privateAndPublic, "")
	mustDecide(t, e, asking(t, "GET docs"), fresh, "granted")
	mustDecide(t, e, asking(t, "GET docs"), labelled("private"), policy.CodeEscalationRequired)
	if _, err := e.Decide(asking(t, "GET docs", "GET billing"), fresh); err == nil || !strings.Contains(err.Error(), `"private" in run.labels`) {
		t.Errorf("got %v", err)
	}
	if shown(e.Standing(fresh).Authority.Allow) != "GET news/**" || e.Standing(labelled("private")).Authority.Allow != nil {
		t.Error("standing does not follow the labels")
	}
}

func TestLabelsFromWhatIsHeldWithoutAsking(t *testing.T) {
	const chain = `
scope: [<GET a|labels: [a]>, <GET docs|` + notPrivate + `>]
standing: [<GET c|labels: [private], when: '"b" in run.labels'>]
every_step: [<GET b|labels: [b], when: '"a" in run.labels'>, <GET d|labels: [d], ` + notPrivate + `>]`
	e := compile(t, chain, "")
	if d := mustDecide(t, e, asking(t, "GET a"), fresh, "granted"); fmt.Sprint(d.Labels) != "[a b private]" || shown(d.Authority.Allow) != "GET a/**; GET b/**" {
		t.Errorf("got %+v", d)
	}
	mustDecide(t, e, asking(t, "GET a", "GET docs"), fresh, policy.CodeEscalationRequired)
	if got := e.Standing(labelled("b")).Labels; fmt.Sprint(got) != "[b private]" {
		t.Errorf("got %v", got)
	}
	if d := mustDecide(t, compile(t, chain, "scope: [<GET a>]"), asking(t, "GET a"), fresh, "granted"); fmt.Sprint(d.Labels) != "[a]" {
		t.Errorf("what the run's scope cuts gave the labels %v", d.Labels)
	}
}

func TestConditionWithNoValueGrantsLess(t *testing.T) {
	const when = `when: 'run.metadata.team == "x"'`
	e := compile(t, "scope: [<GET a|"+when+">]\nescalation: [{name: b, decision: allow, within: [<GET b>], "+when+"}, "+
		"{name: no-c, decision: deny, within: [<GET c>], "+when+"}, {name: c, decision: allow, within: [<GET c>]}]", "")
	for team, want := range map[string][]string{"x": {"granted", "allow b", "deny no-c"}, "y": {"deny", "deny", "allow c"}, "": {"deny", "deny", "deny no-c"}} {
		var s policy.State
		if team != "" {
			s.Metadata = map[string]string{"team": team}
		}
		for i, wanted := range []string{"GET a", "GET b", "GET c"} {
			mustDecide(t, e, escalating(t, "", "", wanted), s, want[i])
		}
	}
}

func TestRequalify(t *testing.T) {
	e := compile(t, privateAndPublic, "")
	granted := mustDecide(t, e, asking(t, "GET both/a /b", "GET docs", "GET both/a /b max_requests=1"), fresh, "granted").Authority.Allow
	if kept, err := e.Requalify(granted, nil, labelled("other")); err != nil || shown(kept.Allow) != shown(granted) {
		t.Errorf("got %v, %v", kept.Allow, err)
	}
	if kept, err := e.Requalify(granted, nil, labelled("private")); err != nil || shown(kept.Allow) != "GET both/a; read /work" {
		t.Errorf("got %v, %v", kept.Allow, err)
	}
}

// Each entry has a host of its own, so what a grant must obey can be read off the policy.
func TestEveryGrantQualifiesUnderTheLabelsThatItLeaves(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	type entry struct {
		label, tested string
		negated       bool
	}
	var checked int
	for range 100 {
		entries := map[string]entry{}
		var text strings.Builder
		for _, list := range []string{"scope", "every_step", "standing"} {
			text.WriteString(list + ":\n")
			for range 3 {
				host, x := fmt.Sprint("h", len(entries)), entry{fmt.Sprint(random.IntN(4)), fmt.Sprint(random.IntN(4)), random.IntN(3) > 0}
				entries[host] = x
				fmt.Fprintf(&text, "- <GET %s|labels: [%s], when: '(%q in run.labels) != %t'>\n", host, x.label, x.tested, x.negated)
			}
		}
		e := compile(t, text.String(), "")
		var s policy.State
		for range 4 {
			d, err := e.Decide(asking(t, fmt.Sprint("GET h", random.IntN(3))), s)
			if err != nil {
				d = e.Standing(s)
			}
			for _, c := range d.Authority.Allow {
				checked++
				if x := entries[c.Host]; !slices.Contains(d.Labels, x.label) || slices.Contains(d.Labels, x.tested) == x.negated {
					t.Fatalf("%s is held with %v under\n%s", c, d.Labels, &text)
				}
			}
			if slices.ContainsFunc(s.Labels, func(label string) bool { return !slices.Contains(d.Labels, label) }) {
				t.Fatalf("the labels went from %v to %v", s.Labels, d.Labels)
			}
			s.Labels = d.Labels
		}
	}
	if checked < 100 {
		t.Errorf("only %d grants were checked", checked)
	}
}
