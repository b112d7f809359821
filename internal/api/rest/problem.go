package rest

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/api/passage"
	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
)

const problemType = "application/problem+json"

var statuses = map[fault.Code]int{
	fault.Invalid:              http.StatusBadRequest,
	fault.TooComplex:           http.StatusBadRequest,
	fault.Unauthenticated:      http.StatusUnauthorized,
	fault.NotPermitted:         http.StatusForbidden,
	fault.EscalationRequired:   http.StatusForbidden,
	fault.Forbidden:            http.StatusForbidden,
	fault.BudgetExhausted:      http.StatusForbidden,
	fault.EscalationDenied:     http.StatusForbidden,
	fault.RunRevoked:           http.StatusForbidden,
	fault.FileDenied:           http.StatusForbidden,
	fault.PermissionDenied:     http.StatusForbidden,
	fault.NotFound:             http.StatusNotFound,
	fault.Conflict:             http.StatusConflict,
	fault.SecretMissing:        http.StatusConflict,
	fault.StepEnded:            http.StatusConflict,
	fault.SandboxEnded:         http.StatusConflict,
	fault.SandboxPaused:        http.StatusConflict,
	fault.SandboxRestored:      http.StatusConflict,
	fault.SnapshotDamaged:      http.StatusConflict,
	fault.SnapshotIncompatible: http.StatusConflict,
	fault.PortDenied:           http.StatusForbidden,
	fault.PortClosed:           http.StatusBadGateway,
	fault.OutcomeUnknown:       http.StatusBadGateway,
	fault.RouteStale:           http.StatusConflict,
	fault.TooLarge:             http.StatusRequestEntityTooLarge,
	fault.LimitExceeded:        http.StatusTooManyRequests,
	fault.QuotaExceeded:        http.StatusTooManyRequests,
	fault.RateLimited:          http.StatusTooManyRequests,
	fault.Overloaded:           http.StatusServiceUnavailable,
	fault.Restarting:           http.StatusServiceUnavailable,
	fault.Internal:             http.StatusInternalServerError,
	fault.RouteDenied:          http.StatusBadGateway,
	fault.Unavailable:          http.StatusServiceUnavailable,
}

// problem is a client.Error that huma can send.
type problem client.Error

func (p *problem) Error() string { return p.Detail }

func (p *problem) GetStatus() int { return p.Status }

func (*problem) ContentType(string) string { return problemType }

func newProblem(code fault.Code, detail string) *problem {
	return problemOf(&fault.Error{Code: code, Detail: detail})
}

func problemOf(known *fault.Error) *problem {
	status := statuses[known.Code]
	p := &problem{Status: status, Title: http.StatusText(status), Code: string(known.Code), Detail: known.Detail, Needs: capabilities(known.Needs)}
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		p.RetryAfterSeconds = known.RetrySeconds()
	}
	return p
}

// huma makes its own errors, which are about parameters, through this variable.
func init() {
	huma.NewError = func(status int, message string, causes ...error) huma.StatusError {
		for _, cause := range causes {
			message += ": " + cause.Error()
		}
		if status >= http.StatusInternalServerError {
			return newProblem(fault.Internal, message)
		}
		return newProblem(fault.Invalid, message)
	}
}

func (d door) problem(err error) *problem {
	if passedOn, ok := errors.AsType[*problem](err); ok {
		return passedOn
	}
	if mistake, ok := errors.AsType[*document.Error](err); ok {
		p := newProblem(fault.Invalid, mistake.Error())
		p.Line, p.Field = mistake.Line, mistake.Field
		return p
	}
	if known := fault.From(err); known != nil {
		return problemOf(known)
	}
	if store.IsDown(err) {
		d.Log.Error("the database is not working", "error", err)
		return newProblem(fault.Unavailable, "the server cannot record anything at present, so it grants nothing")
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return newProblem(fault.Unavailable, "the call ran out of time, or its session has ended")
	}
	if !errors.Is(err, context.Canceled) {
		d.Log.Error("a call failed", "error", err)
	}
	return newProblem(fault.Internal, "the server failed; its log says why")
}

// announce sets the headers that go with a problem.
func (d door) announce(w http.ResponseWriter, err error) *problem {
	p := d.problem(err)
	if p.Status == http.StatusTooManyRequests || p.Status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", strconv.Itoa(max(p.RetryAfterSeconds, 1)))
	}
	if p.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	return p
}

// Restarting refuses a call that a server which is stopping has not taken.
func Restarting(w http.ResponseWriter, _ *http.Request) {
	passage.Inert(w)
	door{}.fail(w, fault.New(fault.Restarting, "the server is stopping, and has not taken the call; make it again, or at another replica"))
}

func (d door) fail(w http.ResponseWriter, err error) {
	p := d.announce(w, err)
	w.Header().Set("Content-Type", problemType)
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // the caller may have gone
}
