package review

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
)

// EntryQuery selects entries.
type EntryQuery struct {
	Paging
	// Step is a Bar's ID, Standing, or empty for all.
	Step string
	// Only is denials, decisions, screenshots or empty.
	Only string
	// Around is the seq of an entry whose page is wanted.
	Around int64
}

// Item is an entry without its large fields.
type Item struct {
	ledger.Entry
	StepName      string
	HasScreenshot bool
	// Shortened is set if it has also lost its capabilities, for which the page had no room.
	Shortened bool
}

// maxPageBytes bounds the capabilities of a page, since refusals cost an agent nothing.
const maxPageBytes = 512 << 10

// Entries returns a page of a run's ledger.
func (r *Reviewer) Entries(ctx context.Context, caller access.Caller, run string, q EntryQuery) (items []Item, at Position, err error) {
	err = r.withIndex(ctx, caller, run, func(x *index) error {
		var page []int64
		page, at = pageOf(x.rowsMatching(q), q.Paging, q.Around)
		room := maxPageBytes
		add := func(e ledger.Entry) error {
			item := Item{Entry: e, HasScreenshot: len(e.Screenshot) > 0}
			item.Prev, item.Policy, item.Request, item.Screenshot = "", nil, nil, nil
			if len(e.Capabilities)+len(e.Beyond) > 0 || e.Scope != nil {
				encoded, err := json.Marshal(item.Entry)
				if room -= len(encoded); err != nil || room < 0 {
					item.Capabilities, item.Beyond, item.Scope, item.Shortened = nil, nil, nil, true
				}
			}
			if bar := x.rows[e.Seq-1].bar; bar >= 0 {
				item.StepName = x.bars[bar].Name
			}
			items = append(items, item)
			return nil
		}
		for _, seq := range page {
			if err := r.read(ctx, run, seq, seq, add); err != nil {
				return err
			}
		}
		return nil
	})
	return items, at, err
}

func (x *index) rowsMatching(q EntryQuery) (seqs []int64) {
	bar, known := x.barOf[q.Step]
	if q.Step == Standing {
		bar, known = inStanding, true
	}
	for i, r := range x.rows {
		if (q.Step == "" || known && r.bar == bar) && r.is(q.Only) {
			seqs = append(seqs, int64(i+1))
		}
	}
	return seqs
}

func (r row) is(only string) bool {
	switch only {
	case "denials":
		return r.class == denial
	case "decisions":
		return r.class == decision
	case "screenshots":
		return r.screenshot
	}
	return true
}

// Screenshot returns an entry's JPEG. It comes from a host, so what is no JPEG counts as none.
func (r *Reviewer) Screenshot(ctx context.Context, caller access.Caller, run string, seq int64) (jpeg []byte, err error) {
	length, err := r.lengthOf(ctx, caller, run)
	if err == nil && seq >= 1 && seq <= length {
		err = r.read(ctx, run, seq, seq, func(e ledger.Entry) error {
			jpeg = e.Screenshot
			return nil
		})
	}
	if err == nil && http.DetectContentType(jpeg) != "image/jpeg" {
		return nil, fault.Unknown("screenshot")
	}
	return jpeg, err
}
