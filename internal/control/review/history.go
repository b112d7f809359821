package review

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/authority/replay"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// Verify checks a run's export as writ ledger verify would. What is wrong with it is the flaw, and not an error.
func (r *Reviewer) Verify(ctx context.Context, caller access.Caller, run string) (verified ledger.Verified, flaw, err error) {
	length, err := r.lengthOf(ctx, caller, run)
	if err != nil {
		return verified, nil, err
	}
	err = r.inTurn(ctx, partyOf(caller), func(ctx context.Context) error {
		export, to := io.Pipe()
		exported := make(chan error, 1)
		go func() {
			err := r.runs.Export(ctx, caller, run, to)
			to.CloseWithError(err)
			exported <- err
		}()
		verified, flaw = ledger.Verify(export, r.runs.Keyring.Keys().Published)
		export.Close()
		// An export that lacks entries of a run that is still there is a flaw.
		if err := <-exported; !errors.Is(err, io.ErrClosedPipe) && !fault.Is(err, fault.NotFound) {
			return err
		}
		return nil
	})
	if err == nil && flaw == nil && verified.Entries < length {
		flaw = damaged(verified.Entries)
	}
	return verified, flaw, err
}

// ask puts a question to a ledger, which it closes with a head since it is whole.
// An error of the question's own is the asker's mistake, unlike one in reading.
func ask(length int64, entries history.Source, question func(history.Source) error) error {
	var unread error
	err := question(func(visit func(ledger.Entry) error) error {
		var stopped error
		err := entries(func(e ledger.Entry) error {
			stopped = visit(e)
			return stopped
		})
		if err == nil {
			return visit(ledger.Entry{Seq: length + 1, Kind: ledger.Head, Time: time.Now()})
		}
		if stopped == nil {
			unread = err
		}
		return err
	})
	if err != nil && unread == nil {
		return fault.New(fault.Invalid, "%v", err)
	}
	return unread
}

// At says what a run could do at a moment, as history.ParseMoment reads it in UTC, or now.
func (r *Reviewer) At(ctx context.Context, caller access.Caller, run, when string) (snapshot history.Snapshot, err error) {
	if when == "now" {
		when = time.Now().Format(time.RFC3339Nano)
	}
	moment, err := history.ParseMoment(when, time.UTC)
	if err != nil {
		return snapshot, fault.New(fault.Invalid, "%v", err)
	}
	var rows []row
	if err := r.withIndex(ctx, caller, run, func(x *index) error { rows = x.rows; return nil }); err != nil {
		return snapshot, err
	}
	err = r.inTurn(ctx, partyOf(caller), func(ctx context.Context) error {
		return ask(int64(len(rows)), r.outline(ctx, run, rows), func(source history.Source) (err error) {
			snapshot, err = history.At(source, moment)
			return err
		})
	})
	return snapshot, err
}

// outline is a ledger whose uses and denials have only their times and costs, which saves parsing nearly all of a long one.
func (r *Reviewer) outline(ctx context.Context, run string, rows []row) history.Source {
	return func(visit func(ledger.Entry) error) error {
		for i := 0; i < len(rows); {
			end := i
			for end < len(rows) && (rows[end].class == decision || rows[end].hasSums) {
				end++
			}
			var err error
			if end > i {
				err = r.read(ctx, run, int64(i+1), int64(end), visit)
			} else {
				end++
				err = visit(rows[i].entry(int64(end)))
			}
			if err != nil {
				return err
			}
			i = end
		}
		return nil
	}
}

func (r row) entry(seq int64) ledger.Entry {
	e := ledger.Entry{Seq: seq, Kind: ledger.Use, Time: time.Unix(0, r.nanos).UTC(), Action: ledger.Action{BytesOut: r.bytesOut}}
	if r.class == denial {
		e.Kind = ledger.Denial
	} else if !r.costsRequest {
		e.Protocol = string(capability.ServicePort)
	}
	return e
}

// Replay puts a run's ledger to a policy's text.
func (r *Reviewer) Replay(ctx context.Context, caller access.Caller, run string, text []byte) (report replay.Report, err error) {
	if err := caller.Require("replay a run", access.Admin, access.Approver); err != nil {
		return report, err
	}
	length, err := r.lengthOf(ctx, caller, run)
	if err != nil {
		return report, err
	}
	err = r.inTurn(ctx, partyOf(caller), func(ctx context.Context) error {
		changed, err := policy.Parse(text)
		if err != nil {
			return err
		}
		entries := func(visit func(ledger.Entry) error) error {
			return r.lines(ctx, run, 1, length, func(line store.Line) error {
				if err := ctx.Err(); err != nil {
					return err
				}
				return parse(line, visit)
			})
		}
		return ask(length, entries, func(source history.Source) (err error) {
			report, err = replay.Run(source, changed)
			return err
		})
	})
	return report, err
}
