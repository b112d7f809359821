package journal_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/host/journal"
)

var (
	use, denial = ledger.Observation{Kind: ledger.Use}, ledger.Observation{Kind: ledger.Denial}
	errFull     = errors.New("the disk is full")
)

// disk writes only half of what it is given while it is full.
type disk struct {
	mu   sync.Mutex
	data []byte
	full bool
}

func (d *disk) WriteAt(data []byte, offset int64) (n int, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.full {
		data, err = data[:len(data)/2], errFull
	}
	d.data = append(d.data, make([]byte, max(int(offset)+len(data)-len(d.data), 0))...)
	return copy(d.data[offset:], data), err
}

// holds checks how many actions of a kind the whole lines stand for.
func (d *disk) holds(t *testing.T, kind ledger.Kind, want int64) {
	t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	var got int64
	for line := range bytes.Lines(d.data[:bytes.LastIndexByte(d.data, '\n')+1]) {
		var seen ledger.Observation
		if err := json.Unmarshal(line, &seen); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		if seen.Kind == kind {
			got += max(seen.Count, 1)
		}
	}
	if got != want {
		t.Fatalf("the journal has %d of the kind %s, want %d", got, kind, want)
	}
}

func record(t *testing.T, j *journal.Journal, seen ledger.Observation, times int, want error) {
	t.Helper()
	for i := range times {
		if err := j.Record(seen); !errors.Is(err, want) {
			t.Fatalf("%s %d: got %v, want %v", seen.Kind, i+1, err, want)
		}
	}
}

func TestC10ActionsPastTheRateAreRefusedAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file := &disk{}
		j := journal.New(file)
		record(t, j, denial, journal.DenialBurst, nil)
		record(t, j, denial, 3, journal.ErrTooFast)
		// The flood of denials has cost no use.
		record(t, j, use, journal.UsesPerSecond, nil)
		record(t, j, use, 4, journal.ErrTooFast)
		time.Sleep(time.Second)
		synctest.Wait()
		file.holds(t, ledger.Throttled, 7)

		record(t, j, use, 1, nil)
		record(t, j, denial, journal.DenialsPerSecond, nil)
		record(t, j, denial, 1, journal.ErrTooFast)
		j.Settle()
		file.holds(t, ledger.Throttled, 8)
		file.holds(t, ledger.Use, journal.UsesPerSecond+1)
		file.holds(t, ledger.Denial, journal.DenialBurst+journal.DenialsPerSecond)
	})
}

type discard struct{}

func (discard) WriteAt(data []byte, _ int64) (int, error) { return len(data), nil }

func TestC10ABacklogRefusesActionsUntilTheLedgerCatchesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 1 << 20
		j := journal.New(discard{})
		// What has not been written cannot be acknowledged.
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		if err := j.Await(gone, journal.MaxBacklog); !errors.Is(err, context.Canceled) {
			t.Fatalf("waiting on an empty journal gave %v", err)
		}
		record(t, j, ledger.Observation{Kind: ledger.Use, Action: ledger.Action{Path: strings.Repeat("a", size)}}, journal.MaxBacklog/size, nil)
		record(t, j, use, 1, journal.ErrBacklog)
		if err := j.Await(t.Context(), size); err != nil {
			t.Fatal(err)
		}
		record(t, j, use, 1, nil)
	})
}

func TestC10AFailedWriteRefusesTheActionAndSpoilsNoLaterLine(t *testing.T) {
	file := &disk{}
	j := journal.New(file)
	record(t, j, use, 1, nil)
	file.full = true
	record(t, j, ledger.Observation{Kind: ledger.Use, Step: strings.Repeat("long", 100)}, 1, errFull)
	file.full = false
	record(t, j, use, 2, nil)
	file.holds(t, ledger.Use, 3)
}

func TestAwaitReturnsWhenThereIsMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, done := journal.New(discard{}), make(chan error, 1)
		go func() { done <- j.Await(t.Context(), 0) }()
		synctest.Wait()
		if len(done) > 0 {
			t.Fatal("it returned with nothing written")
		}
		record(t, j, use, 1, nil)
		if err := <-done; err != nil {
			t.Fatal(err)
		}
	})
}
