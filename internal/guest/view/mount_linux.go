package view

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/fence"
	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// What hidden layers show. Nobody can write to them, since they are mounted read-only.
const (
	emptyDir  = layout.StateDir + "/empty-dir"
	emptyFile = layout.StateDir + "/empty-file"
)

// Prepare makes what every view needs. It runs once, in the agent's own namespace.
func Prepare() error {
	return errors.Join(os.Mkdir(emptyDir, 0), os.WriteFile(emptyFile, nil, 0))
}

// bind is a layer with its source opened, before any mount can cover it.
type bind struct {
	Layer
	source Handle
}

// MakeScratch makes the directories that stand in for the data directories of one step.
func MakeScratch(scratch string, owner int) error {
	err := unix.Mkdir(scratch, 0o755)
	for _, dir := range slices.Concat(dataDirs, []string{layout.UserHome}) {
		err = errors.Join(err, unix.Mkdir(scratch+dir, 0o755))
	}
	return errors.Join(err, unix.Chmod(scratch+"/tmp", 0o1777), unix.Chown(scratch+layout.UserHome, owner, owner))
}

// Apply makes the calling thread's mount namespace show the plan. The thread's
// directory must be the agent's /proc, since the step's own does not show the agent.
func (p Plan) Apply(scratch string, owner int) error {
	var binds []bind
	defer func() {
		for _, b := range binds {
			b.source.Close()
		}
	}()
	for i := 1; i < len(p); i++ {
		source, err := p.openSource(i, scratch, owner)
		if absent := errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EROFS); absent && !p[i].Writable {
			continue
		}
		if err != nil {
			return err
		}
		binds = append(binds, bind{p[i], source})
	}
	for _, b := range binds {
		if err := b.mount(); err != nil {
			return fmt.Errorf("mount %s: %w", b.Path, err)
		}
	}
	return p.seal()
}

// openSource also makes sure that there is something to mount on.
func (p Plan) openSource(i int, scratch string, owner int) (Handle, error) {
	layer, parent := p[i], p[:i].At(p[i].Path)
	if layer.Source == Scratch {
		fd, err := unix.Open(scratch+layer.Path, unix.O_PATH|unix.O_CLOEXEC, 0)
		return Handle{FD: fd, Dir: true}, err
	}
	// A forbidden path must exist to be covered; otherwise a step could make it.
	found, err := Open(layer.Path)
	if errors.Is(err, unix.ENOENT) && (layer.Writable || (layer.Carved && parent.Source == Granted)) {
		found, err = MakeDirs(layer.Path, owner)
	}
	if err != nil {
		return Handle{}, err
	}
	if parent.Source == Scratch {
		if err := makeMountPoint(scratch+layer.Path, found.Dir, owner); err != nil {
			found.Close()
			return Handle{}, err
		}
	}
	if layer.Source != Hidden {
		return found, nil
	}
	found.Close()
	if found.Dir {
		return Open(emptyDir)
	}
	return Open(emptyFile)
}

func makeMountPoint(name string, dir bool, owner int) error {
	parent := name
	if !dir {
		parent = path.Dir(name)
	}
	made, err := MakeDirs(parent, owner)
	if err != nil {
		return err
	}
	made.Close()
	if dir {
		return nil
	}
	return os.WriteFile(name, nil, 0o600)
}

// mount names both ends by descriptor, so that another step cannot redirect it by a rename.
func (b bind) mount() error {
	if err := b.mountOn(descriptorPath(b.source), unix.MS_BIND); err != nil || b.Writable {
		return err
	}
	return b.mountOn("", readOnly)
}

const readOnly = unix.MS_REMOUNT | unix.MS_BIND | unix.MS_RDONLY

func (b bind) mountOn(source string, flags uintptr) error {
	target, err := Open(b.Path)
	if err != nil {
		return err
	}
	defer target.Close()
	if b.Carved && flags == unix.MS_BIND {
		fence.Pin(descriptorPath(target))
	}
	return unix.Mount(source, descriptorPath(target), "", flags, "")
}

func descriptorPath(h Handle) string { return "self/fd/" + strconv.Itoa(h.FD) }

// seal covers what no grant reaches, and then makes the rest read-only unless it was granted.
func (p Plan) seal() error {
	type mount struct {
		source, target string
		flags          uintptr
	}
	mounts := []mount{{emptyDir, layout.StateDir, unix.MS_BIND}, {"", layout.StateDir, readOnly}, {"", "/sys", readOnly}}
	if p[0].Writable {
		mounts = append(mounts, mount{layout.Dir, layout.Dir, unix.MS_BIND | unix.MS_REC}, mount{"", layout.Dir, readOnly})
	} else {
		mounts = append(mounts, mount{"", "/", readOnly})
	}
	for _, m := range mounts {
		if err := unix.Mount(m.source, m.target, "", m.flags, ""); err != nil {
			return fmt.Errorf("mount %s: %w", m.target, err)
		}
	}
	return nil
}
