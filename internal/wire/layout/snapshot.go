package layout

import "time"

// SnapshotVersion is the format of a manifest, and of the parts that it lists.
const SnapshotVersion = 1

// GVisorState names what can restore a guest's memory: gVisor's pin, and the revision of what Writ's changes add to its state.
const GVisorState = "gvisor-20260224225140.1"

// FirecrackerState is the revision of how Writ lays out a virtual machine and its parts.
const FirecrackerState = "1"

// The parts of a snapshot. The first three are memory, under the names that runsc reads.
// Of a virtual machine they are Firecracker's state, a pb.PageTable, and what is not zero in its memory and on its disk.
const (
	PartKernel    = "checkpoint.img"
	PartPageTable = "pages_meta.img"
	PartPages     = "pages.img"
	PartHost      = "host"
	PartFiles     = "files.tar"
	// PartAgent is the program that memory has mapped, which an upgrade must not replace.
	PartAgent = "agent"
)

// Where in a host's directory it finds a snapshot's parts, and where it writes them.
const (
	RestoreDir = "restore"
	SaveDir    = "save"
)

// MaxHostPart bounds PartHost.
const MaxHostPart = 32 << 20

var (
	// Parts are all of them.
	Parts = []string{PartKernel, PartPageTable, PartPages, PartHost, PartFiles, PartAgent}
	// FixedTime is when made-up files were last changed. A restore refuses a mapped file whose time differs.
	FixedTime = time.Unix(1e9, 0)
)

// MaxPart bounds any part of a snapshot of a guest with these limits.
func MaxPart(memoryBytes, diskBytes int64) int64 { return 2*(memoryBytes+diskBytes) + 1<<30 }
