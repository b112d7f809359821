//go:build linux

package vm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

func (m *machine) launch(order *pb.Launch, orders *vmlink.Link) error {
	unix.Umask(0)
	err := errors.Join(mountNew("/dev/vda", diskDir, "ext4", unix.MS_NOATIME, ""), os.Mkdir(upperDir, 0o755), os.Mkdir(workDir, 0o700))
	if order.GetFiles() {
		saved := orders.Chunks()
		err = cmp.Or(err, extract(saved, upperDir))
		_, _ = io.Copy(io.Discard, saved) // the next order fails too
	}
	if err != nil {
		return err
	}
	if order.GetImage() {
		err = errors.Join(mountNew("/dev/vdb", lowerDir, "erofs", unix.MS_RDONLY, ""), mountNew("/dev/vdc", twinDir, "erofs", unix.MS_RDONLY, ""))
	} else if err = os.Mkdir(lowerDir, 0o755); err == nil {
		m.base, err = m.files.MountBase(lowerDir)
	}
	if len(order.GetMounts()) > 0 {
		err = errors.Join(err, os.Mkdir(sharedDir, 0o755), m.files.MountMounts(sharedDir))
	}
	if err = errors.Join(err, connectNetwork(order), os.Mkdir(sandboxGroup, 0o755)); err != nil {
		return err
	}
	return m.startAgent(order)
}

// startAgent gives it one end of a socket pair, as gVisor's host does. It reports there before it serves.
func (m *machine) startAgent(order *pb.Launch) error {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	group, groupErr := os.Open(sandboxGroup)
	if err = errors.Join(err, groupErr); err != nil {
		return err
	}
	defer group.Close()
	if err := unix.SetNonblock(ends[0], true); err != nil {
		return err
	}
	near, far := os.NewFile(uintptr(ends[0]), "agent"), os.NewFile(uintptr(ends[1]), "control")
	agent, err := os.StartProcess("/proc/self/exe", []string{vmlink.Init, enterVerb}, &os.ProcAttr{
		Env: []string{"GOMAXPROCS=2"}, Files: []*os.File{far, os.Stdout, os.Stderr},
		Sys: &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS, UseCgroupFD: true, CgroupFD: int(group.Fd())},
	})
	if far.Close(); err != nil {
		return err
	}
	link, report := vmlink.New(near), &pb.Report{}
	if err := errors.Join(link.Send(order), link.Receive(report)); err != nil {
		return fmt.Errorf("start the agent: %w", err)
	}
	if len(report.GetFailure()) > 0 {
		return errors.New(string(report.GetFailure()))
	}
	go io.Copy(near, m.control) //nolint:errcheck // the agent's end is the machine's
	go io.Copy(m.control, near) //nolint:errcheck // so too
	go func() {
		state, _ := agent.Wait()
		end(fmt.Errorf("the agent ended with %v", state))
	}()
	return nil
}
