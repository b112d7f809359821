//go:build linux

// Package tree follows process trees with the guest kernel's control groups,
// which a process cannot leave by forking, setsid or changing its user.
package tree

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/layout"
)

const hierarchy = layout.StateDir + "/trees"

// Forest is all the trees of a guest.
type Forest struct {
	// rootTasks takes a thread out of any tree.
	root, rootTasks int
	limit           string

	mu   sync.Mutex
	live []*Tree
	// spare groups are used again, because gVisor never frees one.
	spare []*group
	made  int
}

// group holds its files open, since threads in a step's view cannot reach them by name.
type group struct {
	name              string
	dir, tasks, limit int
}

// Tree is a command's processes, or those that a step has adopted.
type Tree struct {
	Step, Command string

	forest *Forest
	// These are guarded by forest.mu. group is nil once the tree is empty for good.
	group *group
	holds int
	loans []*Tree
}

// NewForest mounts the hierarchy. No tree may have more than limit tasks.
func NewForest(limit int64) (*Forest, error) {
	if err := os.Mkdir(hierarchy, 0o700); err != nil {
		return nil, err
	}
	if err := unix.Mount("trees", hierarchy, "cgroup", 0, "pids"); err != nil {
		return nil, fmt.Errorf("mount control groups: %w", err)
	}
	root, rootErr := unix.Open(hierarchy, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	tasks, tasksErr := unix.Openat(root, "tasks", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	return &Forest{root: root, rootTasks: tasks, limit: strconv.FormatInt(limit, 10)}, errors.Join(rootErr, tasksErr)
}

// Plant returns an empty tree, which is kept at least until Release.
func (f *Forest) Plant(step, command string) (*Tree, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.spare) == 0 {
		for _, t := range slices.Clone(f.live) {
			t.collectLocked()
		}
	}
	if len(f.spare) == 0 {
		f.made++
		g, err := newGroup(f.root, strconv.Itoa(f.made))
		if err != nil {
			return nil, err
		}
		f.spare = append(f.spare, g)
	}
	g := f.spare[len(f.spare)-1]
	if err := write(g.limit, f.limit); err != nil {
		return nil, err
	}
	t := &Tree{Step: step, Command: command, forest: f, group: g, holds: 1}
	f.spare, f.live = f.spare[:len(f.spare)-1], append(f.live, t)
	return t, nil
}

func newGroup(root int, name string) (*group, error) {
	if err := unix.Mkdirat(root, name, 0o700); err != nil {
		return nil, err
	}
	g := &group{name: name}
	var errs [3]error
	g.dir, errs[0] = unix.Openat(root, name, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	g.tasks, errs[1] = unix.Openat(g.dir, "tasks", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	g.limit, errs[2] = unix.Openat(g.dir, "pids.max", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	return g, errors.Join(errs[:]...)
}

func (f *Forest) trees() []*Tree {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.live)
}

// KillStep returns when no process of the step is left.
func (f *Forest) KillStep(step string) error {
	var err error
	for _, t := range f.trees() {
		if t.Step == step {
			err = errors.Join(err, t.Kill())
		}
	}
	return err
}

// Inside runs fork with the calling thread in the tree, so that the child is born there.
func (t *Tree) Inside(fork func() error) error {
	const thisThread = "0"
	if err := write(t.group.tasks, thisThread); err != nil {
		return err
	}
	return errors.Join(fork(), write(t.forest.rootTasks, thisThread))
}

// Release lets the tree go as soon as it is empty, and reports whether it is.
func (t *Tree) Release() (empty bool) {
	t.forest.mu.Lock()
	defer t.forest.mu.Unlock()
	t.holds--
	t.collectLocked()
	return t.group == nil
}

func (t *Tree) collectLocked() {
	if t.holds > 0 || t.group == nil {
		return
	}
	if pids, err := t.group.processes(); err == nil && len(pids) == 0 {
		f := t.forest
		f.spare = append(f.spare, t.group)
		f.live = slices.DeleteFunc(f.live, func(other *Tree) bool { return other == t })
		t.group = nil
	}
}

// hold keeps the tree's group from being used for another tree until Release. It is nil if that is too late.
func (t *Tree) hold() (*group, []*Tree) {
	t.forest.mu.Lock()
	defer t.forest.mu.Unlock()
	t.holds++
	return t.group, slices.Clone(t.loans)
}

// Kill returns when every process of the tree is dead, those lent to a step included.
func (t *Tree) Kill() error {
	g, loans := t.hold()
	defer t.Release()
	if g == nil {
		return nil
	}
	for _, loan := range loans {
		if err := loan.Kill(); err != nil {
			return err
		}
	}
	if err := g.stopForks(); err != nil {
		return err
	}
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		pids, err := g.processes()
		if err != nil || len(pids) == 0 {
			return err
		}
		for _, pid := range pids {
			_ = unix.Kill(pid, unix.SIGKILL) // it may have just ended
		}
		time.Sleep(pause)
	}
}

func (g *group) stopForks() error { return write(g.limit, "0") }

func (g *group) openProcesses(mode int) (*os.File, error) {
	fd, err := unix.Openat(g.dir, "cgroup.procs", mode|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "cgroup.procs"), nil
}

func (g *group) processes() ([]int, error) {
	list, err := ReadAt(g.dir, "cgroup.procs")
	var pids []int
	for field := range strings.FieldsSeq(list) {
		// The agent shows up while one of its threads is forking here.
		if pid, _ := strconv.Atoi(field); pid > 1 {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

func write(fd int, text string) error {
	_, err := unix.Pwrite(fd, []byte(text), 0)
	return os.NewSyscallError("write to a control group", err)
}

// ReadAt reads a file of the kernel's below an open directory.
func ReadAt(dir int, name string) (string, error) {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	text, err := io.ReadAll(file)
	return string(text), err
}
