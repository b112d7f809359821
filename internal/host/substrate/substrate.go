// Package substrate is the boundary between a host and the kernel that runs its guest.
package substrate

import (
	"net"
	"net/netip"
	"os"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Substrate boots guests. Its processes are the host's children, and end with it.
type Substrate interface {
	// Boot runs inside the host's jail, before the host gives up its privileges.
	// It is called for a sandbox and each of its annexes at once, with a StateDir for each.
	Boot(spec Spec) (*Machine, error)
}

// Spec describes a guest. Its paths are the jail's.
type Spec struct {
	// Root is the template's file tree, with the agent in it.
	Root string
	// Image, unless it is empty, is an EROFS file that stands in for all of Root but the agent's directory.
	Image string
	// StateDir is on disk, and is the host's alone.
	StateDir string
	Mounts   []*pb.Mount
	Limits   *pb.Limits
	Network  Network
	// Origin says which of the snapshot's parts in RestoreDir the guest starts from.
	Origin     pb.Origin
	RestoreDir string
	// Kill lists the inits of the PID namespaces that must not run again after a restore.
	Kill []int32
	// Tools is the directory of the machine's files that the worker has found for this substrate.
	Tools string
}

// Freezer stops and saves a guest. It works after the host has given up its privileges.
type Freezer interface {
	Freeze() error
	Thaw() error
	// Save writes a frozen guest's memory and files to the parts that exist in dir. It leaves the files' part empty if they cannot be kept.
	Save(dir *os.Root) error
}

// Network is the guest's only link.
type Network struct {
	Guest                netip.Prefix
	Gateway              netip.Addr
	GuestMAC, GatewayMAC net.HardwareAddr
	MTU                  int
}

// Machine is a guest that is starting.
type Machine struct {
	Freezer
	// Connect, unless it is nil, must return before Control is used. It reads from the guest, so the host gives up its privileges first.
	Connect func() error
	// Control reaches the agent. It cannot be dialled again.
	Control net.Conn
	// Link is a packet socket with virtio headers at the gateway's end of the network.
	Link *os.File
	// PromptAcks is set if the guest's kernel never delays a TCP acknowledgement.
	PromptAcks bool
	// KernelPID is the process that the guest runs in.
	KernelPID int
	// BridgeSocket and KernelSocket are the inodes of sockets that the host and the kernel hold for as long as Control lasts.
	BridgeSocket, KernelSocket uint64
}
