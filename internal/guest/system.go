//go:build linux

package guest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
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
		os.Mkdir(layout.StateDir, 0o700), view.Prepare(), sudo.Install(),
	)
}

// finishTemplate makes the changes that the host had no right or no identity to make. It leaves the machine's mounts alone.
func finishTemplate(hostname string, mounts []*pb.Mount) (err error) {
	change := func(name string, how func(string) error) {
		if !slices.ContainsFunc(mounts, func(m *pb.Mount) bool { return view.Contains(m.GetDestination(), name) }) {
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
	for name, content := range map[string]string{"/etc/hostname": hostname, "/etc/hosts": "127.0.0.1 localhost " + hostname} {
		change(name, func(name string) error { return os.WriteFile(name, []byte(content+"\n"), 0o644) })
	}
	return err
}

func applySettings(request *pb.ConfigureRequest) error {
	const maxOpenFiles = 65536
	hostname, processes := request.GetHostname(), uint64(request.GetMaxProcesses())
	return errors.Join(
		unix.Sethostname([]byte(hostname)),
		finishTemplate(hostname, request.GetMounts()),
		// Children inherit these. The agent's own capabilities exempt it from the first.
		syscall.Setrlimit(unix.RLIMIT_NPROC, &syscall.Rlimit{Cur: processes, Max: processes}),
		syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: maxOpenFiles, Max: maxOpenFiles}),
	)
}
