package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"syscall"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// The SDKs go by these words to tell a sandbox that is not running from one that cannot be reached.
var (
	errNotRunning = &problem{Code: http.StatusBadGateway, Message: "The sandbox was not found"}
	errPortClosed = &problem{Code: http.StatusBadGateway, Message: "The sandbox is running but port is not open"}
)

// problem is an error's body. The JavaScript SDK goes by its code, not by the status.
type problem struct {
	Code      int    `json:"code"`
	Message   string `json:"message"`
	ErrorCode string `json:"error_code,omitempty"`
}

func (p *problem) Error() string { return p.Message }

// kind is how a fault is told over HTTP, and in a call with messages.
type kind struct {
	status int
	code   connect.Code
}

var kinds = map[fault.Code]kind{
	fault.Invalid:              {http.StatusBadRequest, connect.CodeInvalidArgument},
	fault.TooComplex:           {http.StatusBadRequest, connect.CodeInvalidArgument},
	fault.TooLarge:             {http.StatusBadRequest, connect.CodeInvalidArgument},
	fault.SecretMissing:        {http.StatusBadRequest, connect.CodeFailedPrecondition},
	fault.SnapshotIncompatible: {http.StatusBadRequest, connect.CodeFailedPrecondition},
	fault.StepEnded:            {http.StatusBadRequest, connect.CodeFailedPrecondition},
	fault.Unauthenticated:      {http.StatusUnauthorized, connect.CodeUnauthenticated},
	fault.NotPermitted:         {http.StatusForbidden, connect.CodePermissionDenied},
	fault.EscalationRequired:   {http.StatusForbidden, connect.CodePermissionDenied},
	fault.EscalationDenied:     {http.StatusForbidden, connect.CodePermissionDenied},
	fault.Forbidden:            {http.StatusForbidden, connect.CodePermissionDenied},
	fault.BudgetExhausted:      {http.StatusForbidden, connect.CodePermissionDenied},
	fault.FileDenied:           {http.StatusForbidden, connect.CodePermissionDenied},
	fault.PermissionDenied:     {http.StatusForbidden, connect.CodePermissionDenied},
	fault.PortDenied:           {http.StatusForbidden, connect.CodePermissionDenied},
	fault.NotFound:             {http.StatusNotFound, connect.CodeNotFound},
	fault.SandboxEnded:         {http.StatusNotFound, connect.CodeUnavailable},
	fault.RunRevoked:           {http.StatusNotFound, connect.CodeUnavailable},
	fault.SandboxPaused:        {http.StatusConflict, connect.CodeUnavailable},
	fault.Conflict:             {http.StatusConflict, connect.CodeAlreadyExists},
	fault.LimitExceeded:        {http.StatusTooManyRequests, connect.CodeResourceExhausted},
	fault.QuotaExceeded:        {http.StatusTooManyRequests, connect.CodeResourceExhausted},
	fault.RateLimited:          {http.StatusTooManyRequests, connect.CodeResourceExhausted},
	fault.Overloaded:           {http.StatusServiceUnavailable, connect.CodeResourceExhausted},
	fault.Unavailable:          {http.StatusServiceUnavailable, connect.CodeUnknown},
}

func (d *door) explain(err error) (*problem, kind) {
	if ready, ok := errors.AsType[*problem](err); ok {
		return ready, kind{ready.Code, connect.CodeUnavailable}
	}
	known := fault.From(err)
	if mistake, ok := errors.AsType[*document.Error](err); ok {
		known = fault.New(fault.Invalid, "%v", mistake)
	}
	if known == nil && store.IsDown(err) {
		d.Log.Error("the database is not working", "error", err)
		known = fault.New(fault.Unavailable, "the server cannot record anything at present, so it grants nothing")
	}
	if known == nil {
		if known = fault.New(fault.Internal, "the server failed; its log says why"); !errors.Is(err, context.Canceled) {
			d.Log.Error("a call failed", "error", err)
		}
	}
	k := cmp.Or(kinds[known.Code], kind{http.StatusInternalServerError, connect.CodeInternal})
	if known.Code == fault.Invalid && strings.HasPrefix(known.Detail, "there is no user ") {
		// The SDKs send a user as a credential.
		k = kinds[fault.Unauthenticated]
	}
	p := &problem{k.status, known.Detail, string(known.Code)}
	if needs, err := json.Marshal(known.Needs); err == nil && len(known.Needs) > 0 {
		p.Message += "; it needs " + string(needs)
	}
	return p, k
}

func (d *door) fail(w http.ResponseWriter, err error) {
	p, _ := d.explain(err)
	// The SDKs would repeat a call on their own, a creation too.
	w.Header().Set("Should-Retry", "false")
	if p.Code == http.StatusTooManyRequests || p.Code == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", strconv.Itoa(cmp.Or(fault.From(err), &fault.Error{}).RetrySeconds()))
	}
	d.answer(w, reply{p.Code, p}, nil)
}

// failInside is fail for a call to one of a sandbox's ports.
func (d *door) failInside(w http.ResponseWriter, err error) {
	switch {
	case hasStopped(err):
		err = errNotRunning
	case fault.Is(err, fault.PortClosed):
		err = errPortClosed
	case fault.Is(err, fault.LimitExceeded) && strings.Contains(err.Error(), syscall.ENOSPC.Error()):
		err = &problem{Code: http.StatusInsufficientStorage, Message: fault.From(err).Detail}
	}
	d.fail(w, err)
}

func hasStopped(err error) bool {
	known := fault.From(err)
	return known != nil && (kinds[known.Code].code == connect.CodeUnavailable || known.Missing == "sandbox")
}

// coded is an error of a call with messages.
func (d *door) coded(err error) error {
	switch {
	case err == nil, errors.Is(err, context.DeadlineExceeded) && fault.From(err) == nil:
		return err
	case hasStopped(err):
		return connect.NewError(connect.CodeUnavailable, fmt.Errorf("%w: the sandbox was killed or reached its end of life, or was paused", errNotRunning))
	}
	p, k := d.explain(err)
	return connect.NewError(k.code, p)
}
