//go:build linux

// Package firecracker runs a guest in a microVM, under the user's own Firecracker.
package firecracker

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/host/jail"
	"github.com/writ-sandbox/writ/internal/host/substrate"
	"github.com/writ-sandbox/writ/internal/wire/cpio"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

const (
	// leastMemory is what Debian's kernel boots in, with room for a shell.
	leastMemory = 192 << 20
	maxCPUs     = 32
	// The first process has threads that wait for FUSE in system calls, which must not keep its others from running.
	bootArgs = "GOMAXPROCS=4 console=ttyS0 quiet loglevel=1 reboot=k panic=-1 rdinit=" + layout.BinDir + "/" + vmlink.Init + leanBoot
	// leanBoot leaves out what no sandbox can use, and much of a boot would go to.
	leanBoot = " pci=off 8250.nr_uarts=1 swiotlb=noforce cryptomgr.notests audit=0 lsm=landlock cgroup_disable=memory initcall_blacklist=" +
		"trace_eval_init,tracer_init_tracefs,init_blk_tracer,init_kprobe_trace,slab_sysfs_init,crypto_kdf108_init,i8042_init,cmos_init"
)

// The files in Firecracker's directory. A snapshot names some, so they are the same for every guest.
const (
	apiSocket     = "api"
	diskFile      = "disk"
	memoryFile    = "memory"
	stateFile     = "state"
	initramfsFile = "initramfs"
)

// Substrate is the substrate.Substrate.
type Substrate struct{}

// vm is one Firecracker. After Boot, the bridge lets one goroutine at a time call it.
type vm struct {
	spec substrate.Spec
	// Firecracker can write in dir, so its files are opened before it starts and never by name again.
	dir, disk, memory, state *os.File
	// savedFiles is what the guest starts from, if it starts from files.
	savedFiles *os.File

	process *os.Process
	api     *api
	// fileServer is nil if nothing is shared.
	fileServer *fileServer

	// name is what the guest must call itself.
	name    []byte
	control *vmlink.Stream
	// orders is nil while the guest is detached.
	orders *vmlink.Link
	paused bool
}

// Boot returns when the virtual machine runs. Nothing of the guest's has been read by then.
func (Substrate) Boot(spec substrate.Spec) (*substrate.Machine, error) {
	if spec.Limits.GetMemoryBytes() < leastMemory {
		return nil, fmt.Errorf("a virtual machine needs a memory limit of at least %d MB", leastMemory>>20)
	}
	v := &vm{spec: spec, name: random(vmlink.NameSize)}
	v.control = vmlink.NewStream(v.kill)
	machine := &substrate.Machine{Freezer: v, Connect: v.connect, Control: v.control}
	err := v.makeFiles()
	if err == nil {
		machine.Link, err = v.start()
	}
	if err != nil {
		return nil, err
	}
	if spec.Image == "" || len(spec.Mounts) > 0 {
		if v.fileServer, err = startFileServer(spec, v.kill); err != nil {
			return nil, err
		}
	}
	if spec.Origin == pb.Origin_ORIGIN_MEMORY {
		err = v.load()
	} else {
		err = v.boot()
	}
	if err != nil {
		return nil, err
	}
	machine.KernelPID, machine.BridgeSocket = v.process.Pid, v.api.inode
	machine.KernelSocket, err = vmlink.FindListener(v.process.Pid)
	return machine, err
}

func random(size int) []byte {
	data := make([]byte, size)
	rand.Read(data)
	return data
}

func rootless() bool { return os.Geteuid() != 0 }

// kill ends the sandbox, since its host ends with its kernel.
func (v *vm) kill() { _ = v.process.Kill() } // it may have gone

// inside is where Firecracker sees a file of its directory.
func inside(name string) string { return path.Join(vmlink.Dir, name) }

func (v *vm) makeFiles() (err error) {
	dir := v.spec.StateDir + vmlink.Dir
	own := func(file *os.File, failure error) *os.File {
		if err = errors.Join(err, failure); err == nil && !rootless() {
			err = file.Chown(jail.Nobody, jail.Nobody)
		}
		return file
	}
	create := func(name string) *os.File {
		return own(os.OpenFile(path.Join(dir, name), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600))
	}
	err = os.Mkdir(dir, 0o700)
	v.dir, v.disk, v.memory, v.state = own(os.Open(dir)), create(diskFile), create(memoryFile), create(stateFile)
	if err = errors.Join(err, v.disk.Truncate(v.spec.Limits.GetDiskBytes()), v.memory.Truncate(v.spec.Limits.GetMemoryBytes())); err != nil {
		return err
	}
	switch v.spec.Origin {
	case pb.Origin_ORIGIN_MEMORY:
		return v.unpack()
	case pb.Origin_ORIGIN_FILES:
		v.savedFiles, err = os.Open(path.Join(v.spec.RestoreDir, layout.PartFiles))
	}
	initramfs := create(initramfsFile)
	defer initramfs.Close()
	return errors.Join(err, format(v.disk, v.spec.Limits.GetDiskBytes()), v.writeInitramfs(initramfs))
}

