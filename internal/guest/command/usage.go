//go:build linux

package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// meter remembers the last reading of the processors' time.
type meter struct {
	mu   sync.Mutex
	at   time.Time
	busy time.Duration
}

// Measure says what the whole guest uses.
func (s *Service) Measure(context.Context, *pb.MeasureRequest) (*pb.Usage, error) {
	var disk unix.Statfs_t
	memory, err := os.ReadFile("/proc/meminfo")
	if err = errors.Join(err, unix.Statfs("/", &disk)); err != nil {
		return nil, err
	}
	bytesOf := func(label string) (kibibytes int64) {
		_, rest, _ := strings.Cut("\n"+string(memory), "\n"+label+":")
		_, _ = fmt.Sscan(rest, &kibibytes) // what is missing is nothing
		return kibibytes << 10
	}
	return &pb.Usage{
		Cpus: s.meter.read(), MemoryBytes: bytesOf("MemTotal") - bytesOf("MemFree"), CacheBytes: bytesOf("Cached"),
		DiskBytes: int64(disk.Blocks-disk.Bfree) * disk.Bsize,
	}, nil
}

func (m *meter) read() float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	busy, now := processorTime(), time.Now()
	share := max(busy-m.busy, 0).Seconds() / now.Sub(m.at).Seconds()
	m.at, m.busy = now, busy
	return share
}

// processorTime adds up every process's own time and that of the children that it has collected.
func processorTime() (total time.Duration) {
	const tick, firstTime, times = 10 * time.Millisecond, 11, 4
	statuses, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, name := range statuses {
		status, _ := os.ReadFile(name) // it may have just ended
		fields := strings.Fields(string(status[bytes.LastIndexByte(status, ')')+1:]))
		for i := firstTime; i < min(firstTime+times, len(fields)); i++ {
			ticks, _ := strconv.ParseInt(fields[i], 10, 64)
			total += time.Duration(ticks) * tick
		}
	}
	return total
}
