//go:build linux

package worker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// shownDirs are what the base template takes from a pod's image.
var shownDirs = slices.Concat(layout.ProgramDirs, []string{"/etc/alternatives", "/etc/ssl/certs"})

// programsName stands for a pod's machine. It has what a restore compares, so memory moves between
// pods with the same programs, whatever their image is called and whichever Writ it has.
func programsName(dirs []string) (string, error) {
	sum := sha256.New()
	for _, dir := range dirs {
		err := filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			if target, err := os.Readlink(name); err == nil {
				fmt.Fprintf(sum, "%q %q\n", name, target)
				return nil
			}
			info, err := entry.Info()
			if err == nil {
				fmt.Fprintf(sum, "%q %d %d\n", name, info.Size(), info.ModTime().UnixNano())
			}
			return err
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil)), nil
}

// Leave has the control plane take the executions away, which would end with the pod. It returns when they are gone.
func (w *Worker) Leave() {
	ctx, cancel := context.WithCancel(w.life)
	defer cancel()
	answered := make(chan struct{})
	w.routines.Go(func() {
		defer close(answered)
		for ; ctx.Err() == nil; pause(ctx, retryPause) {
			_, err := w.config.Control.Leave(ctx, &pb.LeaveRequest{})
			if err == nil || connect.CodeOf(err) == connect.CodeUnauthenticated {
				return
			} else if ctx.Err() == nil {
				w.config.Log.Warn("cannot hand over yet", "error", err)
			}
		}
	})
	// One that has nothing does not wait long for a control plane that may have gone.
	const patience = 2 * time.Second
	select {
	case <-answered:
	case <-time.After(patience):
	}
	for _, e := range w.all() {
		select {
		case <-e.finished:
		case <-answered:
		}
	}
}
