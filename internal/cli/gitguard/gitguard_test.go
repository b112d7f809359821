package gitguard

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// tree makes files. Content that starts with "-> " makes a link.
func tree(t *testing.T, root string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(root, name)
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(path))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			err = errors.Join(err, os.Symlink(target, path))
		} else {
			err = errors.Join(err, os.WriteFile(path, []byte(content), 0o600))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func survey(t *testing.T, files map[string]string) (*Guard, string) {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	tree(t, root, files)
	return Survey([]string{root}), root
}

func TestReadOnly(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"no repository": {map[string]string{"config": "", "hooks/x": ""}, ""},
		"bare":          {map[string]string{"HEAD": "", "objects/x": "", "refs/x": "", "config": ""}, "config hooks"},
		"nested":        {map[string]string{"a/b/.git/HEAD": "", "a/b/.git/config.worktree": ""}, "a/b/.git/config.worktree a/b/.git/hooks"},
		"submodule": {map[string]string{
			".git/HEAD": "", ".git/modules/x/y/HEAD": "", ".git/modules/x/y/objects/o": "", ".git/modules/x/y/refs/r": "",
			".git/modules/x/y/config": "[core]\n\tworktree = ../../../../a/b/c/d", "a/b/c/d/.git": "gitdir: ../../../../.git/modules/x/y\n",
		}, ".git/hooks .git/modules/x/y/config .git/modules/x/y/hooks a/b/c/d/.git"},
		"linked work tree": {map[string]string{
			".git/HEAD": "", ".git/worktrees/w/HEAD": "", ".git/worktrees/w/commondir": "../..\n", "w/.git": "gitdir: ../.git/worktrees/w",
		}, ".git/hooks .git/worktrees/w/commondir w/.git"},
		"settings": {map[string]string{
			".git/HEAD": "", ".git/config": "[includeIf \"onbranch:main\"]\n path = \"../my config\"",
			"my config": "[Core] hooksPath = tools/hooks # shared\n[include]\npath = my config",
		}, ".git/config .git/hooks my config tools/hooks"},
		"links": {map[string]string{
			".git/HEAD": "", ".git/hooks": "-> ../hooks", "hooks/pre-commit": "-> ../lint", "lint": "", "hooks/loop": "-> loop",
		}, "hooks hooks/loop lint"},
	} {
		g, root := survey(t, c.files)
		if got := strings.ReplaceAll(strings.Join(g.ReadOnly(), " "), root+"/", ""); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAnEarlierSandboxCannotHideARepository(t *testing.T) {
	const config = "[core]\n\trepositoryformatversion = 0"
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"no HEAD":              {map[string]string{".git/config": config}, ".git/hooks"},
		"bare, with no HEAD":   {map[string]string{"config": config}, "hooks"},
		"bare, with a .git":    {map[string]string{"HEAD": "", "objects/x": "", "refs/x": "", "config": config, ".git": ""}, "hooks"},
		"below a decoy":        {map[string]string{"HEAD": "", "objects": "", "refs": "", "a/.git/HEAD": ""}, "a/.git/hooks"},
		"module with no HEAD":  {map[string]string{".git/HEAD": "", ".git/modules/x/config": config}, ".git/modules/x/hooks"},
		"module below a decoy": {map[string]string{".git/HEAD": "", ".git/modules/x/HEAD": "", ".git/modules/x/objects": "", ".git/modules/x/refs": "", ".git/modules/x/y/config": config}, ".git/modules/x/y/hooks"},
		"linked, with no HEAD": {map[string]string{".git/HEAD": "", ".git/worktrees/w/commondir": "../.."}, ".git/worktrees/w/commondir"},
	} {
		if g, root := survey(t, c.files); !slices.Contains(g.ReadOnly(), filepath.Join(root, c.want)) {
			t.Errorf("%s: got %q, without %s", name, g.ReadOnly(), c.want)
		}
	}
}

func TestADirectoryClosedToItsOwnerIsReadOnlyWhole(t *testing.T) {
	for _, name := range []string{"a", "a/b", "a/b/.git", "a/b/.git/modules", "a/b/.git/modules/x", "a/b/.git/worktrees"} {
		_, root := survey(t, map[string]string{"a/b/.git/HEAD": "", "a/b/.git/modules/x/HEAD": "", "a/b/.git/worktrees/w/HEAD": ""})
		closed := filepath.Join(root, name)
		err := os.Chmod(closed, 0o200)
		got := Survey([]string{root}).ReadOnly()
		if err = errors.Join(err, os.Chmod(closed, 0o700)); err != nil || !slices.Contains(got, closed) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func everything(string) bool { return true }

func TestUndo(t *testing.T) {
	g, root := survey(t, map[string]string{".git/HEAD": "", ".git/hooks": "-> ../hooks"})
	if changes, err := g.Undo(everything); changes != nil || err != nil {
		t.Fatalf("with no change: %v, %v", changes, err)
	}
	tree(t, root, map[string]string{".git/hooks": "-> ../planted", ".git/commondir": "../planted", ".git/config.worktree": "granted"})
	changes, err := g.Undo(func(path string) bool { return filepath.Base(path) != "config.worktree" })
	if err != nil || len(changes) != 2 || readSmall(changes[0].Aside) != "../planted" {
		t.Fatalf("got %v, %v", changes, err)
	}
	if link, _ := os.Readlink(root + "/.git/hooks"); link != "../hooks" || exists(root+"/.git/commondir") || !exists(root+"/.git/config.worktree") {
		t.Errorf("hooks leads to %q after %v", link, changes)
	}
}

func TestUndoFollowsNoPlantedLink(t *testing.T) {
	g, root := survey(t, map[string]string{".git/HEAD": "", ".git/config": "[include]\npath = ../local/settings"})
	tree(t, root, map[string]string{"local": "-> outside", "outside/settings": ""})
	if _, err := g.Undo(everything); err == nil || !exists(root+"/outside/settings") {
		t.Errorf("got %v, or the file was moved", err)
	}
}
