//go:build linux

// Command runsc is gVisor's own, unchanged, at the version that Writ is built with. The benchmarks compare against it.
package main

import "gvisor.dev/gvisor/runsc/cli/maincli"

func main() { maincli.Main() }
