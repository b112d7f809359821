//go:build linux

// Command writ-host runs one execution of one sandbox. A worker starts it.
package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/writ-sandbox/writ/internal/host"
	"github.com/writ-sandbox/writ/internal/host/substrate"
	"github.com/writ-sandbox/writ/internal/host/substrate/gvisor"
)

func main() {
	// An idle process would hold the garbage of its start for minutes, and every sandbox has three of these.
	time.AfterFunc(3*time.Second, debug.FreeOSMemory)
	gvisor.BecomeRunsc()
	fmt.Fprintln(os.Stderr, host.Run(map[string]substrate.Substrate{gvisor.Name: gvisor.Substrate{}}))
	os.Exit(1)
}
