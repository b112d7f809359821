package capability

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const anyURL = anyHost + anyPath

var (
	readingMethods = []string{"GET", "HEAD"}
	writingMethods = []string{"DELETE", "OPTIONS", "PATCH", "POST", "PUT"}
)

// methodsOf returns the methods of the requests that a browser's action may make.
func methodsOf(action string) []string {
	if action == Submit || action == Upload {
		return slices.Concat(readingMethods, writingMethods)
	}
	return readingMethods
}

// parseURL reads a pattern as --allow does: the scheme is either of the web's, and a host with no path means every path.
func parseURL(text string) (Capability, error) {
	if scheme, _, found := strings.Cut(text, "://"); found && !strings.EqualFold(scheme, "http") && !strings.EqualFold(scheme, "https") {
		return Capability{}, errors.New("a browser reaches only http and https")
	}
	c, err := parseHTTPAllow("GET", text, nil)
	if err != nil {
		return c, err
	}
	return c.Canonical()
}

func canonicalURL(text string) (string, error) {
	c, err := parseURL(text)
	if err != nil {
		return "", fmt.Errorf("%.80q is not a URL: %w", text, err)
	}
	return c.destination() + c.Paths[0], nil
}

// requestsTo returns canonical URLs as http capabilities.
func requestsTo(urls, methods []string) []Capability {
	var requests []Capability
	for _, text := range urls {
		if c, err := parseURL(text); err == nil {
			c.Methods = slices.Compact(slices.Sorted(slices.Values(methods)))
			requests = append(requests, c)
		}
	}
	return requests
}

// urlsFor returns where a browser capability allows an action.
func (c Capability) urlsFor(action string) []string {
	switch {
	case action == Subresource && slices.Contains(c.Actions, Navigate):
		return slices.Concat(c.URLs, c.Subresources)
	case action == Subresource:
		return c.Subresources
	case slices.Contains(c.Actions, action):
		return c.URLs
	}
	return nil
}

// trafficActions are those for which a browser sends requests.
var trafficActions = []string{Navigate, Submit, Download, Upload, Subresource}

// Requests returns what a browser capability lets the browser send, as http capabilities. Traffic is returned as it is.
func (c Capability) Requests() []Capability {
	if c.Type.IsTraffic() {
		return []Capability{c}
	}
	return grantedRequests([]Capability{c}, trafficActions...)
}

func grantedRequests(grants []Capability, actions ...string) []Capability {
	requests := []Capability{}
	for _, c := range grants {
		for _, action := range actions {
			if c.Type == Browser {
				requests = append(requests, requestsTo(c.urlsFor(action), methodsOf(action))...)
			}
		}
	}
	return requests
}

// forbiddenRequests returns the browser entries of forbid that are about an action, as http entries for every method.
func forbiddenRequests(forbid []Capability, action string) []Capability {
	var requests []Capability
	for _, c := range forbid {
		switch {
		case c.Type != Browser:
		// What may not be visited is not loaded into another page either.
		case c.Actions != nil && !slices.Contains(c.Actions, action) && (action != Subresource || !slices.Contains(c.Actions, Navigate)):
		case c.URLs == nil:
			requests = append(requests, Capability{Type: HTTP})
		default:
			requests = append(requests, requestsTo(c.URLs, nil)...)
		}
	}
	return requests
}

func (a Authority) browsing(actions ...string) Authority {
	lowered := Authority{Allow: grantedRequests(a.Allow, actions...)}
	if a.Within != nil {
		lowered.Within = new(grantedRequests(*a.Within, actions...))
	}
	return lowered
}

// Browsing returns all that the step's browser may send. A BrowserChecker tells the actions apart.
func (a Authority) Browsing() Authority {
	lowered := a.browsing(trafficActions...)
	lowered.Metering = a.Metering
	lowered.Forbid = slices.DeleteFunc(slices.Clone(a.Forbid), func(c Capability) bool { return !c.Type.IsTraffic() })
	for action, methods := range map[string][]string{Navigate: readingMethods, Submit: writingMethods} {
		for _, request := range forbiddenRequests(a.Forbid, action) {
			request.Methods = methods
			lowered.Forbid = append(lowered.Forbid, request)
		}
	}
	return lowered
}

// WithBrowsing adds to the authority's own traffic that of its browser, for whoever must serve both.
func (a Authority) WithBrowsing() Authority {
	lowered := a.browsing(trafficActions...)
	if a.Allow = slices.Concat(a.Allow, lowered.Allow); a.Within != nil {
		a.Within = new(slices.Concat(*a.Within, *lowered.Within))
	}
	return a
}

// BrowserGains returns the host patterns at which a lets a browser do something that earlier did not.
func (a Authority) BrowserGains(earlier Authority) []string {
	browsers := func(list []Capability) []Capability {
		return slices.DeleteFunc(slices.Clone(list), func(c Capability) bool { return c.Type != Browser })
	}
	had := [][]Capability{browsers(earlier.Allow)}
	if earlier.Within != nil && (a.Within == nil || !coversAll(browsers(*earlier.Within), browsers(*a.Within))) {
		had = append(had, browsers(*earlier.Within))
	}
	gained, err := Uncovered(browsers(a.Allow), had...)
	// A page of any host could download into other files.
	downloads := slices.ContainsFunc(browsers(a.Allow), func(c Capability) bool { return slices.Contains(c.Actions, Download) })
	if err != nil || downloads && !slices.Equal(a.Files(), earlier.Files()) {
		return []string{anyHost}
	}
	var hosts []string
	for _, c := range gained {
		for _, request := range requestsTo(slices.Concat(c.URLs, c.Subresources), readingMethods) {
			hosts = append(hosts, request.Host)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(hosts)))
}

func coversAll(scope, wanted []Capability) bool {
	rest, err := Uncovered(wanted, scope)
	return err == nil && len(rest) == 0
}
