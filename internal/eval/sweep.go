package eval

import (
	"context"
	"errors"

	"github.com/writ-sandbox/writ/client"
)

// evalLabel is the key, in a run's metadata, of its evaluation's ID.
const evalLabel = "eval"

// sweep ends what a harness that was killed has left on the server: its keys, and its runs that have a sandbox or a snapshot.
func (h *Harness) sweep(ctx context.Context, ownKey string) error {
	keys, err := h.Admin.Keys(ctx)
	for _, key := range keys.Items {
		if key.Name == h.keyName() && key.ID != ownKey {
			err = errors.Join(err, h.Admin.RevokeKey(ctx, key.ID))
		}
	}
	seen := map[string]bool{}
	revoke := func(id string) error {
		if seen[id] {
			return nil
		}
		seen[id] = true
		run, err := h.Admin.Run(ctx, id)
		if err == nil && run.Metadata[evalLabel] == h.Store.ID {
			_, err = h.Admin.RevokeRun(ctx, id)
		}
		return err
	}
	return errors.Join(err,
		each(ctx, h.Admin.Sandboxes, "", func(s client.Sandbox) error { return revoke(s.Run) }),
		each(ctx, h.Admin.Snapshots, "", func(s client.Snapshot) error { return revoke(s.Run) }))
}

// each visits every item of a list, of one run unless that is empty.
func each[T any](ctx context.Context, fetch func(context.Context, string, client.Page) (client.List[T], error), run string, visit func(T) error) error {
	for page := (client.Page{}); ; {
		list, err := fetch(ctx, run, page)
		for i := 0; i < len(list.Items) && err == nil; i++ {
			err = visit(list.Items[i])
		}
		if page.After = list.Next; err != nil || list.Next == "" {
			return err
		}
	}
}
