package router

import (
	"errors"
	"strings"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
)

var faultCodes = map[connect.Code]fault.Code{
	connect.CodeInvalidArgument:    fault.Invalid,
	connect.CodeNotFound:           fault.NotFound,
	connect.CodeAlreadyExists:      fault.Conflict,
	connect.CodePermissionDenied:   fault.PermissionDenied,
	connect.CodeFailedPrecondition: fault.StepEnded,
	connect.CodeResourceExhausted:  fault.LimitExceeded,
	connect.CodeDataLoss:           fault.OutcomeUnknown,
}

// Explain turns a call's error into a fault, which still wraps it.
func Explain(err error) error {
	failure, isFailure := errors.AsType[*connect.Error](err)
	var explained *fault.Error
	switch {
	case !isFailure, fault.From(err) != nil:
		return err
	case errors.Is(err, identity.ErrRefreshRoute):
		explained = fault.New(fault.RouteStale, "the sandbox has another execution than the one that was granted")
	case errors.Is(err, identity.ErrDeny):
		explained = fault.New(fault.RouteDenied, "the worker denied the call: it could not verify the grant or the sandbox's processes")
	case errors.Is(err, mtls.ErrUnreached):
		explained = fault.New(fault.Unavailable, "the sandbox's worker cannot be reached")
	case faultCodes[failure.Code()] != "":
		explained = fault.New(faultCodes[failure.Code()], "%s", Clip(failure.Message()))
	default:
		explained = fault.New(fault.Unavailable, "the sandbox did not answer: %s", Clip(failure.Message()))
	}
	return errors.Join(explained, err)
}

// Clip bounds a guest's text.
func Clip(text string) string {
	const limit = 4096
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
