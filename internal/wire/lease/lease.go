//go:build linux

// Package lease shares a worker's lease with its hosts: one deadline on CLOCK_BOOTTIME, in a file
// that they map. A host thus sees it run out even if its worker is frozen or the machine has slept.
package lease

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	size = 8
	poll = 20 * time.Millisecond
)

// Lease is a mapping of the file. It lasts as long as the process.
type Lease struct{ deadline *atomic.Int64 }

// Create maps the file for its worker, and also returns it opened for hosts.
func Create(path string) (Lease, *os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return Lease{}, nil, err
	}
	defer file.Close()
	// A hole could not be filled once the disk is full.
	if err := unix.Fallocate(int(file.Fd()), 0, 0, size); err != nil {
		return Lease{}, nil, fmt.Errorf("make %s: %w", path, err)
	}
	l, mapErr := mapFile(int(file.Fd()), unix.PROT_READ|unix.PROT_WRITE)
	forHosts, err := os.Open(path)
	return l, forHosts, errors.Join(mapErr, err)
}

// Adopt maps and closes a host's descriptor.
func Adopt(fd int) (Lease, error) {
	defer unix.Close(fd)
	return mapFile(fd, unix.PROT_READ)
}

func mapFile(fd, protection int) (Lease, error) {
	memory, err := unix.Mmap(fd, 0, size, protection, unix.MAP_SHARED)
	if err != nil {
		return Lease{}, fmt.Errorf("map the lease: %w", err)
	}
	return Lease{(*atomic.Int64)(unsafe.Pointer(&memory[0]))}, nil
}

// Now is the time since the machine started.
func Now() time.Duration {
	var now unix.Timespec
	if unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) != nil {
		return math.MaxInt64
	}
	return time.Duration(now.Nano())
}

// Set replaces the deadline.
func (l Lease) Set(deadline time.Duration) { l.deadline.Store(int64(deadline)) }

// Left is zero once the lease has run out.
func (l Lease) Left() time.Duration { return max(time.Duration(l.deadline.Load())-Now(), 0) }

// Await returns nil as soon as the lease holds.
func (l Lease) Await(ctx context.Context) error {
	for l.Left() == 0 {
		select {
		case <-time.After(poll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
