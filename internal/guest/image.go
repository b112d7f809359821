//go:build linux

package guest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/view"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// finishImage adds what belongs to this installation. Nothing of the image has run yet.
func finishImage(request *pb.ConfigureRequest) error {
	var attributes []layout.Attribute
	list, err := os.ReadFile(layout.AttributesFile)
	if err == nil {
		err = json.Unmarshal(list, &attributes)
	}
	for _, attribute := range attributes {
		if name := string(attribute.Path); !isMounted(name, request.GetMounts()) {
			_ = unix.Lsetxattr(name, attribute.Name, attribute.Value, 0) // not every kind of file takes every one
		}
	}
	for _, addition := range request.GetAdditions() {
		if !isMounted(addition.GetPath(), request.GetMounts()) {
			_ = add(addition) // an image may have a file where a directory would be, and then does without
		}
	}
	if !isMounted(layout.TmpMarker, request.GetMounts()) {
		err = errors.Join(err, os.Remove(layout.TmpMarker))
	}
	return err
}

// add replaces a link rather than write through it.
func add(addition *pb.Addition) error {
	name, content := addition.GetPath(), addition.GetContent()
	if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() && info.Size() < layout.MaxMessage && view.IsOwn(name) && addition.GetAppend() != nil {
		old, err := os.ReadFile(name)
		if err != nil || bytes.Contains(old, addition.GetAppend()) {
			return err
		}
		content = append(append(old, '\n'), addition.GetAppend()...)
	}
	if content == nil || !makeOwnDir(path.Dir(name)) {
		return nil
	}
	if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(name, content, 0o644)
}

func makeOwnDir(name string) bool {
	if _, err := os.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
		return view.IsOwn(name)
	}
	return makeOwnDir(path.Dir(name)) && os.Mkdir(name, 0o755) == nil
}
