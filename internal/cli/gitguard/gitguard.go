// Package gitguard finds the files through which a change to a repository would make git run a program on this machine.
package gitguard

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// searchDepth is how far below a directory other repositories are looked for. Submodules are found at any depth.
const searchDepth = 2

// Guard is what to protect in some directories. Its paths are this machine's.
type Guard struct {
	readOnly map[string]bool
	// loose are the paths that a mount cannot cover: links, with their targets, and missing files, with "".
	loose   map[string]string
	visited map[string]bool
}

// Survey examines directories, whose paths are absolute and free of links.
func Survey(dirs []string) *Guard {
	g := &Guard{readOnly: map[string]bool{}, loose: map[string]string{}, visited: map[string]bool{}}
	for _, dir := range dirs {
		g.search(dir, searchDepth)
	}
	return g
}

// ReadOnly lists what must not be written. Only a directory of hooks may be missing.
func (g *Guard) ReadOnly() []string { return slices.Sorted(maps.Keys(g.readOnly)) }

// search goes on below what looks like a bare repository, since an earlier sandbox may have made it look so.
func (g *Guard) search(dir string, depth int) {
	g.sealIfClosed(dir)
	if isGitDir(dir) {
		g.gitDir(dir, dir)
	}
	g.workTree(dir)
	if depth > 0 {
		for _, child := range g.subdirectories(dir) {
			if filepath.Base(child) != ".git" {
				g.search(child, depth-1)
			}
		}
	}
}

// subdirectories leaves out links, and is empty for a directory that cannot be read.
func (g *Guard) subdirectories(dir string) (paths []string) {
	g.sealIfClosed(dir)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// sealIfClosed protects the whole of a directory that could hide a repository.
func (g *Guard) sealIfClosed(path string) {
	if isClosed(path) {
		g.readOnly[path] = true
	}
}

func (g *Guard) workTree(dir string) {
	dotGit := filepath.Join(dir, ".git")
	info, err := os.Stat(dotGit)
	switch {
	case err != nil:
	case info.IsDir():
		g.gitDir(g.follow(dotGit), dir)
	default:
		g.file(dotGit)
		if target, ok := strings.CutPrefix(readSmall(dotGit), "gitdir: "); ok {
			g.gitDir(g.follow(from(dir, target)), dir)
		}
	}
}

// gitDir takes the work tree too, since a relative core.hooksPath starts from there.
func (g *Guard) gitDir(dir, tree string) {
	g.sealIfClosed(dir)
	has := func(name string) bool { return exists(filepath.Join(dir, name)) }
	if !g.first(dir+"\x00"+tree) || !slices.ContainsFunc([]string{"HEAD", "config", "commondir"}, has) {
		return
	}
	g.config(filepath.Join(dir, "config.worktree"), dir, tree)
	// With commondir, git takes the configuration and the hooks from another directory.
	g.file(filepath.Join(dir, "commondir"))
	if common := readSmall(filepath.Join(dir, "commondir")); common != "" {
		g.gitDir(g.follow(from(dir, common)), tree)
		return
	}
	g.hooks(filepath.Join(dir, "hooks"))
	g.config(filepath.Join(dir, "config"), dir, tree)
	for _, linked := range g.subdirectories(filepath.Join(dir, "worktrees")) {
		g.gitDir(linked, tree)
		if dotGit := readSmall(filepath.Join(linked, "gitdir")); dotGit != "" {
			g.workTree(g.follow(filepath.Dir(from(linked, dotGit))))
		}
	}
	g.modules(filepath.Join(dir, "modules"))
}

// modules descends, since a submodule's name may have slashes.
func (g *Guard) modules(dir string) {
	isModule := isGitDir(dir)
	if isModule {
		g.gitDir(dir, dir)
	}
	for _, child := range g.subdirectories(dir) {
		if !isModule || filepath.Base(child) != "objects" {
			g.modules(child)
		}
	}
}

func (g *Guard) config(file, gitDir, tree string) {
	g.file(file)
	file = g.follow(file)
	if !g.first(file + "\x00" + tree) {
		return
	}
	for key, value := range settings(readSmall(file)) {
		switch key {
		case "core.hookspath":
			g.hooks(from(tree, value))
		case "core.worktree":
			g.workTree(g.follow(from(gitDir, value)))
		case "include.path", "includeif.path":
			g.config(from(filepath.Dir(file), value), gitDir, tree)
		}
	}
}

func (g *Guard) hooks(dir string) {
	dir = g.follow(dir)
	g.readOnly[dir] = true
	entries, _ := os.ReadDir(dir) // it may be missing
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink != 0 {
			g.file(filepath.Join(dir, entry.Name()))
		}
	}
}

func (g *Guard) file(path string) {
	if path = g.follow(path); exists(path) {
		g.readOnly[path] = true
	} else {
		g.loose[path] = ""
	}
}

// follow resolves a path that may be missing, and notes each link on the way.
func (g *Guard) follow(path string) string {
	const maxLinks = 40
	links := 0
	var resolve func(string) string
	resolve = func(path string) string {
		parent := filepath.Dir(path)
		if parent == path {
			return path
		}
		parent = resolve(parent)
		path = filepath.Join(parent, filepath.Base(path))
		target, err := os.Readlink(path)
		if err != nil || links == maxLinks {
			return path
		}
		links++
		g.loose[path] = target
		return resolve(from(parent, target))
	}
	return resolve(path)
}

func (g *Guard) first(key string) bool {
	seen := g.visited[key]
	g.visited[key] = true
	return !seen
}

// Change is something that appeared at Path, and now lies at Aside, where git does not look.
type Change struct{ Path, Aside string }

// Undo sets aside what has appeared where a mount could not cover, and puts links back.
// It touches only the paths that guarded accepts, and must run when the sandbox has ended.
func (g *Guard) Undo(guarded func(path string) bool) (changes []Change, err error) {
	for _, path := range slices.Sorted(maps.Keys(g.loose)) {
		if !guarded(path) {
			continue
		}
		aside, failure := restore(path, g.loose[path])
		if aside != "" {
			changes = append(changes, Change{path, aside})
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("look at %s before you run git there: %w", path, failure))
		}
	}
	return changes, err
}

func restore(path, link string) (aside string, err error) {
	_, err = os.Lstat(path)
	missing := errors.Is(err, fs.ErrNotExist)
	if target, _ := os.Readlink(path); missing && link == "" || link != "" && target == link {
		return "", nil
	}
	// A link that the sandbox left on the way would turn this against another file of the machine.
	if parent, err := filepath.EvalSymlinks(filepath.Dir(path)); err != nil || parent != filepath.Dir(path) {
		return "", errors.New("its directory was replaced")
	}
	if !missing {
		aside = path + ".untrusted-" + strings.ToLower(rand.Text()[:8])
		if err := os.Rename(path, aside); err != nil {
			return "", err
		}
	}
	if link == "" {
		return aside, nil
	}
	return aside, os.Symlink(link, path)
}
