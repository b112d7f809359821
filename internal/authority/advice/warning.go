package advice

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// Warning is something valid that the author is unlikely to want.
type Warning struct {
	Place
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Warnings lists dead rules and risky pairs, in the order of their lines.
func (d *Document) Warnings() []Warning {
	r := &review{Document: d, found: []Warning{}}
	r.obtainable = capabilities(d.entries())
	for _, rule := range d.Policy.Escalation {
		if rule.Decision != policy.Deny {
			r.obtainable = append(r.obtainable, rule.Within...)
		}
	}
	r.obtainable = capability.Authority{Allow: r.obtainable}.WithBrowsing().Allow
	for _, check := range []func(){
		r.deadEntries, r.deadRules, r.unreachedUpstreams, r.unreachedSums, r.unsetLabels,
		r.credentials, r.leaks, r.selfExtension, r.drivers,
	} {
		check()
	}
	slices.SortStableFunc(r.found, func(a, b Warning) int { return cmp.Compare(a.Line, b.Line) })
	return r.found
}

type review struct {
	*Document
	obtainable []capability.Capability // by any means, with what a browser may send as http
	found      []Warning
}

// warnf keeps one warning of a kind for each place, since a preset is several entries.
func (r *review) warnf(place Place, code, format string, args ...any) {
	if !slices.ContainsFunc(r.found, func(w Warning) bool { return w.Place == place && w.Code == code }) {
		r.found = append(r.found, Warning{place, code, fmt.Sprintf(format, args...)})
	}
}
