package gateway

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

const denialHeader = "Writ-Denial"

// A problem is the gateway's own answer (RFC 9457).
type problem struct {
	Title      string                 `json:"title"`
	Status     int                    `json:"status"`
	Code       string                 `json:"code"`
	Detail     string                 `json:"detail"`
	Capability *capability.Capability `json:"capability,omitempty"`

	// These make it a JSON-RPC error too, which an MCP client hands to its model, and survives.
	JSONRPC string          `json:"jsonrpc,omitempty"`
	ID      json.RawMessage `json:"id,omitempty"`
	Error   *rpcError       `json:"error,omitempty"`
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// rpcDenied lies outside the codes that JSON-RPC and MCP reserve.
const rpcDenied = 403

// answering returns the problem as the answer to a JSON-RPC request, unless there is no ID.
func (p problem) answering(id json.RawMessage) problem {
	if id == nil {
		return p
	}
	p.JSONRPC, p.ID, p.Error = "2.0", id, &rpcError{rpcDenied, fmt.Sprintf("Writ: %s (%s)", p.Detail, p.Code)}
	if needs, err := json.Marshal(p.Capability); err == nil && p.Capability != nil {
		p.Error.Message += ". To be allowed, ask for the capability " + string(needs)
	}
	return p
}

func (p problem) write(w http.ResponseWriter) {
	p.Title = http.StatusText(p.Status)
	w.Header().Set("Content-Type", "application/problem+json")
	if p.Error != nil {
		w.Header().Set("Content-Type", "application/json")
	}
	w.Header().Set("Cache-Control", "no-store")
	if p.Status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // The guest may have gone.
}

func writeDenial(w http.ResponseWriter, denial *capability.Denial, rpcID json.RawMessage) {
	status := http.StatusForbidden
	switch denial.Code {
	case CodeLimitExceeded:
		status = http.StatusTooManyRequests
	case CodeBudgetUnavailable:
		status = http.StatusServiceUnavailable
	}
	w.Header().Set(denialHeader, denial.Code)
	problem{Status: status, Code: denial.Code, Detail: clip(denial.Reason), Capability: denial.Needs}.answering(rpcID).write(w)
}

func writeUnrecorded(w http.ResponseWriter, err error) {
	if errors.Is(err, ErrTooFast) {
		problem{Status: http.StatusTooManyRequests, Code: CodeTooFast, Detail: ErrTooFast.Error()}.write(w)
		return
	}
	problem{Status: http.StatusServiceUnavailable, Code: CodeLedgerUnavailable, Detail: "the request could not be recorded, so it was not sent"}.write(w)
}

func writeUpstreamFailure(w http.ResponseWriter, err error) {
	problem{Status: http.StatusBadGateway, Code: CodeUpstreamFailed, Detail: describeFailure(err)}.write(w)
}

// describeFailure uses only fixed texts: an error can quote an inside address,
// or bytes in which the upstream echoed the credential.
func describeFailure(err error) string {
	for _, known := range []error{errUnresolved, errUnreachable, errTooManyUpstreams, errNotWebSocket, errNotMCP, errBrokenUpload} {
		if errors.Is(err, known) {
			return known.Error()
		}
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "the upstream's certificate could not be verified"
	}
	if isTimeout(err) {
		return "the upstream did not answer in time"
	}
	return "the upstream sent no valid response"
}
