package lifecycle

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"strings"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// DefaultTag is that of a template's name without one.
const DefaultTag = "default"

// FindTemplate takes NAME or NAME:TAG. BaseTemplate has no content.
func FindTemplate(ctx context.Context, db store.Reader, tenant, reference string) (store.Template, error) {
	name, tag, _ := strings.Cut(cmp.Or(reference, BaseTemplate), ":")
	if tag = cmp.Or(tag, DefaultTag); name == BaseTemplate && tag == DefaultTag {
		return store.Template{Tenant: tenant, Name: name, Tag: tag}, nil
	}
	template, err := db.Template(ctx, tenant, name, tag)
	if errors.Is(err, store.ErrNotFound) {
		err = fault.New(fault.NotFound, "there is no template %.128q", reference)
	}
	return template, err
}

// CreateFrom is Create from content that need not have a name. It starts warm if the template's memory fits the sandbox,
// and otherwise runs the start command anew.
func (l *Lifecycle) CreateFrom(ctx context.Context, caller access.Caller, request Request, content store.Content) (store.Sandbox, error) {
	request.Settings.Root, request.Limits = content.Root, request.Limits.Or(content.Root.Limits)
	if err := request.complete(caller); err != nil {
		return store.Sandbox{}, err
	}
	if content.Start != "" && request.Limits == content.Root.Limits.Or(defaultLimits) && len(request.Settings.Volumes) == 0 {
		warm := request
		warm.Snapshot = content.Snapshot
		if sandbox, err := l.create(ctx, caller, warm, store.ToCreate); !fault.Is(err, fault.SnapshotIncompatible) {
			return sandbox, err
		}
	}
	if !content.Root.HasImage() && content.Snapshot != "" {
		request.Snapshot, request.FromFiles = content.Snapshot, true
	}
	sandbox, err := l.create(ctx, caller, request, store.ToCreate)
	if err == nil && content.Start != "" {
		if err = l.Launch(ctx, caller, sandbox.ID(), content); err != nil {
			_ = l.delete(l.Life, sandbox.ID()) // otherwise its lifetime ends it
		}
	}
	return sandbox, err
}

// WithSnapshot calls use with a snapshot of a sandbox as it is now, which is garbage afterwards unless use has referred to it.
func (l *Lifecycle) WithSnapshot(ctx context.Context, caller access.Caller, id string, use func(snapshot string) error) error {
	return l.withSnapshot(ctx, caller, id, func(_ store.Sandbox, snapshot string) error { return use(snapshot) })
}

func wireRoot(root store.Root) (*pb.Image, *pb.Defaults) {
	defaults := &pb.Defaults{User: root.User, Workdir: root.Workdir, Env: root.Env}
	if !root.HasImage() {
		return nil, defaults
	}
	sum, _ := hex.DecodeString(root.Image.Digest) // the worker finds a wrong one damaged
	return &pb.Image{Blob: root.Image.ID, Content: &pb.Part{Name: layout.PartImage, Size: root.Image.Size, Sha256: sum}}, defaults
}
