package image

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"runtime"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// maxDocument bounds a manifest or a configuration.
const maxDocument = 4 << 20

// Progress takes a line for whoever waits.
type Progress func(format string, args ...any)

// Source is an OCI image, of which little has been read yet.
type Source struct {
	// ID is the digest of its configuration, which lists those of its layers. Flatten checks them all.
	ID string

	config func() ([]byte, error)
	layers []layer
}

type layer struct {
	size int64
	open func() (io.ReadCloser, error)
}

// Defaults are what an image gives its commands.
type Defaults struct {
	User    string            `json:"user,omitempty"`
	Workdir string            `json:"workdir,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// Flatten applies the image's layers to a tree.
func (s Source) Flatten(ctx context.Context, tree *Tree, report Progress) (Defaults, error) {
	config, err := s.readConfig()
	if err != nil {
		return Defaults{}, err
	}
	for i, layer := range s.layers {
		label := fmt.Sprintf("layer %d of %d", i+1, len(s.layers))
		if err := layer.apply(tree, config.RootFS.DiffIDs[i].String(), &meter{ctx: ctx, label: label, size: layer.size, report: report}); err != nil {
			return Defaults{}, fmt.Errorf("%s: %w", label, err)
		}
	}
	defaults := Defaults{User: config.Config.User, Env: map[string]string{}}
	if dir := config.Config.WorkingDir; dir != "" {
		defaults.Workdir = path.Clean("/" + dir)
		_, err = tree.resolve(defaults.Workdir, true)
	}
	for _, setting := range config.Config.Env {
		if name, value, isSet := strings.Cut(setting, "="); isSet && name != "" {
			defaults.Env[name] = value
		}
	}
	return defaults, err
}

func (s Source) readConfig() (*v1.ConfigFile, error) {
	const maxDefaults = 128 << 10
	data, err := s.config()
	if err != nil {
		return nil, err
	}
	config, err := v1.ParseConfigFile(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("the image's configuration cannot be read: %w", err)
	}
	switch defaults := strings.Join(config.Config.Env, " ") + config.Config.User + config.Config.WorkingDir; {
	case digestOf(data) != s.ID:
		return nil, errors.New("the image's configuration does not have its digest")
	case len(config.RootFS.DiffIDs) != len(s.layers):
		return nil, errors.New("the image's configuration does not list its layers")
	case (config.OS != "" && config.OS != "linux") || (config.Architecture != "" && config.Architecture != runtime.GOARCH):
		return nil, fmt.Errorf("the image is for %.20s/%.20s, not for linux/%s", config.OS, config.Architecture, runtime.GOARCH)
	case len(defaults) > maxDefaults || strings.ContainsRune(defaults, 0):
		return nil, fmt.Errorf("the image's environment has a NUL, or more than %d KiB", maxDefaults>>10)
	}
	return config, nil
}

func (l layer) apply(tree *Tree, wanted string, m *meter) error {
	content, err := l.open()
	if err != nil {
		return err
	}
	defer content.Close()
	m.content, m.told = content, time.Now()
	digest, err := tree.Apply(m)
	if err == nil && digest != wanted {
		return errors.New("it does not have the digest that the image gives it")
	}
	if err == nil {
		m.report("%s: %s, done", m.label, humanize.Bytes(uint64(m.read)))
	}
	return err
}

// meter tells how much of a layer has been read, and stops when ctx ends.
type meter struct {
	ctx        context.Context
	content    io.Reader
	label      string
	read, size int64
	told       time.Time
	report     Progress
}

func (m *meter) Read(buffer []byte) (int, error) {
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	count, err := m.content.Read(buffer)
	if m.read += int64(count); time.Since(m.told) > 2*time.Second {
		m.told = time.Now()
		m.report("%s: %s of %s", m.label, humanize.Bytes(uint64(m.read)), humanize.Bytes(uint64(m.size)))
	}
	return count, err
}
