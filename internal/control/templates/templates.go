// Package templates names what sandboxes start from, and builds it. Only administrators write here.
package templates

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/blobs"
	"github.com/writ-sandbox/writ/internal/control/commands"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/files"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// Templates is the templates of every tenant.
type Templates struct {
	Store     *store.Store
	Blobs     blobs.Store
	Tokens    access.Tokens
	Sandboxes *lifecycle.Lifecycle
	Commands  commands.Commands
	Files     files.Files
	// Scratch is a directory on disk, with room for the images that are being made.
	Scratch string
	// Life ends when this replica stops, and with it its builds.
	Life context.Context
	Log  *slog.Logger

	building sync.WaitGroup
	// collected belongs to Collect.
	collected time.Time
}

// Wait returns, once Life has ended, when every build has too.
func (t *Templates) Wait() { t.building.Wait() }

func requireAdmin(caller access.Caller) error { return caller.Require("write templates", access.Admin) }

func requireReader(caller access.Caller) error {
	return caller.Require("see templates", access.Admin, access.Agent)
}

// split takes NAME or NAME:TAG, and more tags.
func split(reference string, more ...string) (name string, tags []string, err error) {
	name, tag, hasTag := strings.Cut(reference, ":")
	if tags = more; hasTag || len(more) == 0 {
		tags = append([]string{cmp.Or(tag, lifecycle.DefaultTag)}, more...)
	}
	const maxTags = 64
	switch err = ids.CheckName("template", name); {
	case name == lifecycle.BaseTemplate:
		err = fault.New(fault.Invalid, "the template %q is the machine's own programs, and cannot be changed", name)
	case len(tags) > maxTags:
		err = fault.New(fault.Invalid, "a call takes at most %d tags", maxTags)
	}
	for _, tag := range tags {
		err = cmp.Or(err, ids.CheckName("tag", tag))
	}
	return name, tags, err
}

// Find takes NAME or NAME:TAG.
func (t *Templates) Find(ctx context.Context, caller access.Caller, reference string) (store.Template, error) {
	if err := requireReader(caller); err != nil {
		return store.Template{}, err
	}
	return lifecycle.FindTemplate(ctx, t.Store.Reader, caller.Tenant, reference)
}

// List returns the tenant's, of one name unless that is empty.
func (t *Templates) List(ctx context.Context, caller access.Caller, name string) ([]store.Template, error) {
	if err := requireReader(caller); err != nil {
		return nil, err
	}
	return t.Store.Templates(ctx, caller.Tenant, name)
}

// Tag gives a template more tags, which it takes from others of its name.
func (t *Templates) Tag(ctx context.Context, caller access.Caller, reference string, tags []string) (template store.Template, err error) {
	_, _, err = split(reference, tags...)
	if err = cmp.Or(requireAdmin(caller), err); err != nil {
		return template, err
	}
	err = t.Store.Write(ctx, func(tx store.Tx) error {
		if template, err = lifecycle.FindTemplate(ctx, tx.Reader, caller.Tenant, reference); err != nil {
			return err
		}
		return put(ctx, tx, caller, template, tags)
	})
	return template, err
}

func put(ctx context.Context, tx store.Tx, caller access.Caller, template store.Template, tags []string) (err error) {
	template.CreatedAt = store.Now()
	for _, template.Tag = range tags {
		err = cmp.Or(err, tx.PutTemplate(ctx, template),
			caller.Record(ctx, tx, template.Tenant, ledger.TemplateStored, template.Name+":"+template.Tag, "build", template.Build, "image", template.Root.Image.Digest))
	}
	return err
}

// Delete removes NAME:TAG, or every tag of NAME. Its sandboxes and their snapshots keep what they need.
func (t *Templates) Delete(ctx context.Context, caller access.Caller, reference string) error {
	if err := requireAdmin(caller); err != nil {
		return err
	}
	name, tag, hasTag := strings.Cut(reference, ":")
	if hasTag {
		tag = cmp.Or(tag, lifecycle.DefaultTag)
	}
	err := t.Store.Write(ctx, func(tx store.Tx) error {
		return cmp.Or(tx.DeleteTemplate(ctx, caller.Tenant, name, tag), caller.Record(ctx, tx, caller.Tenant, ledger.TemplateDeleted, reference))
	})
	if errors.Is(err, store.ErrNotFound) {
		return fault.Unknown("template")
	}
	return err
}

// Adopt names an image that the workers have already, for tenant default. No door calls it.
func (t *Templates) Adopt(ctx context.Context, name string, root store.Root) error {
	template := store.Template{Tenant: access.DefaultTenant, Name: name, Content: store.Content{Root: root}}
	return t.Store.Write(ctx, func(tx store.Tx) error { return put(ctx, tx, access.Server, template, []string{lifecycle.DefaultTag}) })
}
