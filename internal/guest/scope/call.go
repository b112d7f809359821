//go:build linux

package scope

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// OfCall returns the scope of the step that the host named for a relayed call.
func (set *Set) OfCall(ctx context.Context) (*Scope, error) {
	call, ok := connect.CallInfoForHandlerContext(ctx)
	if !ok {
		return nil, ErrEnded
	}
	return set.Get(call.RequestHeader().Get(layout.StepHeader))
}

// Refusal gives an error the code by which the control plane tells its kind.
func Refusal(err error) error {
	if _, coded := errors.AsType[*connect.Error](err); coded || err == nil {
		return err
	}
	code := connect.CodeInvalidArgument
	switch {
	case errors.Is(err, ErrEnded):
		code = connect.CodeFailedPrecondition
	case errors.Is(err, fs.ErrNotExist):
		code = connect.CodeNotFound
	case errors.Is(err, fs.ErrExist), errors.Is(err, unix.EBUSY), errors.Is(err, unix.EXDEV):
		code = connect.CodeAlreadyExists
	case errors.Is(err, fs.ErrPermission), errors.Is(err, unix.EROFS), errors.Is(err, ErrNeedsRoot):
		code = connect.CodePermissionDenied
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EAGAIN), errors.Is(err, unix.ENOMEM):
		code = connect.CodeResourceExhausted
	}
	// File names need not be UTF-8, and messages must be.
	return connect.NewError(code, errors.New(strings.ToValidUTF8(err.Error(), "\uFFFD")))
}
