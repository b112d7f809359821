//go:build linux

package gate

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/gate/rosbridge"
	"github.com/writ-sandbox/writ/internal/host/journal"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	// journalPrefix carries the format's version.
	journalPrefix = "journal-1-"
	maxReport     = 256 << 10
)

// logbook is the gate's journal, and carries it to the ledger. Each process has a file of its own.
type logbook struct {
	arms pb.ArmServiceClient
	dir  string
	// Journal is nil until takeOver has returned.
	*journal.Journal

	mu     sync.Mutex
	file   *os.File
	offset int64
}

// takeOver reports, outwaits and removes what an earlier gate has left.
func (l *logbook) takeOver(ctx context.Context) error {
	files, err := os.ReadDir(l.dir)
	for _, file := range files {
		if name := filepath.Join(l.dir, file.Name()); err == nil && strings.HasPrefix(file.Name(), journalPrefix) {
			err = l.settleLeft(ctx, name)
		}
	}
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file, err = os.OpenFile(filepath.Join(l.dir, journalPrefix+rand.Text()), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		l.Journal = journal.New(l.file)
	}
	return err
}

// settleLeft waits for a motion that was left running, since that may only be pausing. The file stays until then, in case this gate dies too.
func (l *logbook) settleLeft(ctx context.Context, name string) (err error) {
	left := &logbook{arms: l.arms}
	if left.file, err = os.Open(name); err != nil {
		return err
	}
	defer left.file.Close()
	var busyUntil time.Time
	for lines := json.NewDecoder(left.file); ; {
		var seen ledger.Observation
		if lines.Decode(&seen) != nil {
			break
		}
		if seen.Kind == ledger.ArmStopped {
			busyUntil = time.Time{}
		} else if seen.Motion != nil {
			busyUntil = seen.Time.Add(rosbridge.Seconds(seen.Motion.Seconds))
		}
	}
	reporting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := left.flush(reporting); err != nil {
		return err
	}
	if !pause(ctx, min(time.Until(busyUntil), rosbridge.MaxDuration+patience)) {
		return ctx.Err()
	}
	return os.Remove(name)
}

// flush returns when the ledger has every whole line that was written before the call.
func (l *logbook) flush(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Journal != nil {
		l.Settle()
	}
	for l.file != nil {
		data, err := io.ReadAll(io.NewSectionReader(l.file, l.offset, maxReport))
		lines := data[:bytes.LastIndexByte(data, '\n')+1]
		if err != nil || len(lines) == 0 {
			return err
		}
		answer, err := l.arms.Report(ctx, &pb.ArmReport{Journal: filepath.Base(l.file.Name()), Offset: l.offset, Lines: lines})
		if err != nil {
			return err
		}
		l.offset = answer.GetOffset()
	}
	return nil
}

func (l *logbook) reported() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.offset
}

func (l *logbook) close() error {
	if err := l.file.Close(); !errors.Is(err, os.ErrInvalid) {
		return err
	}
	return nil
}

func (g *Gate) record(seen ledger.Observation) error {
	err := g.journal.Record(seen)
	if seen.Kind == ledger.ArmStopped {
		// The log may block, and the caller may not.
		go g.config.Log.Info("the arm has stopped", "step", seen.Step, "cause", seen.Code, "reason", seen.Reason, "recorded", err == nil)
	}
	return err
}

func (g *Gate) keepReporting() {
	for g.journal.Await(g.life, g.journal.reported()) == nil {
		ctx, cancel := context.WithTimeout(g.life, patience)
		err := g.journal.flush(ctx)
		if cancel(); err != nil && !pause(g.life, retryPause) {
			return
		}
	}
}
