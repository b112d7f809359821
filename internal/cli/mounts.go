package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// parseMounts reads --mount and --tool.
func parseMounts(specs, tools []string) ([]Mount, error) {
	var mounts []Mount
	add := func(m Mount) error {
		m, err := m.resolved()
		if err == nil && slices.ContainsFunc(mounts, func(other Mount) bool { return other.Destination == m.Destination }) {
			err = fmt.Errorf("something else is mounted at %s", m.Destination)
		}
		mounts = append(mounts, m)
		return err
	}
	for _, spec := range specs {
		m, err := splitMount(spec)
		if err == nil {
			err = add(m)
		}
		if err != nil {
			return nil, fmt.Errorf("--mount %s: %w", spec, err)
		}
	}
	for _, dir := range tools {
		if err := add(Mount{Source: dir, Destination: dir, Tool: true}); err != nil {
			return nil, fmt.Errorf("--tool %s: %w", dir, err)
		}
	}
	return mounts, nil
}

func splitMount(spec string) (Mount, error) {
	parts := strings.Split(spec, ":")
	mode := parts[len(parts)-1]
	if mode == "rw" || mode == "ro" {
		parts = parts[:len(parts)-1]
	}
	if len(parts) != 2 {
		return Mount{}, errors.New("write SRC:DST, or SRC:DST:rw to let the command change it")
	}
	return Mount{Source: parts[0], Destination: parts[1], Writable: mode == "rw"}, nil
}

func (m Mount) resolved() (Mount, error) {
	source, sourceErr := absolute(m.Source)
	destination, err := absolute(m.Destination)
	if err != nil || sourceErr != nil {
		return m, errors.Join(err, sourceErr)
	}
	info, err := os.Stat(source)
	switch {
	case err != nil:
		return m, fmt.Errorf("%s: %w", source, errors.Unwrap(err))
	case m.Tool && !info.IsDir():
		return m, errors.New("it is not a directory")
	case m.Tool && strings.Contains(destination, ":"):
		return m, errors.New("a directory with a colon in its name cannot be on PATH")
	case !info.IsDir() && !info.Mode().IsRegular():
		return m, errors.New("only a directory or a regular file can be mounted")
	case destination == "/":
		return m, errors.New("nothing can be mounted over the sandbox's /")
	}
	if _, err := fileCapability(destination, capability.Read); err != nil {
		return m, err
	}
	m.Destination = destination
	m.Source, err = filepath.EvalSymlinks(source)
	return m, err
}

// absolute refuses an empty path, which filepath.Abs takes for the current directory.
func absolute(path string) (string, error) {
	if path == "" {
		return "", errors.New("a path is empty")
	}
	return filepath.Abs(path)
}

// capability is what the mount implies.
func (m Mount) capability() capability.Capability {
	implied := capability.Capability{Type: capability.FS, Mount: m.Destination, Mode: capability.Read}
	if m.Writable {
		implied.Mode = capability.Write
	}
	return implied
}

// mountedPlace returns where the closest --mount shows a directory of this machine, or "".
func mountedPlace(mounts []Mount, dir string) string {
	var closest, place string
	for _, m := range mounts {
		if rest, inside := below(m.Source, dir); inside && !m.Tool && len(m.Source) > len(closest) {
			closest, place = m.Source, filepath.Join(m.Destination, rest)
		}
	}
	return place
}

func below(parent, path string) (string, bool) {
	rest, err := filepath.Rel(parent, path)
	return rest, err == nil && filepath.IsLocal(rest)
}