// writeInitramfs adds the agent to the kernel's modules, so that a prepared kernel outlasts an upgrade of Writ.
func (v *vm) writeInitramfs(to *os.File) error {
	modules, err := os.Open(path.Join(v.spec.Tools, vmlink.ToolInitramfs))
	if err != nil {
		return err
	}
	defer modules.Close()
	_, copyErr := io.Copy(to, modules)
	agent, agentErr := os.ReadFile(v.spec.Root + layout.GuestBinary)
	names, namesErr := os.ReadDir(v.spec.Root + layout.BinDir)
	entries := []cpio.Entry{
		{Name: layout.Dir, Mode: cpio.Dir}, {Name: layout.BinDir, Mode: cpio.Dir}, {Name: layout.GuestBinary, Mode: cpio.Program, Content: agent},
		{Name: layout.BinDir + "/" + vmlink.Init, Mode: cpio.Link, Content: []byte(layout.GuestBinary)},
	}
	for _, name := range names {
		if name.Type() == os.ModeSymlink {
			entries = append(entries, cpio.Entry{Name: layout.BinDir + "/" + name.Name(), Mode: cpio.Link, Content: []byte(layout.GuestBinary)})
		}
	}
	return errors.Join(copyErr, agentErr, namesErr, cpio.Write(to, entries))
}

func (v *vm) boot() error {
	limits := v.spec.Limits
	calls := []call{
		put("/machine-config", fields{
			"vcpu_count": min(int(math.Ceil(limits.GetCpus())), runtime.NumCPU(), maxCPUs), "mem_size_mib": limits.GetMemoryBytes() >> 20, "track_dirty_pages": true,
		}),
		put("/boot-source", fields{
			"kernel_image_path": kernelPath, "initrd_path": inside(initramfsFile), "boot_args": fmt.Sprintf("%s %s=%x", bootArgs, vmlink.NameVariable, v.name),
		}),
		put("/drives/disk", fields{"drive_id": "disk", "path_on_host": inside(diskFile), "is_root_device": false, "is_read_only": false}),
		put("/network-interfaces/eth0", fields{"iface_id": "eth0", "host_dev_name": tapName, "guest_mac": v.spec.Network.GuestMAC.String()}),
		put("/vsock", fields{"guest_cid": 3, "uds_path": inside(vmlink.Listener)}),
	}
	if v.spec.Image != "" {
		// The guest lays the image over its twin, which Linux must take for another disk.
		for _, id := range []string{"image", "twin"} {
			calls = append(calls, put("/drives/"+id, fields{"drive_id": id, "path_on_host": imagePath, "is_root_device": false, "is_read_only": true}))
		}
	}
	if err := v.api.do(append(calls, put("/actions", fields{"action_type": "InstanceStart"}))...); err != nil {
		return err
	}
	return unix.Unlinkat(int(v.dir.Fd()), initramfsFile, 0)
}

// connect has the guest start its agent, or make its restored memory safe to run.
func (v *vm) connect() error {
	if err := v.attach(nil); err != nil {
		return err
	}
	if v.spec.Origin == pb.Origin_ORIGIN_MEMORY {
		if _, err := v.order(&pb.Order{Order: &pb.Order_Revive{Revive: &pb.Revive{Kill: v.spec.Kill}}}, nil); err != nil {
			return err
		}
		return v.Thaw()
	}
	network := v.spec.Network
	launch := &pb.Launch{Image: v.spec.Image != "", Files: v.savedFiles != nil, Address: network.Guest.String(), Gateway: network.Gateway.String(), Mtu: int32(network.MTU)}
	for i, mount := range v.spec.Mounts {
		launch.Mounts = append(launch.Mounts, &pb.Mount{Source: strconv.Itoa(i), Destination: mount.GetDestination(), Writable: mount.GetWritable()})
	}
	_, err := v.order(&pb.Order{Order: &pb.Order_Launch{Launch: launch}}, v.sendSavedFiles)
	return err
}

func (v *vm) sendSavedFiles() error {
	if v.savedFiles == nil {
		return nil
	}
	defer v.savedFiles.Close()
	return v.orders.SendChunks(func(to io.Writer) error {
		_, err := io.Copy(to, v.savedFiles)
		return err
	})
}
