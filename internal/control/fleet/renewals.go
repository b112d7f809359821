package fleet

import (
	"context"
	"errors"
	"sync"

	"github.com/writ-sandbox/writ/internal/control/store"
)

// maxBatch bounds how long renewals keep other writers waiting.
const maxBatch = 128

// renewals records in one commit those that arrive while the database is busy. Every pod renews, so they are most of its writes.
type renewals struct {
	mu        sync.Mutex
	gathering *batch
}

type batch struct {
	all []store.Renewal
	// These are set before done is closed.
	refused map[int]bool
	err     error
	done    chan struct{}
}

// record fails with store.ErrNotFound as store.Tx.Renew does.
func (r *renewals) record(ctx context.Context, db *store.Store, renewal store.Renewal) error {
	r.mu.Lock()
	if r.gathering == nil || len(r.gathering.all) == maxBatch {
		r.gathering = &batch{refused: map[int]bool{}, done: make(chan struct{})}
	}
	b := r.gathering
	at := len(b.all)
	b.all = append(b.all, renewal)
	r.mu.Unlock()
	if at == 0 {
		r.commit(context.WithoutCancel(ctx), db, b)
	}
	if <-b.done; b.err == nil && b.refused[at] {
		return store.ErrNotFound
	}
	return b.err
}

func (r *renewals) commit(ctx context.Context, db *store.Store, b *batch) {
	defer close(b.done)
	defer r.seal(b)
	b.err = db.Write(ctx, func(tx store.Tx) error {
		r.seal(b)
		beat, err := tx.NextBeat(ctx)
		for i := 0; i < len(b.all) && err == nil; i++ {
			if err = tx.Renew(ctx, b.all[i], beat); errors.Is(err, store.ErrNotFound) {
				b.refused[i], err = true, nil
			}
		}
		return err
	})
}

func (r *renewals) seal(b *batch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.gathering == b {
		r.gathering = nil
	}
}
