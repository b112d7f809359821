package capability

import (
	"encoding/json"
	"fmt"
)

// Authority is what a step, or standing, holds. Its capabilities are canonical.
// The zero Authority allows nothing.
type Authority struct {
	Allow []Capability `json:"allow,omitempty"`
	// Within, when not nil, is a run's narrower scope: an action must also be inside it.
	Within *[]Capability `json:"within,omitempty"`
	Forbid []Capability  `json:"forbid,omitempty"`
	// Holds are patterns for which a request that is not granted waits for approval.
	Holds    []Capability `json:"holds,omitempty"`
	Metering Metering     `json:"metering,omitzero"`
}

// MarshalJSON keeps an empty Within from becoming null, which would lift it.
func (a Authority) MarshalJSON() ([]byte, error) {
	type plain Authority
	if a.Within != nil && *a.Within == nil {
		a.Within = &[]Capability{}
	}
	return json.Marshal(plain(a))
}

// The codes of a Denial.
const (
	CodeNotGranted    = "not_granted"
	CodeForbidden     = "forbidden"
	CodeAmbiguous     = "ambiguous_arguments"
	CodeAmountUnclear = "amount_unclear"
	CodeMCPRefused    = "mcp_refused"
)

// Denial says why an action is not allowed.
type Denial struct {
	Code   string `json:"code"`
	Reason string `json:"reason"`
	// Needs is the narrowest capability that would allow the action. It is nil
	// when the action is forbidden, or so malformed that none can name it.
	Needs *Capability `json:"needs,omitempty"`
	// Hold is the part of Authority.Holds to ask for, if the action may wait for approval.
	Hold *Capability `json:"-"`
}

// CheckHTTP returns nil if the request is allowed. To check many, use Prepare.
func (a Authority) CheckHTTP(r HTTPRequest) *Denial {
	_, denial := a.Prepare().CheckHTTP(r)
	return denial
}

// CheckTCP returns nil if an opaque connection is allowed. To check many, use Prepare.
func (a Authority) CheckTCP(host string, port int) *Denial {
	_, denial := a.Prepare().CheckTCP(host, port)
	return denial
}

// CheckPort returns nil if a caller may reach the guest's port from outside. To check many, use Prepare.
func (a Authority) CheckPort(port int) *Denial { return a.Prepare().CheckPort(port) }

// ReachesHTTP reports whether some request to the host may be allowed. It can
// err towards true, so it selects credentials and never replaces CheckHTTP.
func (a Authority) ReachesHTTP(host string) bool { return a.Prepare().ReachesHTTP(host, AnyPort) }

// HasRoot reports whether processes may be uid 0 in the guest.
func (a Authority) HasRoot() bool {
	return Names(a.Allow, Root) && (a.Within == nil || Names(*a.Within, Root)) && !Names(a.Forbid, Root)
}

// A namedList is one of the lists that an action must be in, with what is said of one that is not.
type namedList struct {
	grants  []Capability
	refusal string
}

func (a Authority) grantLists() []namedList {
	lists := []namedList{{a.Allow, "is not granted"}}
	if a.Within != nil {
		lists = append(lists, namedList{*a.Within, "is outside the run's scope"})
	}
	return lists
}

func (c Capability) grantsPort(kind Type, host string, port int) bool {
	return c.Type == kind && MatchHost(c.Host, host) && c.grantedPorts().include(port)
}

func checkDestination(host string, port int) (string, *Denial) {
	host, err := CanonicalHost(host)
	if err != nil {
		return "", &Denial{Code: CodeNotGranted, Reason: err.Error()}
	}
	return host, checkPortNumber(port)
}

func checkPortNumber(port int) *Denial {
	if port < 1 || port > maxPort {
		return &Denial{Code: CodeNotGranted, Reason: fmt.Sprintf("%d is not a port", port)}
	}
	return nil
}
