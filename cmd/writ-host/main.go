//go:build linux

// Command writ-host runs one execution of one sandbox. A worker starts it.
package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/host"
	"github.com/writ-sandbox/writ/internal/host/driver"
	"github.com/writ-sandbox/writ/internal/host/driver/browser"
	"github.com/writ-sandbox/writ/internal/host/driver/desktop"
	"github.com/writ-sandbox/writ/internal/host/substrate"
	"github.com/writ-sandbox/writ/internal/host/substrate/firecracker"
	"github.com/writ-sandbox/writ/internal/host/substrate/gvisor"
)

func main() {
	// An idle process would hold the garbage of its start for minutes, and every sandbox has three of these.
	time.AfterFunc(3*time.Second, debug.FreeOSMemory)
	gvisor.BecomeRunsc()
	firecracker.BecomeFileServer()
	substrates := map[string]substrate.Substrate{
		identity.GVisor:      gvisor.Substrate{},
		identity.Firecracker: firecracker.Substrate{},
	}
	drivers := map[capability.Type]driver.New{
		capability.Desktop: desktop.New,
		capability.Browser: browser.New,
	}
	fmt.Fprintln(os.Stderr, host.Run(substrates, drivers))
	os.Exit(1)
}
