package capability

import (
	"fmt"
	"slices"
	"strings"
)

// A BrowserChecker is an Authority, prepared for a browser's actions. It is safe for concurrent use.
type BrowserChecker map[string]*Checker

// PrepareBrowser leaves to the gateway whatever depends on a request's body.
func (a Authority) PrepareBrowser() BrowserChecker {
	byURL := slices.DeleteFunc(slices.Clone(a.Forbid), func(c Capability) bool { return c.Type != HTTP && c.Type != TCP || c.Form != nil || c.JSON != nil })
	checkers := BrowserChecker{}
	for _, action := range append(slices.Clone(actionsOf[Browser]), Subresource) {
		lowered := a.browsing(action)
		lowered.Forbid = slices.Concat(byURL, forbiddenRequests(a.Forbid, action))
		checkers[action] = lowered.Prepare()
	}
	return checkers
}

// Check returns nil if the action is allowed with this request or, for one that makes none, on the page that a GET of it loads.
func (b BrowserChecker) Check(action string, request HTTPRequest) *Denial {
	if b[action] == nil {
		return &Denial{Code: CodeNotGranted, Reason: fmt.Sprintf("%.40q is not an action of a browser", action)}
	}
	_, denial := b[action].CheckHTTP(request)
	if denial == nil || denial.Needs == nil {
		return denial
	}
	needs := Capability{Type: Browser, Actions: []string{action}, URLs: []string{denial.Needs.destination() + denial.Needs.Paths[0]}}
	refusal := strings.TrimPrefix(denial.Reason, denial.Needs.String())
	if action == Subresource {
		needs.Actions, refusal = []string{Navigate}, refusal+", nor is the URL among the subresources"
	}
	return &Denial{Code: denial.Code, Reason: needs.String() + refusal, Needs: &needs}
}

// CheckAny returns the first of the actions that allows a request. If none does, it returns the first, and its denial.
func (b BrowserChecker) CheckAny(request HTTPRequest, actions ...string) (string, *Denial) {
	denial := b.Check(actions[0], request)
	if denial == nil || denial.Code != CodeNotGranted {
		return actions[0], denial
	}
	for _, action := range actions[1:] {
		if b.Check(action, request) == nil {
			return action, nil
		}
	}
	return actions[0], denial
}

// MaxSubmitBytes bounds the body of a request that submit allows. A larger one is an upload.
const MaxSubmitBytes = 64 << 10

// IsReading reports whether a browser needs neither submit nor upload for the method.
func IsReading(method string) bool { return slices.Contains(readingMethods, method) }

// RefuseServiceWorker is the denial of a service worker's script.
func RefuseServiceWorker() *Denial {
	return &Denial{Code: CodeForbidden, Reason: "a service worker would outlive the step, so no capability allows one"}
}
