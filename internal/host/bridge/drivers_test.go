package bridge

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/host/driver"
	"github.com/writ-sandbox/writ/internal/host/gateway"
)

type countingDriver struct{ actions atomic.Int32 }

func (d *countingDriver) ServeHTTP(http.ResponseWriter, *http.Request) { d.actions.Add(1) }
func (d *countingDriver) Hold(string, capability.Authority)            {}
func (d *countingDriver) Release(context.Context) error                { return nil }

func TestW10ADriverTakesNoActionWithoutTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		renewed, counted := make(chan struct{}), &countingDriver{}
		b := &Bridge{door: door{awaitLease: func(context.Context) error { <-renewed; return nil }}}
		all := seats{capability.Desktop: driver.NewSeat(capability.Desktop, func(driver.Surroundings) driver.Driver { return counted }, driver.Surroundings{})}
		b.steps.Store(&steps{seats: all})
		if err := all[capability.Desktop].Take(t.Context(), "step", capability.Authority{}); err != nil {
			t.Fatal(err)
		}
		defer all.cut("step")
		near, far := net.Pipe()
		go b.drive(t.Context(), capability.Desktop, gateway.Owner{Step: "step"}, far)
		fmt.Fprint(near, "POST / HTTP/1.1\r\nHost: desktop.writ\r\n\r\n")
		if synctest.Wait(); counted.actions.Load() != 0 {
			t.Error("the driver acted while the lease had run out")
		}
		close(renewed)
		if _, err := http.ReadResponse(bufio.NewReader(near), nil); err != nil || counted.actions.Load() != 1 {
			t.Errorf("the action did not go ahead with the lease: %v", err)
		}
	})
}
