// Package retention removes whole runs that have long been over, after exporting their ledgers if it is asked to.
package retention

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/blobs"
	"github.com/writ-sandbox/writ/internal/control/runs"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/durable"
)

// Retention is for one goroutine.
type Retention struct {
	Runs runs.Runs
	// Period counts from a run's last entry.
	Period time.Duration
	// Archive gets RUN/ledger.jsonl and RUN/keys.json, unless it is nil. Scratch is a directory on disk.
	Archive blobs.Store
	Scratch string

	looked time.Time
}

// Collect looks at every old run, unless it has lately. A run that cannot be exported stays.
func (r *Retention) Collect(ctx context.Context) (err error) {
	if time.Since(r.looked) < min(r.Period/4, time.Minute) {
		return nil
	}
	defer func() { r.looked = time.Now() }()
	cutoff := time.Now().Add(-r.Period)
	for after := ""; ; {
		some, readErr := r.Runs.Store.RunsAfter(ctx, after)
		if readErr != nil || len(some) == 0 {
			return cmp.Or(err, readErr)
		}
		for _, run := range some {
			if after = run.ID; run.CreatedAt.After(cutoff) || ctx.Err() != nil {
				return err
			}
			if failure := r.remove(ctx, run, cutoff); !errors.Is(failure, store.ErrNotFound) {
				err = cmp.Or(err, failure)
			}
		}
	}
}

// remove fails with store.ErrNotFound if the run is to stay.
func (r *Retention) remove(ctx context.Context, run store.Run, cutoff time.Time) (err error) {
	if run.Tenant != "" {
		err = r.hide(ctx, run, cutoff)
	}
	for gone := false; err == nil && !gone; {
		err = r.Runs.Store.Write(ctx, func(tx store.Tx) (err error) {
			gone, err = tx.ErodeRun(ctx, run.ID)
			return err
		})
	}
	return err
}

// hide takes the run from everybody's sight at once, so nobody reads a part of it.
func (r *Retention) hide(ctx context.Context, run store.Run, cutoff time.Time) error {
	tip, tipErr := r.Runs.Store.Tip(ctx, run.ID)
	idle, err := r.Runs.Store.IdleSince(ctx, run.ID)
	if err = cmp.Or(tipErr, err); err != nil || idle.After(cutoff) {
		return cmp.Or(err, store.ErrNotFound)
	}
	if r.Archive != nil {
		if err := r.export(ctx, run.ID); err != nil {
			return fmt.Errorf("export %s: %w", run.ID, err)
		}
	}
	return r.Runs.Store.Write(ctx, func(tx store.Tx) error {
		if now, err := tx.Tip(ctx, run.ID); err != nil || now != tip {
			return cmp.Or(err, store.ErrNotFound)
		}
		removed := ledger.Act(ledger.RunRemoved, store.Removing, run.ID, "entries", fmt.Sprint(tip.Seq), "hash", tip.Hash, "exported", fmt.Sprint(r.Archive != nil))
		return cmp.Or(tx.HideRun(ctx, run.ID), tx.AppendAct(ctx, run.Tenant, removed))
	})
}

func (r *Retention) export(ctx context.Context, run string) error {
	file, err := durable.Scratch(r.Scratch)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := r.Runs.WriteSigned(ctx, run, file); err != nil {
		return err
	}
	size, sizeErr := file.Seek(0, io.SeekCurrent)
	published := r.Runs.Keyring.Keys().Published
	keys, keysErr := json.Marshal(published)
	// Another replica may be removing the run, and its good export must not be replaced by what is left.
	verified, err := ledger.Verify(io.NewSectionReader(file, 0, size), published)
	if err = cmp.Or(sizeErr, keysErr, err); err != nil || verified.Entries == 0 {
		return cmp.Or(err, store.ErrNotFound)
	}
	return cmp.Or(
		r.Archive.Put(ctx, run, "keys.json", int64(len(keys)), bytes.NewReader(keys)),
		r.Archive.Put(ctx, run, "ledger.jsonl", size, io.NewSectionReader(file, 0, size)),
	)
}
