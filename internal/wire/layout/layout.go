// Package layout is what a host and its guest agree on besides their messages.
package layout

// Writ's own place in the guest's file tree. No step can change it.
const (
	Dir         = "/.writ"
	BinDir      = Dir + "/bin"
	GuestBinary = BinDir + "/writ-guest"
	// StateDir is hidden from every step.
	StateDir = Dir + "/state"
)

// ProgramDirs hold the machine's programs. Most are links into the first.
var ProgramDirs = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"}

// TmpMarker is in the template until the agent removes it. gVisor would cover an
// empty /tmp with memory, which is outside the disk limit.
const TmpMarker = "/tmp/.writ"

// The account that commands run under unless they run as root.
const (
	UserName = "user"
	UserID   = 1000
	UserHome = "/home/user"
)

// StepHeader tells the guest which step a relayed call belongs to. The host sets it from the checked grant.
const StepHeader = "Writ-Step"

// TraceHeader tells a host which trace a command belongs to: a W3C traceparent, a space, and the command's ID. No guest gets it.
const TraceHeader = "Writ-Trace"

// MaxMessage bounds any one message to or from a guest.
const MaxMessage = 2 << 20

// StreamWindow is how much of one stream may be in flight between a host and its guest.
const StreamWindow = 512 << 10

// Limits on steps from inside, which the guest keeps and the host enforces.
const (
	// MaxInsideSteps is how many may be open or waiting at once.
	MaxInsideSteps = 32
	// MaxInsideRequest bounds a capability request.
	MaxInsideRequest = 64 << 10
)

// MarkerSize is the length of what a host sends first, and the agent repeats. Each new host after a restore sends the same.
const MarkerSize = 32

// A command's output is kept until its followers have acknowledged it.
const (
	// KeptOutput is how much is kept. OutputOverhead is counted for each piece, so that one-byte writes stay within it.
	KeptOutput     = 1 << 20
	OutputOverhead = 96
)

// ConnectPrefix, followed by a port, is the call whose bodies the agent joins to that port of the guest.
const (
	ConnectPrefix  = "/connect/"
	ConnectPattern = "POST " + ConnectPrefix + "{port}"
)

// SocketPath is that call for the abstract Unix socket that its query names.
const SocketPath = "/socket"

// EndOfLifetime is the reason that a host gives when its sandbox's time is up.
const EndOfLifetime = "its lifetime ended"
