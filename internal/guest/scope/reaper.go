//go:build linux

package scope

import (
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"
)

// reaper collects every child of the agent.
type reaper struct {
	// mu is held while a child starts, so that it is not collected before it is known.
	mu      sync.Mutex
	waiting map[int]chan unix.WaitStatus
}

// newReaper starts a goroutine that lasts as long as the agent.
func newReaper() *reaper {
	r := &reaper{waiting: map[int]chan unix.WaitStatus{}}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	go func() {
		for range exits {
			r.collect()
		}
	}()
	return r
}

func (r *reaper) start(fork func() (int, error)) (int, <-chan unix.WaitStatus, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pid, err := fork()
	if err != nil {
		return 0, nil, err
	}
	exited := make(chan unix.WaitStatus, 1)
	r.waiting[pid] = exited
	return pid, exited, nil
}

// signal does nothing once the child has been collected, since its PID may be another's by then.
func (r *reaper) signal(pid int, exited <-chan unix.WaitStatus, target int, sig unix.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting[pid] == exited {
		_ = unix.Kill(target, sig) // it may be a zombie
	}
}

func (r *reaper) collect() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
		if pid <= 0 || err != nil {
			return
		}
		if exited, known := r.waiting[pid]; known {
			delete(r.waiting, pid)
			exited <- status
			close(exited)
		}
	}
}
