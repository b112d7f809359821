// Package fault is the errors that callers of the control plane are told about. Any other is internal.
package fault

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// Code is an error's stable name.
type Code string

// The codes.
const (
	Invalid              Code = policy.CodeInvalid
	TooComplex           Code = policy.CodeTooComplex
	TooLarge             Code = "too_large"
	Unauthenticated      Code = "unauthenticated"
	NotPermitted         Code = "not_permitted"
	EscalationRequired   Code = policy.CodeEscalationRequired
	Forbidden            Code = policy.CodeForbidden
	BudgetExhausted      Code = policy.CodeBudgetExhausted
	EscalationDenied     Code = policy.CodeEscalationDenied
	RunRevoked           Code = "run_revoked"
	FileDenied           Code = "file_denied"
	PermissionDenied     Code = "permission_denied"
	NotFound             Code = "not_found"
	Conflict             Code = "conflict"
	SecretMissing        Code = "secret_missing"
	StepEnded            Code = "step_ended"
	SandboxEnded         Code = "sandbox_ended"
	SandboxPaused        Code = "sandbox_paused"
	SandboxRestored      Code = "sandbox_restored"
	SnapshotDamaged      Code = "snapshot_damaged"
	SnapshotIncompatible Code = "snapshot_incompatible"
	PortDenied           Code = "port_denied"
	PortClosed           Code = "port_closed"
	OutcomeUnknown       Code = "outcome_unknown"
	LimitExceeded        Code = "limit_exceeded"
	QuotaExceeded        Code = "quota_exceeded"
	RateLimited          Code = "rate_limited"
	Overloaded           Code = "overloaded"
	Restarting           Code = "restarting"
	RouteStale           Code = "route_stale"
	RouteDenied          Code = "route_denied"
	Unavailable          Code = "unavailable"
	Internal             Code = "internal"
)

// Error is a refusal or a failure that the caller can act on.
type Error struct {
	Code   Code
	Detail string
	// Needs is what a step would have to be granted.
	Needs []capability.Capability
	// Missing is the kind of thing that Unknown was asked for.
	Missing string
	// RetryAfter is zero unless it is known when the call could succeed.
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Detail }

// New formats an Error.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Detail: fmt.Sprintf(format, args...)}
}

// Unknown is the answer for what does not exist and for what is someone else's, alike.
func Unknown(kind string) *Error {
	return &Error{Code: NotFound, Detail: "there is no such " + kind, Missing: kind}
}

// From returns the Error that err is or stands for, or nil.
func From(err error) *Error {
	if refusal, ok := errors.AsType[*policy.Refusal](err); ok {
		return &Error{Code: Code(refusal.Code), Detail: refusal.Reason, Needs: refusal.Beyond}
	}
	if exhausted, ok := errors.AsType[*budget.Exhausted](err); ok {
		return &Error{Code: BudgetExhausted, Detail: exhausted.Reason}
	}
	known, _ := errors.AsType[*Error](err)
	return known
}

// Is reports whether err has the code.
func Is(err error, code Code) bool {
	known := From(err)
	return known != nil && known.Code == code
}

// RetrySeconds is for the header Retry-After.
func (e *Error) RetrySeconds() int { return max(int(math.Ceil(e.RetryAfter.Seconds())), 1) }
