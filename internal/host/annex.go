//go:build linux

package host

import (
	"crypto/rand"
	"fmt"
	"os"
	"path"

	"golang.org/x/sync/errgroup"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/host/bridge"
	"github.com/writ-sandbox/writ/internal/host/driver"
	"github.com/writ-sandbox/writ/internal/host/substrate"
	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// annex is a driver's guest. It starts from the template in every execution, and is in no snapshot.
type annex struct {
	kind    capability.Type
	driver  driver.New
	machine *substrate.Machine
}

// bootAll boots a sandbox's guest and its annexes side by side.
func bootAll(kind substrate.Substrate, spec substrate.Spec, wanted []string, drivers map[capability.Type]driver.New) (*substrate.Machine, []annex, error) {
	var (
		booting errgroup.Group
		machine *substrate.Machine
	)
	booting.Go(func() (err error) {
		machine, err = kind.Boot(spec)
		return err
	})
	annexes := make([]annex, len(wanted))
	for i, name := range wanted {
		a := &annexes[i]
		a.kind = capability.Type(name)
		booting.Go(func() (err error) {
			if a.driver = drivers[a.kind]; a.driver == nil {
				return fmt.Errorf("there is no driver %q", name)
			}
			own := substrate.Spec{Root: spec.Root, Image: spec.Image, Limits: spec.Limits, Network: spec.Network, Tools: spec.Tools, StateDir: path.Join(spec.StateDir, name)}
			if err = os.Mkdir(own.StateDir, 0o700); err == nil {
				a.machine, err = kind.Boot(own)
			}
			return err
		})
	}
	err := booting.Wait()
	return machine, annexes, err
}

func connectAnnexes(annexes []annex) (map[capability.Type]bridge.Annex, error) {
	connected := map[capability.Type]bridge.Annex{}
	for _, a := range annexes {
		marker := make([]byte, layout.MarkerSize)
		rand.Read(marker)
		guest, err := connectGuest(a.machine, marker)
		if err != nil {
			return nil, err
		}
		connected[a.kind] = bridge.Annex{Guest: guest, LinkFD: int(a.machine.Link.Fd()), Driver: a.driver}
	}
	return connected, nil
}
