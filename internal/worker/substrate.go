//go:build linux

package worker

import (
	"fmt"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/worker/evidence"
	"github.com/writ-sandbox/writ/internal/worker/microvm"
)

// substrate is what a worker has to know of the one that its hosts use.
type substrate struct {
	// runtime names what can restore a guest's memory, apart from the processor.
	runtime string
	// sized is set if each guest is a machine with the limit as its memory, which its own cache may fill.
	sized bool
	tools map[string]string
	// observe describes the process that a guest runs in. host is writ-host's program.
	observe func(pid int, host evidence.File, socket uint64) (evidence.Process, error)
}

func findSubstrate(name string) (substrate, error) {
	if name != identity.Firecracker {
		return substrate{runtime: layout.GVisorState, observe: evidence.Observe}, nil
	}
	kit, err := microvm.Find()
	if err != nil {
		return substrate{}, fmt.Errorf("use Firecracker: %w (writ doctor says what this machine lacks)", err)
	}
	// The state of a virtual processor is KVM's, which may change with a version of Linux.
	var system unix.Utsname
	var major, minor int
	if err = unix.Uname(&system); err == nil {
		_, err = fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor)
	}
	return substrate{
		runtime: fmt.Sprintf("firecracker-%s.%s-linux-%d.%d", kit.Version, layout.FirecrackerState, major, minor), tools: kit.Tools, sized: true,
		observe: func(pid int, _ evidence.File, socket uint64) (evidence.Process, error) {
			return evidence.ObserveVM(pid, kit.Matches, socket)
		},
	}, err
}

// groupLimits are those of all of an execution's processes together.
func (s substrate) groupLimits(request *pb.StartRequest) *pb.Limits {
	limits := proto.CloneOf(request.GetLimits())
	if s.sized && limits != nil {
		limits.MemoryBytes *= int64(1 + len(request.GetDrivers()))
	}
	return limits
}
