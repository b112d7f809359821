// Command mendgvisor makes a copy of the pinned gVisor with the changes that Writ
// depends on, and writes a Go workspace file that builds with it. make runs it.
package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const module = "gvisor.dev/gvisor"

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: go run ./tools/mendgvisor PATH/go.work")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "mendgvisor:", err)
		os.Exit(1)
	}
}

func run(workspace string) error {
	if _, err := goTool("mod", "download", module); err != nil {
		return err
	}
	original, originalErr := goTool("list", "-m", "-f", "{{.Dir}}", module)
	writ, writErr := goTool("list", "-m", "-f", "{{.Dir}}")
	version, versionErr := goTool("list", "-m", "-f", "{{.GoVersion}}")
	cache, cacheErr := goTool("env", "GOCACHE")
	if err := errors.Join(originalErr, writErr, versionErr, cacheErr); err != nil {
		return err
	}
	// One place for all checkouts lets them share what Go has compiled.
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q", filepath.Base(original), mends))
	mended := filepath.Join(cache, fmt.Sprintf("writ-gvisor-%x", digest[:8]))
	if _, err := os.Stat(mended); err != nil {
		if err := copyAndMend(original, mended); err != nil {
			return err
		}
	}
	content := fmt.Appendf(nil, "go %s\n\nuse %q\n\nreplace %s => %q\n", version, writ, module, mended)
	if old, err := os.ReadFile(workspace); err == nil && bytes.Equal(old, content) {
		return nil // another build may be reading it
	}
	return errors.Join(os.MkdirAll(filepath.Dir(workspace), 0o755), os.WriteFile(workspace, content, 0o644))
}

func goTool(args ...string) (string, error) {
	command := exec.Command("go", args...)
	command.Env, command.Stderr = append(os.Environ(), "GOWORK=off"), os.Stderr
	output, err := command.Output()
	return strings.TrimSpace(string(output)), err
}

func copyAndMend(original, mended string) error {
	partial, err := os.MkdirTemp(filepath.Dir(mended), "writ-partial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	if err := os.CopyFS(partial, os.DirFS(original)); err != nil {
		return err
	}
	for _, m := range mends {
		if err := m.apply(partial); err != nil {
			return err
		}
	}
	if err := os.Rename(partial, mended); !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil // another build has just made the same
}

// mend adds code to a file, named from pkg/sentry: right after a text that stands there once, or else at its end.
type mend struct{ file, after, add string }

func (m mend) apply(root string) error {
	name := filepath.Join(root, "pkg", "sentry", m.file)
	source, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	head, tail := string(source), ""
	if m.after != "" {
		if strings.Count(head, m.after) != 1 {
			return fmt.Errorf("%s no longer has %q exactly once: see whether this version still needs the change", m.file, m.after)
		}
		head, tail, _ = strings.Cut(head, m.after)
	}
	return os.WriteFile(name, []byte(head+m.after+m.add+tail), 0o644)
}
