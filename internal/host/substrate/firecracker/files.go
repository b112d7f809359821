//go:build linux

package firecracker

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/host/jail"
	"github.com/writ-sandbox/writ/internal/host/share"
	"github.com/writ-sandbox/writ/internal/host/substrate"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

// fileServerName is this program under the name by which it serves the machine's files, which the host itself gives up.
const fileServerName = "writ-files"

// exports are what a file server's root is made of.
type exports struct {
	// Dirs have their read-only flags already. They are by their paths in that root.
	Dirs        map[string]string
	User, Group int
}

// fileServer is the socket over which one is given its connections.
type fileServer struct{ conn *net.UnixConn }

// startFileServer returns when the server has confined itself. It acts as the owner of the mounted files, so that what the guest makes is that owner's.
func startFileServer(spec substrate.Spec, ended func()) (*fileServer, error) {
	shared := exports{map[string]string{}, jail.Nobody, jail.Nobody}
	if spec.Image == "" {
		shared.Dirs[vmlink.SharedBase] = spec.Root
	}
	for i, mount := range spec.Mounts {
		shared.Dirs[path.Join(vmlink.SharedMounts, strconv.Itoa(i))] = mount.GetSource()
	}
	if len(spec.Mounts) > 0 {
		var owner unix.Stat_t
		if err := unix.Stat(spec.Mounts[max(slices.IndexFunc(spec.Mounts, (*pb.Mount).GetWritable), 0)].GetSource(), &owner); err != nil {
			return nil, err
		}
		shared.User, shared.Group = int(owner.Uid), int(owner.Gid)
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	far := os.NewFile(uintptr(ends[1]), "file server")
	argument, _ := json.Marshal(shared) // it has only strings and numbers
	_, startErr := os.StartProcess("/proc/self/exe", []string{fileServerName, string(argument)}, &os.ProcAttr{
		Env: []string{"GOMAXPROCS=1"}, Files: []*os.File{far, os.Stderr, os.Stderr}, Sys: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET},
	})
	far.Close()
	conn, err := adopt(os.NewFile(uintptr(ends[0]), "file server"))
	if err = errors.Join(startErr, err); err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	if err != nil {
		return nil, fmt.Errorf("start the file server: %w", err)
	}
	go func() {
		_, _ = conn.Read(make([]byte, 1)) // it says no more
		ended()
	}()
	return &fileServer{conn}, nil
}

func adopt(file *os.File) (*net.UnixConn, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	socket, _ := conn.(*net.UnixConn)
	return socket, err
}

// serve hands a connection over.
func (s *fileServer) serve(guest *net.UnixConn) error {
	defer guest.Close()
	if s == nil {
		return nil
	}
	return onDescriptor(guest, func(fd int) error {
		_, _, err := s.conn.WriteMsgUnix([]byte{0}, unix.UnixRights(fd), nil)
		return err
	})
}

// BecomeFileServer does not return if this process was started as one.
func BecomeFileServer() {
	if len(os.Args) == 2 && os.Args[0] == fileServerName && os.Getppid() == 1 {
		// When the host has gone, its own last line must stay the log's.
		if err := serveFiles(os.Args[1]); !errors.Is(err, io.EOF) {
			fmt.Fprintln(os.Stderr, "the file server:", err)
		}
		os.Exit(1)
	}
}

func serveFiles(argument string) error {
	var shared exports
	host, hostErr := adopt(os.Stdin)
	if err := errors.Join(hostErr, json.Unmarshal([]byte(argument), &shared)); err != nil {
		return err
	}
	root, err := jail.Inner("/tmp")
	for target, source := range shared.Dirs {
		err = errors.Join(err, root.Bind(source, target, target != vmlink.SharedBase))
	}
	if err != nil {
		return err
	}
	unix.Umask(0)
	if err := errors.Join(root.Enter(), unix.Mount("", "/", "", unix.MS_REMOUNT|unix.MS_RDONLY, ""), jail.Become(shared.User, shared.Group)); err != nil {
		return err
	}
	server, err := share.NewServer("/")
	if err == nil {
		_, err = host.Write([]byte{0})
	}
	for control := make([]byte, unix.CmsgSpace(4)); err == nil; {
		var size int
		_, size, _, _, err = host.ReadMsgUnix(make([]byte, 1), control)
		messages, _ := unix.ParseSocketControlMessage(control[:max(size, 0)]) // the kernel wrote it
		for _, message := range messages {
			fds, _ := unix.ParseUnixRights(&message)
			server.Serve(os.NewFile(uintptr(fds[0]), "guest"))
		}
	}
	return err
}
