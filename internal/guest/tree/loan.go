//go:build linux

package tree

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrNotStanding means that the process to adopt is not a standing process.
var ErrNotStanding = errors.New("it is not a standing process, or another step has adopted it")

// Loan is a standing process that a step has adopted.
type Loan struct {
	pid      int
	from, to *Tree
}

// Lend moves a process into a tree of the step's, where its new children are born.
// membership is the process's /proc/PID/cgroup. move must write its PID to the
// descriptor from inside its PID namespace, where alone that number means it.
func (f *Forest) Lend(step, membership string, move func(fd int) error) (*Loan, error) {
	from := f.holdStanding(membership)
	if from == nil {
		return nil, ErrNotStanding
	}
	to, err := f.Plant(step, from.Command)
	if err != nil {
		from.Release()
		return nil, err
	}
	loan := &Loan{from: from, to: to}
	f.mu.Lock()
	from.loans = append(from.loans, to)
	f.mu.Unlock()
	if err := loan.begin(move); err != nil {
		return nil, errors.Join(err, loan.Return())
	}
	return loan, nil
}

func (f *Forest) holdStanding(membership string) *Tree {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, t := range f.live {
		if t.Step == "" && strings.Contains(membership, ":pids:/"+t.group.name+"\n") {
			t.holds++
			return t
		}
	}
	return nil
}

func (l *Loan) begin(move func(fd int) error) error {
	g := l.to.group
	// With forks stopped, the one process in the group is the one that was named.
	if err := g.stopForks(); err != nil {
		return err
	}
	list, err := g.openProcesses(unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer list.Close()
	if err := move(int(list.Fd())); err != nil {
		return err
	}
	pids, err := g.processes()
	if len(pids) != 1 {
		return errors.Join(ErrNotStanding, err)
	}
	l.pid = pids[0]
	return write(g.limit, l.to.forest.limit)
}

// Return gives the process back and kills the children that it started meanwhile.
func (l *Loan) Return() error {
	defer l.from.Release()
	defer l.to.Release()
	err := l.to.group.stopForks()
	if pids, _ := l.to.group.processes(); slices.Contains(pids, l.pid) {
		l.moveBack()
	}
	f := l.from.forest
	f.mu.Lock()
	l.from.loans = slices.DeleteFunc(l.from.loans, func(t *Tree) bool { return t == l.to })
	f.mu.Unlock()
	return errors.Join(err, l.to.Kill())
}

// moveBack has no error: a process that cannot be moved is killed with its children.
func (l *Loan) moveBack() {
	list, err := l.from.group.openProcesses(unix.O_WRONLY)
	if err != nil {
		return
	}
	defer list.Close()
	// gVisor refuses to move a process that is in the middle of a fork.
	for range 100 {
		if err := write(int(list.Fd()), strconv.Itoa(l.pid)); !errors.Is(err, unix.EAGAIN) {
			return
		}
	}
}
