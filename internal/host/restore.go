//go:build linux

package host

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"path"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/host/jail"
	"github.com/writ-sandbox/writ/internal/host/substrate"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// readHeritage returns what the host that took the snapshot left for this one, or a fresh start.
func readHeritage(boot *pb.Boot, spec *substrate.Spec) (*pb.HostState, error) {
	spec.Origin, spec.RestoreDir = boot.GetOrigin(), path.Join(jail.ExecutionDir, layout.RestoreDir)
	state := &pb.HostState{}
	if boot.GetOrigin() != pb.Origin_ORIGIN_MEMORY {
		state.Marker = make([]byte, layout.MarkerSize)
		rand.Read(state.Marker)
		return state, nil
	}
	data, err := os.ReadFile(path.Join(spec.RestoreDir, layout.PartHost))
	if err == nil {
		err = proto.Unmarshal(data, state)
	}
	for _, step := range state.GetSteps() {
		if step.Ended = step.GetEnded() || !slices.Contains(boot.GetKeptSteps(), step.GetStep()); step.GetEnded() && step.GetInitPid() != 0 {
			spec.Kill = append(spec.Kill, step.GetInitPid())
		}
	}
	return state, err
}

// greet sends the marker, and passes over what a restored agent was still writing to the host before.
func greet(control net.Conn, marker []byte) error {
	const maxLeftOver = 4 << 20
	if _, err := control.Write(marker); err != nil {
		return err
	}
	// No byte after the marker may be read here.
	latest := make([]byte, len(marker))
	_, err := io.ReadFull(control, latest)
	for passed := 0; err == nil && !bytes.Equal(latest, marker); {
		skip := 1
		for !bytes.HasPrefix(marker, latest[skip:]) {
			skip++
		}
		if passed += skip; passed > maxLeftOver {
			return errors.New("the guest did not greet its host")
		}
		_, err = io.ReadFull(control, latest[copy(latest, latest[skip:]):])
	}
	return err
}
