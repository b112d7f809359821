//go:build linux

package guest

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/sudo"
	"github.com/writ-sandbox/writ/internal/guest/view"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// prepareSystem does what needs no identity.
func prepareSystem() error {
	unix.Umask(0o022)
	return errors.Join(
		unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""),
		// A snapshot's files have those of an earlier agent.
		os.RemoveAll(layout.StateDir), os.Mkdir(layout.StateDir, 0o700), view.Prepare(), sudo.Install(),
	)
}

// templateFinished is in the files of every guest that has been configured.
const templateFinished = layout.Dir + "/finished"

func isMounted(name string, mounts []*pb.Mount) bool {
	return slices.ContainsFunc(mounts, func(m *pb.Mount) bool { return view.Contains(m.GetDestination(), name) })
}

// finishTemplate makes the changes that the host had no right to make. It leaves the machine's mounts alone.
func finishTemplate(request *pb.ConfigureRequest) error {
	if _, err := os.Lstat(templateFinished); err == nil {
		return nil
	}
	finish := finishBase
	if len(request.GetAdditions()) > 0 {
		finish = finishImage
	}
	return errors.Join(finish(request), os.WriteFile(templateFinished, nil, 0o600))
}

func finishBase(request *pb.ConfigureRequest) (err error) {
	mounts := request.GetMounts()
	change := func(name string, how func(string) error) {
		if !isMounted(name, mounts) {
			err = errors.Join(err, how(name))
		}
	}
	giveTo := func(owner int) func(string) error {
		return func(name string) error { return os.Lchown(name, owner, owner) }
	}
	// Without root on the machine, the template's files arrive as the user's.
	var status unix.Stat_t
	if unix.Stat(layout.Dir, &status) != nil || status.Uid != 0 {
		for _, dir := range []string{"/", layout.Dir, "/home", "/root", "/tmp", "/var", "/run", "/opt"} {
			change(dir, giveTo(0))
		}
		_ = filepath.WalkDir("/etc", func(name string, _ fs.DirEntry, _ error) error {
			if name == "/etc/alternatives" {
				return fs.SkipDir
			}
			change(name, giveTo(0))
			return nil
		})
	}
	for _, dir := range []string{layout.UserHome, "/work", "/mnt", "/srv"} {
		change(dir, giveTo(layout.UserID))
	}
	change(layout.TmpMarker, os.Remove)
	return err
}

// rename gives the guest its execution's host name. Steps may have changed the files that hold it, or filled the disk, which stops nothing.
func rename(request *pb.ConfigureRequest) error {
	before, _ := os.Hostname()
	hostname := request.GetHostname()
	if etc, err := view.Open("/etc"); err == nil {
		defer etc.Close()
		for name, content := range map[string]string{"hostname": hostname, "hosts": "127.0.0.1 localhost " + hostname} {
			if !isMounted("/etc/"+name, request.GetMounts()) {
				_ = writeHostname(etc, name, content+"\n", before, hostname)
			}
		}
	}
	return unix.Sethostname([]byte(hostname))
}

// writeHostname keeps the rest of a file that has the old name. It follows no link.
func writeHostname(etc view.Handle, name, fresh, before, hostname string) error {
	const maxKept = 1 << 20
	fd, err := unix.Openat(etc.FD, name, unix.O_RDWR|unix.O_CREAT|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	old, err := io.ReadAll(io.NewSectionReader(file, 0, maxKept))
	if err != nil || len(old) == maxKept {
		return err
	}
	if before != "" && bytes.Contains(old, []byte(before)) {
		fresh = strings.ReplaceAll(string(old), before, hostname)
	}
	_, err = file.WriteAt([]byte(fresh), 0)
	return cmp.Or(err, file.Truncate(int64(len(fresh))))
}

func applySettings(request *pb.ConfigureRequest) error {
	const maxOpenFiles = 65536
	processes := uint64(request.GetMaxProcesses())
	return errors.Join(
		finishTemplate(request), rename(request),
		// Children inherit these. The agent's own capabilities exempt it from the first.
		syscall.Setrlimit(unix.RLIMIT_NPROC, &syscall.Rlimit{Cur: processes, Max: processes}),
		syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: maxOpenFiles, Max: maxOpenFiles}),
	)
}
