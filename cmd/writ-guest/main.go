//go:build linux

// Command writ-guest is PID 1 of every sandbox, and its sudo and writ.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/writ-sandbox/writ/internal/guest"
	"github.com/writ-sandbox/writ/internal/guest/display"
	"github.com/writ-sandbox/writ/internal/guest/layer"
	"github.com/writ-sandbox/writ/internal/guest/piped"
	"github.com/writ-sandbox/writ/internal/guest/steprun"
	"github.com/writ-sandbox/writ/internal/guest/sudo"
	"github.com/writ-sandbox/writ/internal/guest/vm"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/screen"
	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

// The first thread speaks for the process in /proc, so no step's goroutine may take it into a namespace.
func init() { runtime.LockOSThread() }

func main() {
	name, run := filepath.Base(os.Args[0]), guest.Serve
	switch name {
	case "writ":
		os.Exit(steprun.Main(os.Args[1:]))
	case layout.LayerTool:
		run = func() error {
			err := layer.Run(os.Args[1:])
			if err == nil {
				os.Exit(0)
			}
			return err
		}
	case layout.PipeTool:
		run = func() error { return piped.Run(os.Args[1:]) }
	case screen.Tool:
		run = display.Run
	case vmlink.Init:
		run = vm.Run
	case "sudo":
		run = func() error { return sudo.Run(os.Args[1:]) }
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", name, run())
	os.Exit(1)
}
