package policy

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
)

// Drivers returns which of a browser and a desktop the policy can grant.
func (p Policy) Drivers() []capability.Type {
	grantable := capabilitiesOf(p.entries())
	for _, rule := range p.Escalation {
		if rule.Decision != Deny {
			grantable = append(grantable, rule.Within...)
		}
	}
	return slices.DeleteFunc([]capability.Type{capability.Browser, capability.Desktop}, func(kind capability.Type) bool {
		return !capability.Names(grantable, kind)
	})
}

func refuseStandingDrivers(standing *document.Node) {
	for _, item := range standing.Items(MaxRules) {
		if kind := decodeType(item); kind.IsDriver() {
			item.Get("type").Failf("one step at a time holds a %s, so it belongs in scope", kind)
		}
	}
}

func withDriverFields(c capability.Capability, n *document.Node) capability.Capability {
	texts := func(field string) []string {
		return decodeList(n.Get(field), capability.MaxDriverItems, (*document.Node).Text)
	}
	c.Actions, c.URLs, c.Subresources, c.Apps = texts("actions"), texts("urls"), texts("subresources"), texts("apps")
	c.Region, c.Arm = decodeRegion(n.Get("region")), n.Get("arm").Name()
	c.Workspace, c.KeepOut = decodeBoxes(n.Get("workspace")), decodeBoxes(n.Get("keep_out"))
	c.MaxSpeed, c.MaxForce = decodePositive(n.Get("max_speed"), capability.MaxSpeed), decodePositive(n.Get("max_force"), capability.MaxForce)
	return c
}

func decodeRegion(n *document.Node) *capability.Region {
	if !n.Given() {
		return nil
	}
	n.OnlyFields([]string{"x", "y", "width", "height"})
	pixels := func(field string) int {
		number := n.Get(field).Required().Number(math.MaxInt16)
		if number != math.Trunc(number) {
			n.Get(field).Failf("must be a whole number of pixels")
		}
		return int(number)
	}
	return &capability.Region{X: pixels("x"), Y: pixels("y"), Width: pixels("width"), Height: pixels("height")}
}

func decodePositive(n *document.Node, limit float64) float64 {
	number := n.Number(limit)
	if n.Given() && number == 0 {
		n.Failf("must be above 0")
	}
	return number
}

// decodeBoxes takes one box in place of a list.
func decodeBoxes(n *document.Node) []capability.Box {
	if n.IsMapping() {
		return []capability.Box{decodeBox(n)}
	}
	return decodeList(n, capability.MaxDriverItems, decodeBox)
}

func decodeBox(n *document.Node) capability.Box {
	n.OnlyFields([]string{"min", "max"})
	return capability.Box{Min: decodePoint(n.Get("min").Required()), Max: decodePoint(n.Get("max").Required())}
}

func decodePoint(n *document.Node) (point [3]float64) {
	items := n.Items(len(point))
	if len(items) != len(point) {
		n.Failf("must be [x, y, z], in metres")
	}
	for i, item := range items {
		var err error
		if point[i], err = strconv.ParseFloat(item.Text(), 64); err != nil {
			item.Failf("%.40q is not a number of metres", item.Text())
		}
	}
	return point
}

// nearEnvelope names, as the end of a sentence, one of the scope's that a request came close to.
// An envelope is beyond the scope whole, which does not show what to change.
func (e *Engine) nearEnvelope(p plan) string {
	for _, i := range e.granting.Overlapping(p.beyond) {
		if e.entries[i].Type == capability.Robot && i < len(e.terms.Policy.Scope) {
			return fmt.Sprintf(" (the policy has %.600s)", e.entries[i].Capability)
		}
	}
	return ""
}
