package gateway

import (
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/host/gateway/link"
	"github.com/writ-sandbox/writ/internal/host/gateway/resolver"
)

// ErrTooFast from Config.Record asks the guest to slow down.
var ErrTooFast = errors.New("the sandbox is making too many ledger entries")

// A Record is one use or one denial. It holds no query string, and no header's value but the host.
type Record struct {
	Denied bool
	// Owner has no Step when the process is unknown or its step is not open.
	Owner      Owner
	Annex      capability.Type // the driver whose guest it came from, if any
	Protocol   string          // http, tcp, tls or udp
	Method     string
	Host       string
	Port       int
	Path       string
	Query      bool   // whether the request had a query string
	MCP, Tool  string // the method of an MCP message, and the tool that it calls
	Credential bool   // whether one was added
	// What a use costs, as far as is known before it starts.
	BytesOut int64
	Sums     map[string]budget.Decimal

	Code, Reason string
	Needs        *capability.Capability // would allow what was denied, if any would
}

// The gateway's own codes. Denials by a step's authority have the capability package's.
const (
	CodeUnknownOwner        = "unknown_owner"
	CodeStepNotOpen         = "step_not_open"
	CodeHostMismatch        = "host_mismatch"
	CodeMalformedRequest    = "malformed_request"
	CodeMethodRefused       = "method_refused"
	CodeHeaderRefused       = "header_refused"
	CodeUpgradeRefused      = "upgrade_refused"
	CodeProtocolRefused     = "protocol_refused"
	CodeHandshakeFailed     = "tls_handshake_failed"
	CodePrivateAddress      = "private_address"
	CodePlaintextCredential = "plaintext_credential"
	CodeUpstreamInvalid     = "upstream_invalid"
	CodeLimitExceeded       = "limit_exceeded"
	CodeBudgetExhausted     = "budget_exhausted"
	CodeBudgetUnavailable   = "budget_unavailable"
	CodeCapabilityExhausted = "capability_exhausted"
	CodeEscalationDenied    = "escalation_denied"
	CodeEgressDenied        = "egress_denied"

	// These appear only in answers: the first follows a recorded use, and the others a failure to record.
	CodeUpstreamFailed    = "upstream_failed"
	CodeTooFast           = "too_fast"
	CodeLedgerUnavailable = "ledger_unavailable"
)

const (
	protocolHTTP = "http"
	protocolTCP  = "tcp"
	protocolTLS  = "tls"
	protocolUDP  = "udp"
)

func deny(code, reason string) *capability.Denial {
	return &capability.Denial{Code: code, Reason: reason}
}

// record is the only way to Config.Record. A nil denial records a use.
func (s *step) record(r Record, denial *capability.Denial) error {
	if !s.enter() {
		return errStepEnded
	}
	defer s.leave()
	if denial != nil {
		r.Denied, r.Code, r.Reason, r.Needs = true, denial.Code, denial.Reason, denial.Needs
		r.Credential, r.BytesOut, r.Sums = false, 0, nil
		if r.Annex == capability.Browser && r.Needs != nil && r.Needs.Type != capability.Browser {
			r.Needs = nil // a browser can use no other
		}
	}
	for _, text := range []*string{&r.Owner.Command, &r.Method, &r.Host, &r.Path, &r.Reason} {
		*text = clip(*text)
	}
	return s.gateway.config.Record(r)
}

// recordVerdict records a denial, or else the use, which it does only once.
func (u *use) recordVerdict(denial *capability.Denial) error {
	if denial != nil {
		return u.step.record(u.record, denial)
	}
	u.recording.Do(func() { u.unrecorded = u.step.record(u.record, nil) })
	return u.unrecorded
}

func (u *use) report(denial *capability.Denial, took time.Duration, status int) {
	if finished, r := u.step.gateway.config.Finished, u.record; finished != nil {
		if r.Method, r.Host, r.Path = clip(r.Method), clip(r.Host), clip(r.Path); denial != nil {
			r.Denied, r.Code = true, denial.Code
		}
		finished(r, took, status)
	}
}

// recordRefusal is for refusals that look the same to the guest whether or not they could be recorded.
func (s *step) recordRefusal(r Record, denial *capability.Denial) {
	_ = s.record(r, denial)
}

// clip returns valid UTF-8 of bounded length.
func clip(text string) string {
	if len(text) > MaxRecordedBytes {
		text = strings.Clone(text[:MaxRecordedBytes])
	}
	return strings.ToValidUTF8(text, "?")
}

func (g *Gateway) recordRefusedDatagram(destination netip.AddrPort) {
	r := Record{Protocol: protocolUDP, Host: g.hostAt(destination.Addr()), Port: int(destination.Port())}
	g.nobody.recordRefusal(r, deny(CodeProtocolRefused, "UDP cannot leave the sandbox"))
}

func (g *Gateway) recordRefusedQuery(name string, reason error) {
	code := CodeMalformedRequest
	if errors.Is(reason, resolver.ErrFull) {
		code = CodeLimitExceeded
	}
	g.nobody.recordRefusal(Record{Protocol: protocolUDP, Host: name, Port: int(link.DNSServer.Port())}, deny(code, reason.Error()))
}
