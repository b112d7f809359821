package gitguard

import (
	"iter"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const maxFileBytes = 1 << 20

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// isGitDir goes by the configuration too, which an earlier sandbox could not remove as it could HEAD.
func isGitDir(dir string) bool {
	for key := range settings(readSmall(filepath.Join(dir, "config"))) {
		if key == "core.repositoryformatversion" {
			return true
		}
	}
	return exists(filepath.Join(dir, "HEAD")) && exists(filepath.Join(dir, "objects")) && exists(filepath.Join(dir, "refs")) &&
		!exists(filepath.Join(dir, ".git"))
}

// isClosed reports whether the user cannot search a directory of their own. A sandbox could open it again.
func isClosed(path string) bool {
	const search = 0o500
	info, err := os.Lstat(path)
	if err != nil || !info.IsDir() || info.Mode().Perm()&search == search {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}

// readSmall gives "" for all but a small regular file: an earlier sandbox may have left a pipe.
func readSmall(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return ""
	}
	content, _ := os.ReadFile(path)
	return strings.TrimSpace(string(content))
}

// from resolves a path as git does in a setting.
func from(dir, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// settings yields "section.name", in lower case and without a subsection, and its value. It reads
// one-line settings as git writes them, so that git need not be run on a repository that is not trusted.
func settings(config string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		var section string
		for line := range strings.Lines(config) {
			if header, ok := strings.CutPrefix(strings.TrimSpace(line), "["); ok {
				header, line, _ = strings.Cut(header, "]")
				section, _, _ = strings.Cut(header, " ")
			}
			name, value, _ := strings.Cut(line, "=")
			if value = unquote(value); value != "" && !yield(strings.ToLower(section+"."+strings.TrimSpace(name)), value) {
				return
			}
		}
	}
}

func unquote(value string) string {
	value = strings.TrimSpace(value)
	if rest, ok := strings.CutPrefix(value, `"`); ok {
		value, _, _ = strings.Cut(rest, `"`)
		return value
	}
	if comment := strings.IndexAny(value, "#;"); comment >= 0 {
		value = value[:comment]
	}
	return strings.TrimSpace(value)
}
