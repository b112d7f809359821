package templates

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/writ-sandbox/writ/internal/authority/recipe"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/quota"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
)

const (
	// MaxBuildTime bounds a build, with its pull.
	MaxBuildTime = time.Hour
	// abandoned is how long a build is silent before any replica fails it.
	abandoned      = time.Minute
	stoppedFailure = "the server stopped during the build"
)

// Reserve adds a build of NAME or NAME:TAG, which waits for its recipe. The limits apply where that names none.
func (t *Templates) Reserve(ctx context.Context, caller access.Caller, reference string, tags []string, limits store.Limits) (build store.Build, err error) {
	// E2B's SDKs take no other kind of ID.
	build = store.Build{ID: uuid.NewString(), Tenant: caller.Tenant, State: store.BuildWaiting, Limits: limits}
	build.Name, build.Tags, err = split(reference, tags...)
	if err = cmp.Or(requireAdmin(caller), err); err != nil {
		return build, err
	}
	return build, t.Store.Write(ctx, func(tx store.Tx) error { return tx.AddBuild(ctx, build) })
}

// Begin starts a build that waits. It goes on when its caller leaves, and the template changes only if it succeeds.
func (t *Templates) Begin(ctx context.Context, caller access.Caller, id string, r recipe.Recipe) (store.Build, error) {
	build, err := t.FindBuild(ctx, caller, id)
	if err = cmp.Or(err, quota.RequireStorage(ctx, t.Store.Reader, caller.Tenant)); err != nil {
		return build, err
	}
	build.State = store.BuildRunning
	err = t.Store.Write(ctx, func(tx store.Tx) error { return tx.UpdateBuild(ctx, build, store.BuildWaiting) })
	if errors.Is(err, store.ErrNotFound) {
		err = fault.New(fault.Conflict, "the build has been started before")
	}
	if err == nil {
		b := &builder{Templates: t, caller: caller, record: build, recipe: r, log: &log{store: t.Store, build: id}}
		t.building.Go(b.run)
	}
	return build, err
}

// FindBuild returns one. Its log may show what only an administrator should see.
func (t *Templates) FindBuild(ctx context.Context, caller access.Caller, id string) (store.Build, error) {
	if err := caller.Require("see builds", access.Admin); err != nil {
		return store.Build{}, err
	}
	build, err := t.Store.Build(ctx, caller.Tenant, id)
	if errors.Is(err, store.ErrNotFound) {
		err = fault.Unknown("build")
	}
	return build, err
}

// Progress returns a build, and then some of its log from a line on. So one that has ended has no line after the last.
func (t *Templates) Progress(ctx context.Context, caller access.Caller, id string, from int64) (store.Build, []store.BuildLine, error) {
	build, err := t.FindBuild(ctx, caller, id)
	if err != nil {
		return build, nil, err
	}
	lines, err := t.Store.BuildLines(ctx, id, from)
	return build, lines, err
}

// Follow passes on a build's log from a line on, and returns the build at its end.
func (t *Templates) Follow(ctx context.Context, caller access.Caller, id string, from int64, each func(store.BuildLine) error) (build store.Build, err error) {
	err = t.Store.Await(ctx, func() (bool, error) {
		for {
			var lines []store.BuildLine
			if build, lines, err = t.Progress(ctx, caller, id, from); err != nil || len(lines) == 0 {
				return build.State.Ended(), err
			}
			for _, line := range lines {
				if err := each(line); err != nil {
					return false, err
				}
			}
			from += int64(len(lines))
		}
	})
	return build, cmp.Or(err, ctx.Err())
}

// run records the outcome, and says meanwhile that the build is alive.
func (b *builder) run() {
	ctx, cancel := context.WithTimeout(b.Life, MaxBuildTime)
	var beating sync.WaitGroup
	beating.Go(func() { defer cancel(); b.beat(ctx) })
	err := b.build(ctx)
	if err != nil {
		b.record.Failure = b.explain(ctx, err)
	}
	cancel()
	if beating.Wait(); err == nil {
		return
	}
	const patience = 5 * time.Second
	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	b.record.State = store.BuildFailed
	_ = b.Store.Write(ctx, func(tx store.Tx) error { return tx.UpdateBuild(ctx, b.record, store.BuildRunning) }) // otherwise its silence fails it
}

func (b *builder) beat(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(abandoned / 6):
		}
		if errors.Is(b.Store.Write(ctx, func(tx store.Tx) error { return tx.KeepBuildAlive(ctx, b.record.ID) }), store.ErrNotFound) {
			return
		}
	}
}

func (b *builder) explain(ctx context.Context, err error) string {
	switch known := fault.From(err); {
	case b.Life.Err() != nil:
		return stoppedFailure
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return "the build took an hour, which is the limit"
	case known != nil:
		return printable(known.Detail)
	}
	b.Log.Error("a build failed", "build", b.record.ID, "error", err)
	return "the server failed; its log says why"
}

// blame makes an error of reading an image the caller's, unless it is about one of the server's own files.
func blame(err error) error {
	if _, ours := errors.AsType[*fs.PathError](err); err == nil || ours || fault.From(err) != nil {
		return err
	}
	return fault.New(fault.Invalid, "%s", router.Clip(err.Error()))
}
