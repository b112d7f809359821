//go:build linux

package scope

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/writ-sandbox/writ/internal/guest/tree"
	"github.com/writ-sandbox/writ/internal/guest/view"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Standing is the step ID of the scope outside any step.
const Standing = ""

// Set is the open scopes of a guest.
type Set struct {
	// FurnishStanding runs in each new scope of standing's, before its processes
	// do, with a context that ends with the scope. Set it before opening any.
	FurnishStanding func(context.Context) error

	forest   *tree.Forest
	reaper   *reaper
	mounts   []*pb.Mount
	aliases  map[string]string
	defaults Defaults

	mu       sync.Mutex
	open     map[string]*Scope
	standing *pb.OpenScopeRequest
	// spare waits for the next step, or for standing's first command.
	spare *Scope
	made  int
}

// NewSet starts with no scope. There is one for each agent, since it collects every child.
func NewSet(forest *tree.Forest, mounts []*pb.Mount, defaults Defaults) *Set {
	return &Set{forest: forest, defaults: defaults, reaper: newReaper(), mounts: mounts, aliases: topLevelLinks(), open: map[string]*Scope{}}
}

// Open makes a step's scope, and returns the PID of its init. Standing's is made when it is first used.
// For a step that is open, it changes only which process is adopted.
func (set *Set) Open(spec *pb.OpenScopeRequest) (int, error) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if spec.GetStep() == Standing {
		// One that came with a template's memory has the placeholders of the build's policy.
		if s := set.open[Standing]; s != nil && !maps.Equal(s.Env, spec.GetEnv()) {
			s.Env = spec.GetEnv()
		}
		set.standing = spec
		return 0, nil
	}
	if s := set.open[spec.GetStep()]; s != nil {
		return s.initPID, set.adoptLocked(s, int(spec.GetAdopt()))
	}
	s, err := set.newScopeLocked(spec)
	if err != nil {
		return 0, err
	}
	if err := set.adoptLocked(s, int(spec.GetAdopt())); err != nil {
		return 0, errors.Join(err, s.close())
	}
	set.open[s.Step] = s
	return s.initPID, nil
}

// adoptLocked gives back the process that a step has, and takes another unless pid is zero.
func (set *Set) adoptLocked(s *Scope, pid int) (err error) {
	if s.loan != nil {
		err, s.loan = s.loan.Return(), nil
	}
	if err != nil || pid == 0 {
		return err
	}
	standing, err := set.getLocked(Standing)
	if err == nil {
		s.loan, err = standing.lend(pid, s.Step)
	}
	if err != nil {
		return fmt.Errorf("adopt process %d: %w", pid, err)
	}
	return nil
}

func (set *Set) newScopeLocked(spec *pb.OpenScopeRequest) (*Scope, error) {
	set.prepareSpareLocked()
	s := set.spare
	set.spare = nil
	if err := s.assign(spec); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// PrepareSpare starts to make the next scope ahead of need.
func (set *Set) PrepareSpare() {
	set.mu.Lock()
	defer set.mu.Unlock()
	set.prepareSpareLocked()
}

func (set *Set) prepareSpareLocked() {
	if set.spare == nil {
		set.made++
		set.spare = set.newScope(layout.StateDir + "/" + strconv.Itoa(set.made))
	}
}

// withoutAliases lets a rule hide a path by a name such as /bin/curl. Grants
// are left alone, and refused: they could otherwise reach below a rule that hides.
func (set *Set) withoutAliases(rules []*pb.FileRule) []*pb.FileRule {
	rules = slices.Clone(rules)
	for i, rule := range rules {
		for link, target := range set.aliases {
			if !rule.GetRead() && view.Contains(link, rule.GetPath()) {
				rules[i] = &pb.FileRule{Path: target + strings.TrimPrefix(rule.GetPath(), link)}
			}
		}
	}
	return rules
}

// topLevelLinks must be read before any step could have changed them.
func topLevelLinks() map[string]string {
	links := map[string]string{}
	entries, _ := os.ReadDir("/") // without them, such a rule is refused
	for _, entry := range entries {
		if target, err := os.Readlink("/" + entry.Name()); err == nil {
			links["/"+entry.Name()] = path.Join("/", target)
		}
	}
	return links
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
	err := s.close()
	time.AfterFunc(cleanupDelay, set.PrepareSpare)
	return err
}
