// Package advice explains a policy to its author: why a request gets its verdict, and what looks wrong.
package advice

import (
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/authority/preset"
)

// Place is where something stands in a policy's text.
type Place struct {
	Field string `json:"field"`          // such as scope[2]
	Line  int    `json:"line,omitempty"` // 0 if it is not known
}

func (p Place) String() string {
	if p.Line == 0 {
		return p.Field
	}
	return fmt.Sprintf("%s (line %d)", p.Field, p.Line)
}

// entry is a capability of the policy. Those of one preset share a place.
type entry struct {
	policy.Entry
	place Place
}

// Document is a policy that knows where its parts were written.
type Document struct {
	Policy policy.Policy

	root                               *yaml.Node
	scope, standing, everyStep, forbid []entry
}

// Parse is policy.Parse, with places.
func Parse(text []byte) (*Document, error) {
	p, err := policy.Parse(text)
	if err != nil {
		return nil, err
	}
	d := &Document{Policy: p, root: &yaml.Node{}}
	// Some JSON is not YAML. It then goes without lines.
	var parsed yaml.Node
	if yaml.Unmarshal(text, &parsed) == nil && len(parsed.Content) == 1 {
		d.root = parsed.Content[0]
	}
	d.scope, d.standing = d.place("scope", p.Scope), d.place("standing", p.Standing)
	d.everyStep, d.forbid = d.place("every_step", p.EveryStep), d.place("forbid", policy.Entries(p.Forbid))
	return d, nil
}

func (d *Document) place(field string, list []policy.Entry) []entry {
	var places []Place
	for i, item := range child(d.root, field).Content {
		for range expandedLength(item) {
			places = append(places, Place{fmt.Sprintf("%s[%d]", field, i), item.Line})
		}
	}
	entries := make([]entry, len(list))
	for i, e := range list {
		entries[i] = entry{e, Place{Field: fmt.Sprintf("%s[%d]", field, i)}}
		if len(places) == len(list) {
			entries[i].place = places[i]
		}
	}
	return entries
}

func expandedLength(item *yaml.Node) int {
	name := child(item, "preset").Value
	if name == "" {
		return 1
	}
	arguments := map[string]string{}
	for i := 0; i+1 < len(item.Content); i += 2 {
		if key := item.Content[i].Value; key != "preset" && key != "labels" && key != "when" {
			arguments[key] = item.Content[i+1].Value
		}
	}
	expanded, _ := preset.Expand(name, arguments) // a wrong count costs only the lines
	return len(expanded)
}

// child returns an empty node if the mapping lacks the key. A value's line is that of its key.
func child(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			value := *mapping.Content[i+1]
			value.Line = mapping.Content[i].Line
			return &value
		}
	}
	return &yaml.Node{}
}

func itemPlace(list *yaml.Node, field string, i int) Place {
	place := Place{Field: fmt.Sprintf("%s[%d]", field, i)}
	if i < len(list.Content) {
		place.Line = list.Content[i].Line
	}
	return place
}

func (d *Document) rulePlace(i int) Place {
	return itemPlace(child(d.root, "escalation"), "escalation", i)
}

func (d *Document) sumPlace(i int) Place {
	return itemPlace(child(child(d.root, "budget"), "sums"), "budget.sums", i)
}

func (d *Document) upstreamPlace(host string) Place {
	return Place{"upstreams." + host, child(child(d.root, "upstreams"), host).Line}
}

func capabilities(entries []entry) []capability.Capability {
	list := make([]capability.Capability, len(entries))
	for i, e := range entries {
		list[i] = e.Capability
	}
	return list
}

func only(c capability.Capability) []capability.Capability { return []capability.Capability{c} }
