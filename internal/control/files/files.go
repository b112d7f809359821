// Package files is the file API on behalf of callers. It records each denial before it answers.
package files

import (
	"cmp"
	"context"
	"errors"
	"path"
	"strings"
	"unicode/utf8"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/broker"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const maxPath = 4095

// Files is the files of every sandbox.
type Files struct {
	Store  *store.Store
	Broker *broker.Broker
}

// Place is a path as one step, or standing if Step is empty, sees it.
type Place struct {
	Caller              access.Caller
	Sandbox, Step, User string
	Path                string
	Recursive           bool
	// Details asks for those of each file. Attributes are what a written file gets.
	Details    bool
	Attributes map[string]string
}

// do authorises a call, has it made, and records its denial.
func (f Files) do(ctx context.Context, at Place, call func(*router.Target, *pb.Target) error) error {
	target, err := f.Broker.Enter(ctx, at.Caller, at.Sandbox, at.Step)
	if err = cmp.Or(err, checkPath("path", at.Path)); err != nil {
		return err
	}
	err = call(target, &pb.Target{Path: at.Path, User: router.Clip(at.User), Recursive: at.Recursive, Details: at.Details})
	if denial := denialIn(err); denial != nil {
		return f.record(ctx, target, at.Caller, denial)
	}
	return err
}

func checkPath(field, name string) error {
	if name == "" || len(name) > maxPath || !utf8.ValidString(name) || strings.ContainsRune(name, 0) {
		return fault.New(fault.Invalid, "%s must be 1 to %d bytes of UTF-8 without a NUL", field, maxPath)
	}
	return nil
}

func denialIn(err error) *pb.FileDenial {
	failure, isFailure := errors.AsType[*connect.Error](err)
	if !isFailure || len(failure.Details()) != 1 {
		return nil
	}
	detail, _ := failure.Details()[0].Value() // what cannot be read is no denial
	denial, _ := detail.(*pb.FileDenial)
	return denial
}

func (f Files) record(ctx context.Context, target *router.Target, caller access.Caller, denial *pb.FileDenial) error {
	name, mode := router.Clip(denial.GetPath()), capability.Read
	if denial.GetWrite() {
		mode = capability.Write
	}
	action := ledger.Action{Protocol: string(capability.FS), Method: string(mode), Path: name, Code: capability.CodeForbidden}
	refusal := fault.New(fault.FileDenied, "no step may %s %s", mode, name)
	if !denial.GetForbidden() {
		action.Code, refusal.Detail = capability.CodeNotGranted, "no capability to "+string(mode)+" "+name+" is held"
		// A write makes a missing directory, and a grant on the file itself would make one in its place.
		if mode == capability.Write && path.Dir(name) != "/" {
			name = path.Dir(name)
		}
		if needs, err := (capability.Capability{Type: capability.FS, Mount: name, Mode: mode}).Canonical(); err == nil {
			action.Needs, refusal.Needs = &needs, []capability.Capability{needs}
		}
	}
	action.Reason = refusal.Detail
	entry := ledger.Entry{Kind: ledger.Denial, Sandbox: target.Sandbox.ID(), Step: target.Step, By: caller.Name, Action: action}
	return cmp.Or[error](f.Store.Record(context.WithoutCancel(ctx), target.Sandbox.Run, entry), refusal)
}

// unary is do for a call that is not a stream.
func unary[Answer any](
	ctx context.Context, f Files, at Place, replay router.Replay, call func(pb.FileServiceClient, context.Context, *pb.Target) (Answer, error),
) (answer Answer, err error) {
	err = f.do(ctx, at, func(sandbox *router.Target, target *pb.Target) error {
		answer, err = router.Ask(ctx, sandbox, replay, func(ctx context.Context, link router.Link) (Answer, error) {
			return call(link.Files(), ctx, target)
		})
		return err
	})
	return answer, err
}

// Stat describes a path.
func (f Files) Stat(ctx context.Context, at Place) (*pb.FileInfo, error) {
	return unary(ctx, f, at, router.Repeatable, pb.FileServiceClient.Stat)
}

// List describes a directory's entries.
func (f Files) List(ctx context.Context, at Place) (*pb.ListResponse, error) {
	return unary(ctx, f, at, router.Repeatable, pb.FileServiceClient.List)
}

// MakeDirectory makes a directory with its parents.
func (f Files) MakeDirectory(ctx context.Context, at Place) (*pb.FileInfo, error) {
	return unary(ctx, f, at, router.Repeatable, pb.FileServiceClient.MakeDirectory)
}

// Remove removes a path.
func (f Files) Remove(ctx context.Context, at Place) error {
	_, err := unary(ctx, f, at, router.Once, pb.FileServiceClient.Remove)
	return err
}

// Move renames a path.
func (f Files) Move(ctx context.Context, from Place, to string) (*pb.FileInfo, error) {
	return unary(ctx, f, from, router.Once, func(files pb.FileServiceClient, ctx context.Context, target *pb.Target) (*pb.FileInfo, error) {
		if err := checkPath("to", to); err != nil {
			return nil, err
		}
		return files.Move(ctx, &pb.MoveRequest{From: target, To: to})
	})
}
