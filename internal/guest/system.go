//go:build linux

package guest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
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
		assignOwners(), os.Remove(layout.TmpMarker), os.Mkdir(layout.StateDir, 0o700), view.Prepare(), sudo.Install(),
	)
}

// assignOwners gives the template's own files the owners that its maker had no right to give them.
func assignOwners() error {
	var err error
	for _, dir := range []string{"/", layout.Dir, "/home", "/root", "/tmp", "/var", "/run", "/opt"} {
		err = errors.Join(err, os.Chown(dir, 0, 0))
	}
	for _, dir := range []string{layout.UserHome, "/work", "/mnt", "/srv"} {
		err = errors.Join(err, os.Chown(dir, layout.UserID, layout.UserID))
	}
	var status unix.Stat_t
	if err = errors.Join(err, unix.Stat("/etc", &status)); err != nil || status.Uid == 0 {
		return err
	}
	return filepath.WalkDir("/etc", func(name string, _ fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name == "/etc/alternatives":
			return fs.SkipDir
		}
		return os.Lchown(name, 0, 0)
	})
}

func applySettings(request *pb.ConfigureRequest) error {
	const maxOpenFiles = 65536
	hostname, processes := request.GetHostname(), uint64(request.GetMaxProcesses())
	return errors.Join(
		unix.Sethostname([]byte(hostname)),
		os.WriteFile("/etc/hostname", []byte(hostname+"\n"), 0o644),
		os.WriteFile("/etc/hosts", []byte("127.0.0.1 localhost "+hostname+"\n"), 0o644),
		// Children inherit these. The agent's own capabilities exempt it from the first.
		syscall.Setrlimit(unix.RLIMIT_NPROC, &syscall.Rlimit{Cur: processes, Max: processes}),
		syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: maxOpenFiles, Max: maxOpenFiles}),
	)
}
