//go:build linux

package firecracker

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/host/jail"
	"github.com/writ-sandbox/writ/internal/host/substrate"
	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

// What Firecracker sees besides its directory.
const (
	kernelPath = "/vmlinux"
	imagePath  = "/image"
	tapName    = "tap0"
)

const jailID = "guest"

// start runs Firecracker in a root and a network namespace of its own, and returns the gateway's end of the tap.
func (v *vm) start() (link *os.File, err error) {
	program, args, attributes, err := v.confine()
	if err != nil {
		return nil, err
	}
	console, err := substrate.KeepConsole()
	if err != nil {
		return nil, err
	}
	defer console.Close()
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer nothing.Close()
	err = substrate.OnOwnThread(func() (err error) {
		if link, err = v.makeTap(); err != nil {
			return fmt.Errorf("make the guest's link: %w", err)
		}
		// Without root, the host's own capabilities are ambient ones, which a child would keep.
		if err := errors.Join(unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); err != nil {
			return err
		}
		args = append(args, "--api-sock", inside(apiSocket), "--level", "Error")
		v.process, err = os.StartProcess(program, args, &os.ProcAttr{Dir: "/", Env: []string{}, Files: []*os.File{nothing, console, console}, Sys: attributes})
		return err
	})
	if err == nil {
		v.api, err = v.connectAPI()
	}
	return link, err
}

// confine furnishes the root. As root the jailer enters it, and then becomes Firecracker as nobody.
func (v *vm) confine() (program string, args []string, attributes *syscall.SysProcAttr, err error) {
	base, tool := path.Join(jail.SandboxDir, "jail-"+path.Base(v.spec.StateDir)), func(name string) string { return path.Join(v.spec.Tools, name) }
	root, err := jail.Inner(path.Join(base, vmlink.ToolFirecracker, jailID, "root"))
	if err != nil {
		return "", nil, nil, err
	}
	err = errors.Join(root.Bind(v.spec.StateDir+vmlink.Dir, vmlink.Dir, true), root.Bind(tool(vmlink.ToolKernel), kernelPath, false))
	if v.spec.Image != "" {
		err = errors.Join(err, root.Bind(v.spec.Image, imagePath, false))
	}
	if !rootless() {
		nobody := strconv.Itoa(jail.Nobody)
		args = []string{"jailer", "--id", jailID, "--exec-file", tool(vmlink.ToolFirecracker), "--uid", nobody, "--gid", nobody, "--chroot-base-dir", base, "--"}
		return tool(vmlink.ToolJailer), args, nil, err
	}
	for name, target := range map[string]string{vmlink.ToolFirecracker: "/firecracker", vmlink.ToolKVM: "/dev/kvm", vmlink.ToolTun: "/dev/net/tun"} {
		err = errors.Join(err, root.Bind(tool(name), target, false))
	}
	return "/firecracker", []string{"firecracker"}, &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS, Chroot: root.Path("/")}, err
}

// makeTap moves the calling thread to a namespace that has only the tap, with no address. All that hears the guest is the returned packet socket.
func (v *vm) makeTap() (*os.File, error) {
	network, err := substrate.EnterNewNetwork()
	if err != nil {
		return nil, err
	}
	defer network.Close()
	if err := createTap(path.Join(v.spec.Tools, vmlink.ToolTun)); err != nil {
		return nil, err
	}
	var tap netlink.Link
	if tap, err = network.LinkByName(tapName); err != nil {
		return nil, err
	}
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(socket), "link"), errors.Join(
		network.LinkSetHardwareAddr(tap, v.spec.Network.GatewayMAC), network.LinkSetMTU(tap, v.spec.Network.MTU), network.LinkSetARPOff(tap),
		network.LinkSetUp(tap), substrate.BindPacketSocket(socket, tap.Attrs().Index),
	)
}

// createTap leaves one that Firecracker's user can take.
func createTap(device string) error {
	// A child that another guest's boot has forked would keep the tap busy.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := unix.Open(device, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open /dev/net/tun: %w", err)
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq(tapName)
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
	owner := jail.Nobody
	if rootless() {
		owner = os.Geteuid()
	}
	return errors.Join(unix.IoctlIfreq(fd, unix.TUNSETIFF, request), unix.IoctlSetInt(fd, unix.TUNSETOWNER, owner), unix.IoctlSetInt(fd, unix.TUNSETPERSIST, 1))
}

// exited leaves the process for the host to collect.
func (v *vm) exited() bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_PID, v.process.Pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != nil || info.Signo != 0
}
