package view

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/fence"
)

var devices = map[string]uint64{
	"null": unix.Mkdev(1, 3), "zero": unix.Mkdev(1, 5), "full": unix.Mkdev(1, 7),
	"random": unix.Mkdev(1, 8), "urandom": unix.Mkdev(1, 9), "tty": unix.Mkdev(5, 0),
}

var deviceLinks = map[string]string{
	"fd": "/proc/self/fd", "stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2", "ptmx": "pts/ptmx",
}

// MountDevices gives the calling thread's namespace a /dev, terminals and shared memory that no other step has.
func MountDevices() error {
	defer unix.Umask(unix.Umask(0))
	if err := unix.Mount("dev", "/dev", "tmpfs", unix.MS_NOSUID, "mode=755"); err != nil {
		return err
	}
	err := errors.Join(unix.Mkdir("/dev/shm", 0o1777), unix.Mkdir("/dev/pts", 0o755))
	for name, device := range devices {
		err = errors.Join(err, unix.Mknod("/dev/"+name, unix.S_IFCHR|0o666, int(device)))
	}
	for name, target := range deviceLinks {
		err = errors.Join(err, unix.Symlink(target, "/dev/"+name))
	}
	return errors.Join(err, unix.Mount("devpts", "/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666"))
}

// SealProc makes the kernel's settings read-only, once /proc is the step's own.
func SealProc() error {
	settings, secrets := fence.ProcFiles()
	for _, name := range slices.Concat(settings, secrets) {
		source := name
		if slices.Contains(secrets, name) {
			source = emptyFile
		}
		err := unix.Mount(source, name, "", unix.MS_BIND, "")
		if err == nil {
			err = unix.Mount("", name, "", readOnly, "")
		}
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return nil
}
