package review

import (
	"context"
	"encoding/json"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// batch is small, since an agent can make each line 200 KB.
const batch = 64

func damaged(seq int64) error {
	return fault.New(fault.Conflict, "the ledger is damaged at or after entry %d, or its run has just been removed", seq)
}

// lines visits every line from first to last.
func (r *Reviewer) lines(ctx context.Context, run string, first, last int64, visit func(store.Line) error) error {
	for ; first <= last; first += batch {
		end := min(first+batch-1, last)
		lines, err := r.db().Lines(ctx, run, first, end)
		if err != nil {
			return err
		}
		if int64(len(lines)) != end-first+1 {
			return damaged(first)
		}
		for _, line := range lines {
			if err := visit(line); err != nil {
				return err
			}
		}
	}
	return nil
}

func parse(line store.Line, visit func(ledger.Entry) error) error {
	var entry ledger.Entry
	if json.Unmarshal(line.Text, &entry) != nil || entry.Seq != line.Seq {
		return damaged(line.Seq)
	}
	return visit(entry)
}

// read visits every entry from first to last.
func (r *Reviewer) read(ctx context.Context, run string, first, last int64, visit func(ledger.Entry) error) error {
	return r.lines(ctx, run, first, last, func(line store.Line) error { return parse(line, visit) })
}
