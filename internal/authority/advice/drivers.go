package advice

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// terminal knows the usual names, and no more: an editor or a file manager may run commands too.
var terminal = regexp.MustCompile(`(?i)term(inal|inator|inology)?$|terminal[-.]|^(u?rxvt(-unicode)?|konsole|alacritty|kitty|st|foot|tilix|sakura|guake|yakuake|tilda|ghostty|kgx|ptyxis|wezterm-gui)$`)

// shellIn returns an app by which a capability gives a shell, or "".
func shellIn(c capability.Capability) string {
	i := slices.IndexFunc(c.Apps, func(app string) bool { return app == capability.AnyApp || terminal.MatchString(app) })
	if i < 0 || !slices.Contains(c.Actions, capability.Keyboard) {
		return ""
	}
	return c.Apps[i]
}

// Meaning tells an approver what a driver's capability comes to, where its spelling does not make that plain.
func Meaning(c capability.Capability) (lines []string) {
	if slices.Contains(c.Actions, capability.Submit) || slices.Contains(c.Actions, capability.Upload) {
		lines = append(lines, "the browser may send any data to those URLs, any number of times")
	}
	if shellIn(c) != "" {
		lines = append(lines, "typing into a terminal runs any command on the desktop")
	}
	if c.Type == capability.Robot {
		lines = append(lines, fmt.Sprintf("the arm may move at up to %v m/s, and press with up to %v N", c.MaxSpeed, c.MaxForce))
	}
	for i, b := range slices.Concat(c.Workspace, c.KeepOut) {
		where := "inside"
		if i >= len(c.Workspace) {
			where = "but not in"
		}
		lines = append(lines, fmt.Sprintf("%s x %v to %v, y %v to %v, z %v to %v m", where, b.Min[0], b.Max[0], b.Min[1], b.Max[1], b.Min[2], b.Max[2]))
	}
	return lines
}

// unasked returns what a step gets with no person's word.
func (r *review) unasked() []entry {
	entries := r.entries()
	for i, rule := range r.Policy.Escalation {
		for _, c := range rule.Within {
			if rule.Decision == policy.Allow {
				entries = append(entries, entry{policy.Entry{Capability: c, When: rule.When}, r.rulePlace(i)})
			}
		}
	}
	return entries
}

func (r *review) drivers() {
	for _, e := range r.everyStep {
		if e.Type.IsDriver() {
			r.warnf(e.place, "driver_in_every_step", "one step at a time holds a %s, so no two steps can be open at once: move this to scope", e.Type)
		}
	}
	unasked := r.unasked()
	for _, e := range unasked {
		typing := capability.Capability{Type: capability.Desktop, Actions: []string{capability.Keyboard}, Apps: []string{shellIn(e.Capability)}}
		if shellIn(e.Capability) != "" && !r.forbidsAll(only(typing)) {
			r.warnf(e.place, "desktop_terminal", "%s can type into a terminal, and so run any command on the desktop", e.Capability)
		}
		if e.Type.IsTraffic() && strings.HasSuffix(e.Host, capability.DriverDomain) {
			r.warnf(e.place, "traffic_to_driver", "%s gives no driver: that takes a browser, desktop or robot capability", e.Capability)
		}
	}
	index := capability.NewIndex(capabilities(unasked))
	for _, forbid := range r.forbid {
		if forbid.Type != capability.Browser || forbid.URLs == nil {
			continue
		}
		reach := history.Reach(forbid.Capability)
		for _, i := range index.Overlapping(only(reach)) {
			if e := unasked[i]; e.Type.IsTraffic() && capability.Overlaps(e.Capability, reach) && !r.carvesTraffic(e.Capability, reach) {
				r.warnf(forbid.place, "forbid_only_browser", "this binds only the browser, and %s reaches the same URLs: forbid them as http, which binds both", e.place)
			}
		}
	}
}

// carvesTraffic reports whether the author has also taken something at a browser entry's URLs from a capability.
func (r *review) carvesTraffic(c, browser capability.Capability) bool {
	return slices.ContainsFunc(r.Policy.Forbid, func(forbid capability.Capability) bool {
		return forbid.Type.IsTraffic() && carves(forbid, c) && capability.Overlaps(history.Reach(forbid), browser)
	})
}

// browsesByWildcard reports whether a browser capability reaches a host that it does not name.
func browsesByWildcard(c capability.Capability, host string) bool {
	return c.Type == capability.Browser && slices.ContainsFunc(c.Requests(), func(request capability.Capability) bool {
		return request.Host != host && capability.MatchHost(request.Host, host)
	})
}

func hasWildcardHost(c capability.Capability) bool {
	return slices.ContainsFunc(c.Requests(), func(request capability.Capability) bool { return strings.HasPrefix(request.Host, "*") })
}

// driverCarves is carves for a driver's entry of forbid.
func driverCarves(forbid, c capability.Capability) bool {
	if forbid.Type != c.Type {
		return false
	}
	if forbid = history.Reach(forbid); forbid.Arm == "" {
		forbid.Arm = c.Arm
	}
	if c.Type == capability.Browser {
		c.Actions = slices.DeleteFunc(slices.Clone(c.Actions), func(action string) bool { return !slices.Contains(forbid.Actions, action) })
		if !slices.Contains(forbid.Actions, capability.Navigate) {
			c.Subresources = nil
		}
	}
	return capability.Overlaps(c, forbid)
}
