//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/writ-sandbox/writ/client"
)

// errWrong marks what no fault excuses.
var errWrong = errors.New("WRONG")

func wrong(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errWrong, fmt.Sprintf(format, args...))
}

// tally counts operations by their kind, and what has befallen the cluster.
type tally struct {
	mu                   sync.Mutex
	done, failed, causes map[string]int64
	events               map[string]int64
	wrong, dropped       int64
}

func newTally() *tally {
	return &tally{done: map[string]int64{}, failed: map[string]int64{}, causes: map[string]int64{}, events: map[string]int64{}}
}

// count notes one operation, and returns its error.
func (t *tally) count(kind string, err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done[kind]++; err == nil {
		return nil
	}
	const logged = 20
	cause := cmp.Or(client.ErrorCode(err), "other")
	t.failed[kind]++
	if t.causes[cause]++; errors.Is(err, errWrong) {
		t.wrong++
	}
	if t.failed[kind] <= logged || errors.Is(err, errWrong) {
		log.Printf("%s: %v", kind, err)
	}
	return err
}

func (t *tally) note(event string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events[event]++
}

func (t *tally) drop(stream string) {
	t.note(stream + " dropped")
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropped++
}

func sum(counts map[string]int64) (total int64) {
	for _, count := range counts {
		total += count
	}
	return total
}

func (t *tally) total() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return sum(t.done)
}

// verdict allows planned change one failure in a million, or in any fewer.
func (t *tally) verdict(faulty bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch failed, allowed := sum(t.failed), max(sum(t.done)/1_000_000, 1); {
	case t.wrong > 0:
		return fmt.Errorf("%d replies were wrong", t.wrong)
	case !faulty && (failed > allowed || t.dropped > 0):
		return fmt.Errorf("%d operations failed, where %d may, and %d terminals and watchers were dropped", failed, allowed, t.dropped)
	}
	return nil
}

func (t *tally) print() {
	t.mu.Lock()
	defer t.mu.Unlock()
	fmt.Println("| Operation | Count | Failed |\n|---|---|---|")
	for _, kind := range slices.Sorted(maps.Keys(t.done)) {
		fmt.Printf("| %s | %d | %d |\n", kind, t.done[kind], t.failed[kind])
	}
	fmt.Printf("\nFailed: %d (%s). Wrong: %d.\nMeanwhile: %s.\n", sum(t.failed), listed(t.causes), t.wrong, listed(t.events))
}

func listed(counts map[string]int64) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(name, " ", counts[name]))
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}
