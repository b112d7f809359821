// Writ runs commands in sandboxes, serves the API, and is its command-line client.
package main

import (
	"context"
	"os"

	"github.com/writ-sandbox/writ/internal/cli"
)

// version is set with -ldflags "-X main.version=".
var version = "dev"

func main() {
	program := cli.Program{Version: version, Machine: thisMachine(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	os.Exit(program.Main(context.Background(), os.Args[1:]))
}
