//go:build linux

package worker

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestPodsAreOneMachineOnlyWhileTheirProgramsAreTheSame(t *testing.T) {
	dir, seen := t.TempDir(), map[string]bool{}
	program, link := filepath.Join(dir, "program"), filepath.Join(dir, "link")
	write := func(content string, seconds int64) error {
		return errors.Join(os.WriteFile(program, []byte(content), 0o600), os.Chtimes(program, time.Time{}, time.Unix(seconds, 0)))
	}
	for i, c := range []struct {
		change func() error
		isNew  bool
	}{
		{func() error { return write("a", 1) }, true},
		{func() error { return errors.Join(os.Remove(program), write("a", 1)) }, false},
		{func() error { return write("ab", 1) }, true},
		{func() error { return write("ab", 2) }, true},
		{func() error { return os.Symlink("one", link) }, true},
		{func() error { return errors.Join(os.Remove(link), os.Symlink("two", link)) }, true},
	} {
		changeErr := c.change()
		name, err := programsName([]string{dir + "/missing", dir})
		if err = errors.Join(changeErr, err); err != nil || seen[name] == c.isNew {
			t.Fatalf("after change %d: %s, %v", i, name, err)
		}
		seen[name] = true
	}
}
