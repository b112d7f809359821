//go:build linux

package worker

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/identity"
)

// remembered outlasts any grant for an execution that has ended.
const remembered = grant.Lifetime + 2*grant.Skew

// tombstones are the latest generations that have ended here. They outlast a restart,
// so that a stale route gets a refresh rather than a denial. The worker's mutex guards them.
type tombstones struct {
	dir         string
	generations map[string]int64
	// queue is in the order in which they are forgotten.
	queue []tombstone
}

type tombstone struct {
	sandbox    string
	generation int64
	made       time.Time
}

func (t *tombstones) file(stone tombstone) string {
	return filepath.Join(t.dir, fmt.Sprint(stone.sandbox, ".", stone.generation))
}

func (t *tombstones) open(dir string) error {
	t.dir, t.generations = dir, map[string]int64{}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		sandbox, number, _ := strings.Cut(entry.Name(), ".")
		generation, _ := strconv.ParseInt(number, 10, 64)
		t.remember(tombstone{sandbox, generation, time.Now()})
	}
	return err
}

func (t *tombstones) add(route identity.Route) {
	for ; len(t.queue) > 0 && time.Since(t.queue[0].made) > remembered; t.queue = t.queue[1:] {
		oldest := t.queue[0]
		if os.Remove(t.file(oldest)); t.generations[oldest.sandbox] == oldest.generation {
			delete(t.generations, oldest.sandbox)
		}
	}
	stone := tombstone{route.Sandbox, route.Generation, time.Now()}
	t.remember(stone)
	_ = os.WriteFile(t.file(stone), nil, 0o600) // without it, a stale route is denied after a restart
}

func (t *tombstones) remember(stone tombstone) {
	t.generations[stone.sandbox], t.queue = max(t.generations[stone.sandbox], stone.generation), append(t.queue, stone)
}
