package view

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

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

// Apply makes the calling thread's new mount namespace show the plan. The step's
// own files go in scratch. /proc is left to the init of the step's PID namespace.
func (p Plan) Apply(scratch string) error {
	var binds []bind
	defer func() {
		for _, b := range binds {
			b.source.Close()
		}
	}()
	for i := 1; i < len(p); i++ {
		source, err := p.openSource(i, scratch)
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
func (p Plan) openSource(i int, scratch string) (Handle, error) {
	layer, parent := p[i], p[:i].At(p[i].Path)
	if layer.Source == Scratch {
		return makeScratch(scratch, layer.Path)
	}
	// A forbidden path must exist to be covered; otherwise a step could make it.
	found, err := Open(layer.Path)
	if errors.Is(err, unix.ENOENT) && (layer.Writable || (layer.Carved && parent.Source == Granted)) {
		found, err = MakeDirs(layer.Path, layout.UserID)
	}
	if err != nil {
		return Handle{}, err
	}
	if parent.Source == Scratch {
		if err := makeMountPoint(scratch+layer.Path, found.Dir); err != nil {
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

func makeScratch(scratch, dir string) (Handle, error) {
	if err := os.MkdirAll(scratch+dir, 0o755); err != nil {
		return Handle{}, err
	}
	var err error
	switch dir {
	case "/tmp":
		err = unix.Chmod(scratch+dir, 0o1777)
	case layout.UserHome:
		err = unix.Chown(scratch+dir, layout.UserID, layout.UserID)
	}
	if err != nil {
		return Handle{}, err
	}
	fd, err := unix.Open(scratch+dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	return Handle{FD: fd, Dir: true}, err
}

func makeMountPoint(name string, dir bool) error {
	parent := name
	if !dir {
		parent = path.Dir(name)
	}
	made, err := MakeDirs(parent, layout.UserID)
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
	if err := mountOn(b.Path, descriptorPath(b.source), unix.MS_BIND); err != nil || b.Writable {
		return err
	}
	return mountOn(b.Path, "", readOnly)
}

const readOnly = unix.MS_REMOUNT | unix.MS_BIND | unix.MS_RDONLY

func mountOn(name, source string, flags uintptr) error {
	target, err := Open(name)
	if err != nil {
		return err
	}
	defer target.Close()
	return unix.Mount(source, descriptorPath(target), "", flags, "")
}

func descriptorPath(h Handle) string { return "/proc/self/fd/" + strconv.Itoa(h.FD) }

// seal covers what no grant reaches: Writ's own files, and the devices that steps would otherwise share.
func (p Plan) seal() error {
	type mount struct {
		source, target, kind string
		flags                uintptr
		data                 string
	}
	mounts := []mount{
		{emptyDir, layout.StateDir, "", unix.MS_BIND, ""},
		{"", layout.StateDir, "", readOnly, ""},
		{"devpts", "/dev/pts", "devpts", unix.MS_NOSUID | unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620"},
		{"shm", "/dev/shm", "tmpfs", unix.MS_NOSUID | unix.MS_NODEV, "mode=1777"},
		{"", "/dev", "", readOnly, ""},
		{"", "/sys", "", readOnly, ""},
	}
	if p[0].Writable {
		mounts = append(mounts, mount{layout.Dir, layout.Dir, "", unix.MS_BIND | unix.MS_REC, ""}, mount{"", layout.Dir, "", readOnly, ""})
	} else {
		mounts = append(mounts, mount{"", "/", "", readOnly, ""})
	}
	for _, m := range mounts {
		if err := unix.Mount(m.source, m.target, m.kind, m.flags, m.data); err != nil {
			return fmt.Errorf("mount %s: %w", m.target, err)
		}
	}
	return nil
}

// SealProc makes the kernel's settings read-only, once /proc is the step's own.
func SealProc() error {
	if err := unix.Mount("/proc/sys", "/proc/sys", "", unix.MS_BIND, ""); err != nil {
		return err
	}
	return unix.Mount("", "/proc/sys", "", readOnly, "")
}
