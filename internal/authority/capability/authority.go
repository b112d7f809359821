package capability

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
)

// Authority is what a step, or standing, holds. Its capabilities are canonical.
// The zero Authority allows nothing.
type Authority struct {
	Allow []Capability `json:"allow,omitempty"`
	// Within, when not nil, is a run's narrower scope: an action must also be inside it.
	Within *[]Capability `json:"within,omitempty"`
	Forbid []Capability  `json:"forbid,omitempty"`
}

// MarshalJSON keeps an empty Within from becoming null, which would lift it.
func (a Authority) MarshalJSON() ([]byte, error) {
	type plain Authority
	if a.Within != nil && *a.Within == nil {
		a.Within = &[]Capability{}
	}
	return json.Marshal(plain(a))
}

// HTTPRequest is what a check needs to know of a request.
type HTTPRequest struct {
	Host     string
	Port     int
	Method   string
	Path     Path
	HasQuery bool
}

// The codes of a Denial.
const (
	CodeNotGranted = "not_granted"
	CodeForbidden  = "forbidden"
)

// Denial says why an action is not allowed.
type Denial struct {
	Code   string `json:"code"`
	Reason string `json:"reason"`
	// Needs is the narrowest capability that would allow the action. It is nil
	// when the action is forbidden, or so malformed that none can name it.
	Needs *Capability `json:"needs,omitempty"`
}

// CheckHTTP returns nil if the request is allowed.
func (a Authority) CheckHTTP(r HTTPRequest) *Denial {
	host, denial := checkDestination(r.Host, r.Port)
	if denial != nil {
		return denial
	}
	method, err := canonicalMethod(r.Method)
	if err != nil || method == AnyMethod || r.Path.escaped == "" {
		return &Denial{Code: CodeNotGranted, Reason: "the request has no valid method and path"}
	}
	r.Host, r.Method = host, method

	readings := sync.OnceValue(func() [][]string { return looseReadings(r.Path.strict[wholeReading].segments) })
	for _, entry := range a.Forbid {
		if entry.forbidsHost(host) && entry.forbidsPort(r.Port) && entry.forbidsMethod(method) && entry.forbidsAnyReading(readings()) {
			return forbiddenBy(entry)
		}
	}
	granted := func(grants []Capability) bool {
		return r.grantedBy(grants, wholeReading) && r.grantedBy(grants, splitReading)
	}
	return a.denyUnless(granted, r.narrowestCapability)
}

func (r HTTPRequest) grantedBy(grants []Capability, which int) bool {
	path := r.Path.strict[which]
	matches := func(text string) bool {
		pattern, err := parsePattern(text)
		return err == nil && pattern[which].takesEnding(path.trailingSlash, r.HasQuery) &&
			matchSegments(pattern[which].segments, path.segments)
	}
	return slices.ContainsFunc(grants, func(c Capability) bool {
		return c.grantsPort(HTTP, r.Host, r.Port) && c.grantsMethod(r.Method) && slices.ContainsFunc(c.Paths, matches)
	})
}

func (r HTTPRequest) narrowestCapability() Capability {
	needs := Capability{Type: HTTP, Host: r.Host, Methods: []string{r.Method}, Paths: []string{narrowestPattern(r.Path, r.HasQuery)}}
	if !webPorts.include(r.Port) {
		needs.Ports = Ports{r.Port}
	}
	return needs
}

// CheckTCP returns nil if an opaque connection is allowed.
func (a Authority) CheckTCP(host string, port int) *Denial {
	host, denial := checkDestination(host, port)
	if denial != nil {
		return denial
	}
	for _, entry := range a.Forbid {
		if entry.forbidsHost(host) && entry.forbidsOpaquePort(port) {
			return forbiddenBy(entry)
		}
	}
	granted := func(grants []Capability) bool {
		return slices.ContainsFunc(grants, func(c Capability) bool { return c.grantsPort(TCP, host, port) })
	}
	return a.denyUnless(granted, func() Capability { return Capability{Type: TCP, Host: host, Ports: Ports{port}} })
}

// ReachesHTTP reports whether some request to the host may be allowed. It can
// err towards true, so it selects credentials and never replaces CheckHTTP.
func (a Authority) ReachesHTTP(host string) bool {
	host, err := CanonicalHost(host)
	if err != nil {
		return false
	}
	reaches := func(c Capability) bool {
		if c.Type != HTTP || c.grantsNothing() || !MatchHost(c.Host, host) {
			return false
		}
		c.Host = host
		return !c.whollyInside(a.Forbid, newMeter())
	}
	return slices.ContainsFunc(a.Allow, reaches) && (a.Within == nil || slices.ContainsFunc(*a.Within, reaches))
}

// HasRoot reports whether processes may be uid 0 in the guest.
func (a Authority) HasRoot() bool {
	return namesRoot(a.Allow) && (a.Within == nil || namesRoot(*a.Within)) && !namesRoot(a.Forbid)
}

func namesRoot(list []Capability) bool {
	return slices.ContainsFunc(list, func(c Capability) bool { return c.Type == Root })
}

func (c Capability) grantsPort(kind Type, host string, port int) bool {
	return c.Type == kind && MatchHost(c.Host, host) && c.grantedPorts().include(port)
}

func checkDestination(host string, port int) (string, *Denial) {
	host, err := CanonicalHost(host)
	if err != nil {
		return "", &Denial{Code: CodeNotGranted, Reason: err.Error()}
	}
	if port < 1 || port > maxPort {
		return "", &Denial{Code: CodeNotGranted, Reason: fmt.Sprintf("%d is not a port", port)}
	}
	return host, nil
}

func (a Authority) denyUnless(granted func([]Capability) bool, narrowest func() Capability) *Denial {
	var reason string
	switch {
	case !granted(a.Allow):
		reason = "is not granted"
	case a.Within != nil && !granted(*a.Within):
		reason = "is outside the run's scope"
	default:
		return nil
	}
	needs := narrowest()
	return &Denial{Code: CodeNotGranted, Reason: needs.String() + " " + reason, Needs: &needs}
}

func forbiddenBy(entry Capability) *Denial {
	return &Denial{Code: CodeForbidden, Reason: "the policy forbids " + entry.String()}
}
