package image

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// furnish adds what a guest needs of any image, and is the same for every installation.
func (t *Tree) furnish(report Progress) error {
	// Writ's place is its own, whatever a layer has put there.
	delete(t.root.children, path.Base(layout.Dir))
	var err error
	for _, name := range slices.Concat(capability.DataDirectories(), []string{"/dev", "/proc", "/sys", "/etc", "/run", layout.UserHome, layout.Dir, layout.BinDir}) {
		err = cmp.Or(err, t.requireDir(name))
	}
	if err != nil {
		return err
	}
	t.root.children["tmp"].mode |= 0o1777
	shell := "/bin/sh"
	if bash, _ := t.resolve("/bin/bash", false); bash != nil {
		shell = "/bin/bash"
	}
	attributes, leftOut, err := t.listAttributes()
	if leftOut > 0 {
		report("%d files lose their extended attributes: an image keeps %d, on %d MiB of files", leftOut, maxAttributes, maxAttributedBytes>>20)
	}
	return errors.Join(err,
		t.addLines("/etc/passwd", "root:x:0:0:root:/root:"+shell, fmt.Sprintf("%s:x:%[2]d:%[2]d::%s:%s", layout.UserName, layout.UserID, layout.UserHome, shell)),
		t.addLines("/etc/group", "root:x:0:", fmt.Sprintf("%s:x:%d:", layout.UserName, layout.UserID)),
		t.write(layout.AttributesFile, attributes), t.write(layout.TmpMarker, nil),
	)
}

// requireDir replaces a link too, since a step's view is mounted through none.
func (t *Tree) requireDir(name string) error {
	parent, err := t.resolve(path.Dir(name), true)
	if err != nil || parent.children[path.Base(name)].is(typeDir) {
		return err
	}
	dir := newDir()
	if slices.Contains([]string{"/work", "/mnt", "/srv", layout.UserHome}, name) {
		dir.uid, dir.gid = layout.UserID, layout.UserID
	}
	return t.put(parent, path.Base(name), dir)
}

// addLines adds the accounts whose names a file lacks. It leaves a regular file, since the agent follows no link to one.
func (t *Tree) addLines(name string, lines ...string) (err error) {
	var content []byte
	if old, _ := t.resolve(name, false); old.is(typeFile) {
		if old.size > layout.MaxMessage {
			return fmt.Errorf("%s is larger than %d MiB", name, layout.MaxMessage>>20)
		}
		if content, err = io.ReadAll(t.content(old)); err != nil {
			return err
		}
	}
	if len(content) > 0 && !bytes.HasSuffix(content, []byte("\n")) {
		content = append(content, '\n')
	}
	for _, line := range lines {
		account, _, _ := bytes.Cut([]byte(line), []byte(":"))
		if !bytes.Contains(fmt.Appendf(nil, "\n%s", content), fmt.Appendf(nil, "\n%s:", account)) {
			content = append(content, line+"\n"...)
		}
	}
	return t.write(name, content)
}

func (t *Tree) write(name string, content []byte) error {
	parent, err := t.resolve(path.Dir(name), true)
	if err != nil {
		return err
	}
	file := &node{mode: typeFile | 0o644, modified: layout.FixedTime.Unix()}
	return cmp.Or(t.fill(file, int64(len(content)), bytes.NewReader(content)), t.put(parent, path.Base(name), file))
}
