package learn

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

// drive credits an action of a browser or a desktop, or a browser's request, to each capability that has it.
func (h *holder) drive(kind capability.Type, a ledger.Action, wildcards bool) {
	if a.IsDriven() && !slices.Contains(kind.Actions(), a.Method) {
		return
	}
	held := slices.DeleteFunc(slices.Clone(h.usages), func(u *usage) bool { return u.entry.Type != kind })
	isCredited := false
	for _, u := range held {
		whole := u.entry.Capability
		parts := partsFor(a, whole)
		i := slices.IndexFunc(parts, func(part capability.Capability) bool { return isInside(part, whole) })
		if isCredited = isCredited || i >= 0; i < 0 || u.keptFor != "" {
			continue
		}
		part := parts[i]
		if general := generalize(part); wildcards && isInside(general, whole) {
			part = general
		}
		u.add(part)
	}
	for _, u := range held {
		if !isCredited {
			u.keep(keptForNoName)
		}
	}
}

// partsFor returns what can have allowed an action, the least first.
func partsFor(a ledger.Action, whole capability.Capability) (parts []capability.Capability) {
	if whole.Type == capability.Desktop {
		if whole.Actions = []string{a.Method}; a.App != "" {
			whole.Apps = []string{a.App}
		}
		return []capability.Capability{whole}
	}
	actions := []string{capability.Submit, capability.Upload}
	if a.IsDriven() {
		actions = []string{a.Method}
	} else if a.Method == http.MethodGet || a.Method == http.MethodHead {
		actions = []string{capability.Subresource, capability.Download, capability.Submit, capability.Upload}
	}
	needs := history.Needs(ledger.Action{Protocol: string(capability.HTTP), Method: "GET", Host: a.Host, Port: a.Port, Path: a.Path, Query: a.Query})
	if needs == nil {
		return nil
	}
	for _, action := range actions {
		for _, ports := range []capability.Ports{needs.Ports, {a.Port}} {
			request := *needs
			request.Ports = ports
			url := strings.TrimPrefix(request.String(), "GET ")
			flag := "browser " + action + " " + url
			if action == capability.Subresource {
				flag = fmt.Sprintf("browser subresources=[%q]", url)
			}
			if part, err := capability.ParseAllow(flag); err == nil {
				parts = append(parts, part)
			}
		}
	}
	return parts
}

// mergeDrivers joins entries that differ in only one list.
func mergeDrivers(lines []line) []line {
	for _, kind := range []capability.Type{capability.Browser, capability.Desktop} {
		for _, field := range []func(*line) *[]string{
			func(one *line) *[]string { return &one.URLs }, func(one *line) *[]string { return &one.Subresources },
			func(one *line) *[]string { return &one.Apps }, func(one *line) *[]string { return &one.Actions },
		} {
			lines = mergeBy(lines, kind, capability.MaxDriverItems, field)
		}
	}
	return lines
}
