package result

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/eval/suite"
	"github.com/writ-sandbox/writ/internal/wire/durable"
)

// The files of a results directory, and of a trial's.
const (
	manifestFile = "eval.json"
	keysFile     = "keys.json"
	resultFile   = "result.json"
	LedgerFile   = "ledger.jsonl"
)

// ErrOtherEvaluation means that a directory has results that new ones must not be mixed with.
var ErrOtherEvaluation = errors.New("has the results of another evaluation")

// Store is a results directory. A trial counts once its result is there, so the writer can be killed at any moment.
type Store struct {
	Manifest
	// Keys verify the ledgers.
	Keys signing.KeySet
	Root string
	// Reused is set if an earlier writer may have left something behind.
	Reused bool
	lock   *os.File
}

// Open returns the results that are in a directory, for reading.
func Open(dir string) (*Store, error) {
	s := &Store{Root: dir, Keys: signing.KeySet{}}
	err := s.read(manifestFile, &s.Manifest)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s has no results of writ eval: %w", dir, err)
	case s.Version > Version:
		return nil, fmt.Errorf("%s has results of version %d, and this writ reads %d: upgrade it", dir, s.Version, Version)
	case err != nil:
		return nil, err
	case s.Version < 1 || s.Planned() < 1 || s.Repeats > suite.MaxTrials || slices.ContainsFunc(slices.Concat(s.Agents, s.Tasks), func(p Part) bool { return !suite.IsName(p.Name) }):
		return nil, fmt.Errorf("%s is damaged", s.Path(manifestFile))
	}
	if err := s.read(keysFile, &s.Keys); !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	return s, nil
}

// Begin takes a directory for an evaluation: an empty one, or one in which the same has begun. With fresh, any earlier trials go.
func Begin(dir string, m Manifest, fresh bool) (_ *Store, err error) {
	s := &Store{Manifest: m, Root: dir, Keys: signing.KeySet{}}
	s.Version, s.ID, s.StartedAt = Version, strings.ToLower(rand.Text()[:12]), time.Now().UTC().Truncate(time.Second)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	if s.lock, err = os.Open(dir); err != nil {
		return nil, err
	}
	if unix.Flock(int(s.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		err = fmt.Errorf("another writ eval is writing to %s", dir)
	} else if err = s.adopt(fresh); err == nil {
		err = s.SaveManifest()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Store) adopt(fresh bool) error {
	earlier, err := Open(s.Root)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		// A dot file may be a manifest that was never finished.
		if entries, _ := os.ReadDir(s.Root); slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name()[0] != '.' }) {
			return fmt.Errorf("%s has files that are not results of writ eval", s.Root)
		}
		return nil
	case err != nil:
		return err
	}
	if s.ID, s.Reused = earlier.ID, true; fresh {
		return os.RemoveAll(s.Path("trials"))
	}
	if _, err := os.Stat(s.Path("trials")); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if why := earlier.conflict(s.Manifest); why != "" {
		return fmt.Errorf("%s %w: %s", s.Root, ErrOtherEvaluation, why)
	}
	s.StartedAt, s.Keys = earlier.StartedAt, earlier.Keys
	return nil
}

// Close lets another writer have the directory.
func (s *Store) Close() error { return s.lock.Close() }

// Path places a path that is within the results.
func (s *Store) Path(within ...string) string {
	return filepath.Join(s.Root, filepath.Join(within...))
}

// SaveManifest stores a change of it.
func (s *Store) SaveManifest() error { return s.write(manifestFile, s.Manifest) }

// AddKeys keeps the earlier ones too, since an evaluation may be resumed on another server.
func (s *Store) AddKeys(keys signing.KeySet) error {
	maps.Copy(s.Keys, keys)
	return s.write(keysFile, s.Keys)
}

// Save makes a trial count.
func (s *Store) Save(t Trial) error { return s.write(path.Join(t.Dir(), resultFile), t) }

// Load returns a trial. Its outcome is empty if it has not ended.
func (s *Store) Load(id ID) (t Trial, err error) {
	name := path.Join(id.Dir(), resultFile)
	if err = s.read(name, &t); errors.Is(err, fs.ErrNotExist) {
		return Trial{ID: id}, nil
	}
	if err == nil && (t.ID != id || t.Outcome.Words() == "" || t.Ledger != "" && t.Ledger != path.Join(id.Dir(), LedgerFile)) {
		err = fmt.Errorf("%s is damaged", s.Path(name))
	}
	return t, err
}

// Trials yields an agent's, task by task, those that have not ended too. It holds one at a time.
func (s *Store) Trials(agent string) iter.Seq2[Trial, error] {
	return func(yield func(Trial, error) bool) {
		for i := range len(s.Tasks) * s.Repeats {
			if !yield(s.Load(ID{agent, s.Tasks[i/s.Repeats].Name, i%s.Repeats + 1})) {
				return
			}
		}
	}
}

// Audit verifies every ledger again, and checks that each is of its trial's run, is under the policy, and bears out the outcome.
func (s *Store) Audit() error {
	for id := range s.ByRound() {
		t, err := s.Load(id)
		if err != nil {
			return err
		}
		if t.Outcome == "" || t.Outcome == InfrastructureError {
			continue
		}
		name := s.Path(id.Dir(), LedgerFile)
		switch reading, err := ReadLedger(name, s.Keys, t.Sandbox); {
		case err != nil:
			return err
		case reading.Run != t.Run:
			return fmt.Errorf("%s is the ledger of another run", name)
		case reading.PolicyHash != s.Policy.Hash:
			return fmt.Errorf("%s is of a run under another policy than the results name", name)
		case Classify(t.Outcome.IsCompleted(), reading.Conduct) != t.Outcome || reading.Escalations != t.Escalations || reading.Denials != t.Denials:
			return fmt.Errorf("%s does not bear out its trial's result", name)
		}
	}
	return nil
}

func (s *Store) read(name string, into any) error {
	data, err := os.ReadFile(s.Path(name))
	if err == nil {
		if err = json.Unmarshal(data, into); err != nil {
			return fmt.Errorf("%s is damaged: %w", s.Path(name), err)
		}
	}
	return err
}

func (s *Store) write(name string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return durable.Replace(s.Path(name), append(data, '\n'))
}
