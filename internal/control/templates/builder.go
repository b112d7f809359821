package templates

import (
	"cmp"
	"context"

	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/authority/recipe"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// builder is one build under way. It does nothing that its caller could not.
type builder struct {
	*Templates
	caller access.Caller
	record store.Build
	recipe recipe.Recipe
	log    *log

	// content is the template so far, but for the layers that its image has yet to get.
	content store.Content
	layers  []store.Blob
	// key stands for all that has led to the present files.
	key string
	// sandbox is empty for as long as every step has been cached.
	sandbox string
}

func (b *builder) build(ctx context.Context) (err error) {
	defer b.dropSandbox()
	r := b.recipe
	// This only decides, and so refuses a policy before anything is pulled.
	run, err := b.Sandboxes.Runs.Prepare(ctx, b.caller, policy.RunRequest{Policy: r.Policy})
	if err == nil {
		b.content, err = b.origin(ctx)
	}
	if err != nil {
		return err
	}
	root := &b.content.Root
	root.Substrate = cmp.Or(r.Substrate, root.Substrate)
	root.User, root.Limits = cmp.Or(r.User, root.User), store.Limits(r.Limits).Or(b.record.Limits).Or(root.Limits)
	if b.content.Shell = cmp.Or(r.Shell, b.content.Shell, "/bin/sh"); r.Start != "" {
		b.content.Start, b.content.Ready = r.Start, r.Ready
	}
	origin := store.Root{Image: store.Blob{Digest: root.Image.Digest}, User: root.User, Workdir: root.Workdir, Env: root.Env, Labels: root.Labels}
	b.key = cacheKey(origin, b.content.Shell, run.Policy, run.PolicyHash)
	for i, step := range r.Steps {
		b.record.Step = i + 1
		b.log.printf(ctx, "[%d/%d] %s", i+1, len(r.Steps), describe(step))
		err := b.take(ctx, step)
		if known := fault.From(err); known != nil {
			return fault.New(known.Code, "step %d, %.200s: %s", i+1, describe(step), known.Detail)
		} else if err != nil {
			return err
		}
	}
	b.record.Step = len(r.Steps) + 1
	if !root.HasImage() && b.sandbox != "" {
		return b.withSnapshot(ctx, b.finish)
	}
	b.dropSandbox()
	if err := b.flatten(ctx); err != nil {
		return err
	}
	return b.finish(ctx)
}

// finish runs the start command in a sandbox of its own, which has the template's final user and environment.
func (b *builder) finish(ctx context.Context) error {
	if b.content.Start == "" {
		return b.publish(ctx)
	}
	b.log.printf(ctx, "START %s", b.content.Start)
	if _, err := b.createSandbox(ctx); err != nil {
		return err
	}
	if err := b.launch(ctx, b.caller, b.sandbox, b.content, b.log); err != nil {
		return err
	}
	return b.withSnapshot(ctx, b.publish)
}

func (b *builder) withSnapshot(ctx context.Context, next func(context.Context) error) error {
	return b.Sandboxes.WithSnapshot(ctx, b.caller, b.sandbox, func(id string) error {
		snapshot, err := b.Store.Snapshot(ctx, id)
		if err != nil {
			return err
		}
		if manifest, _ := lifecycle.ManifestOf(snapshot); !b.content.Root.HasImage() && !lifecycle.HasFiles(manifest) {
			return fault.New(fault.LimitExceeded, "the build's files could not be archived")
		}
		b.content.Snapshot = id
		b.addLabels(snapshot.Labels)
		b.dropSandbox()
		return next(ctx)
	})
}

func (b *builder) addLabels(labels []string) {
	b.content.Root.Labels = policy.SortedSet(b.content.Root.Labels, labels)
}

func (b *builder) publish(ctx context.Context) error {
	b.log.printf(ctx, "template %s is ready", b.record.Name)
	b.record.State = store.BuildReady
	return b.Store.Write(ctx, func(tx store.Tx) error {
		if _, err := tx.APIKey(ctx, b.caller.ID); err != nil {
			return fault.New(fault.NotPermitted, "the key that started the build has been removed")
		}
		if id := b.content.Snapshot; id != "" {
			if _, err := tx.Snapshot(ctx, id); err != nil {
				return fault.New(fault.Conflict, "the template that the build started from has changed meanwhile")
			}
		}
		if root := b.content.Root; root.HasImage() {
			if _, err := tx.UseBlob(ctx, root.Image.Digest); err != nil {
				return fault.New(fault.Conflict, "the image that the build started from has been removed meanwhile")
			}
		}
		template := store.Template{Tenant: b.record.Tenant, Name: b.record.Name, Build: b.record.ID, Content: b.content}
		return cmp.Or(tx.UpdateBuild(ctx, b.record, store.BuildRunning), put(ctx, tx, b.caller, template, b.record.Tags))
	})
}

// createSandbox starts from the content so far. All of a build's sandboxes are in one run.
func (b *builder) createSandbox(ctx context.Context) (store.Sandbox, error) {
	request := lifecycle.Request{Run: b.record.Run, Template: b.record.Name, LifetimeSeconds: int64(MaxBuildTime.Seconds())}
	if request.Run == "" {
		request.Policy = b.recipe.Policy
	}
	sandbox, err := b.Sandboxes.CreateFrom(ctx, b.caller, request, store.Content{Root: b.content.Root, Snapshot: b.content.Snapshot})
	if err == nil {
		b.sandbox, b.record.Run = sandbox.ID(), sandbox.Run
	}
	return sandbox, err
}

func (b *builder) dropSandbox() {
	if b.sandbox != "" {
		_ = b.Sandboxes.Delete(b.Life, b.caller, b.sandbox) // otherwise its lifetime ends it
	}
	b.sandbox = ""
}
