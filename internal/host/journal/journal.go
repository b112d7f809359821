// Package journal records a sandbox's uses and denials before they proceed.
// The file is the worker's, which carries it to the ledger, also after the host has died.
package journal

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

// Limits for one sandbox. Past them actions are refused, and only counted.
const (
	UsesPerSecond    = 5000
	DenialsPerSecond = 10
	DenialBurst      = 2000
	notesPerSecond   = 200
	// MaxBacklog is how much may wait for the ledger, as it does while the control plane is down.
	MaxBacklog = 64 << 20
)

// The reasons for which nothing was recorded.
var (
	ErrTooFast = errors.New("too many ledger entries a second")
	ErrBacklog = errors.New("too much is waiting for the ledger")
)

// Journal appends one JSON line for each action.
type Journal struct {
	uses, denials, notes *rate.Limiter

	mu                 sync.Mutex
	file               io.WriterAt
	size, acknowledged int64
	// grown is closed and replaced at each write.
	grown     chan struct{}
	throttled int64
}

// New writes to an empty file.
func New(file io.WriterAt) *Journal {
	return &Journal{
		uses: rate.NewLimiter(UsesPerSecond, UsesPerSecond), denials: rate.NewLimiter(DenialsPerSecond, DenialBurst),
		notes: rate.NewLimiter(notesPerSecond, notesPerSecond), file: file, grown: make(chan struct{}),
	}
}

// Record returns nil once the line would survive this process. After an error the action must not happen.
func (j *Journal) Record(seen ledger.Observation) error {
	limiter := j.uses
	if seen.Kind == ledger.Denial {
		limiter = j.denials
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	err := ErrTooFast
	if j.size-j.acknowledged > MaxBacklog {
		err = ErrBacklog
	} else if limiter.Allow() {
		return j.writeLocked(seen)
	}
	if j.throttled++; j.throttled == 1 {
		time.AfterFunc(time.Second, j.Settle)
	}
	return err
}

// Note writes a line that is not for the ledger, and so may be dropped. It never takes the room of one that is.
func (j *Journal) Note(seen ledger.Observation) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.size-j.acknowledged < MaxBacklog/2 && j.notes.Allow() {
		_ = j.writeLocked(seen)
	}
}

// Settle records how many actions have been refused without an entry of their own.
func (j *Journal) Settle() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.throttled > 0 && j.writeLocked(ledger.Observation{Kind: ledger.Throttled, Count: j.throttled}) == nil {
		j.throttled = 0
	}
}

// writeLocked writes at an offset, so that the next line covers what a failed write left.
func (j *Journal) writeLocked(seen ledger.Observation) error {
	seen.Time = time.Now().UTC()
	line, err := json.Marshal(seen)
	if err != nil {
		return err
	}
	n, err := j.file.WriteAt(append(line, '\n'), j.size)
	if err != nil {
		return err
	}
	j.size += int64(n)
	close(j.grown)
	j.grown = make(chan struct{})
	return nil
}

// Await notes that the ledger has the journal up to offset, and returns when there is more.
func (j *Journal) Await(ctx context.Context, offset int64) error {
	j.mu.Lock()
	j.acknowledged = max(j.acknowledged, min(offset, j.size))
	size, grown := j.size, j.grown
	j.mu.Unlock()
	if size > offset {
		return nil
	}
	select {
	case <-grown:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
