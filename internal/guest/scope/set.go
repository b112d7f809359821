//go:build linux

package scope

import (
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/writ-sandbox/writ/internal/guest/tree"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Standing is the step ID of the scope outside any step.
const Standing = ""

// Set is the open scopes of a guest.
type Set struct {
	forest *tree.Forest
	reaper *reaper
	mounts []*pb.Mount

	mu       sync.Mutex
	open     map[string]*Scope
	standing *pb.OpenScopeRequest
	made     int
}

// NewSet starts with no scope. There is one for each agent, since it collects every child.
func NewSet(forest *tree.Forest, mounts []*pb.Mount) *Set {
	return &Set{forest: forest, reaper: newReaper(), mounts: mounts, open: map[string]*Scope{}}
}

// Open makes a step's scope. Standing's is made when it is first used.
func (set *Set) Open(spec *pb.OpenScopeRequest) error {
	set.mu.Lock()
	defer set.mu.Unlock()
	if spec.GetStep() == Standing {
		set.standing = spec
		return nil
	}
	if set.open[spec.GetStep()] != nil {
		return errors.New("the step is open already")
	}
	s, err := set.newScopeLocked(spec)
	if err != nil {
		return err
	}
	if pid := int(spec.GetAdopt()); pid != 0 {
		standing, err := set.getLocked(Standing)
		if err == nil {
			s.loan, err = standing.lend(pid, s.Step)
		}
		if err != nil {
			return errors.Join(fmt.Errorf("adopt process %d: %w", pid, err), s.close())
		}
	}
	set.open[s.Step] = s
	return nil
}

func (set *Set) newScopeLocked(spec *pb.OpenScopeRequest) (*Scope, error) {
	set.made++
	return set.newScope(spec, layout.StateDir+"/"+strconv.Itoa(set.made))
}

// Get returns an open step's scope, or ErrEnded.
func (set *Set) Get(step string) (*Scope, error) {
	set.mu.Lock()
	defer set.mu.Unlock()
	return set.getLocked(step)
}

func (set *Set) getLocked(step string) (*Scope, error) {
	s := set.open[step]
	if s != nil && s.alive() {
		return s, nil
	}
	if step != Standing || set.standing == nil {
		return nil, ErrEnded
	}
	// Root can kill its namespace's init, and standing has to outlive that.
	if s != nil {
		delete(set.open, Standing)
		if err := s.close(); err != nil {
			return nil, err
		}
	}
	s, err := set.newScopeLocked(set.standing)
	if err == nil {
		set.open[Standing] = s
	}
	return s, err
}

// Close returns when the step's processes are dead.
func (set *Set) Close(step string) error {
	set.mu.Lock()
	s := set.open[step]
	delete(set.open, step)
	set.mu.Unlock()
	if s == nil {
		return nil
	}
	return s.close()
}
