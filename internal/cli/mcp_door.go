package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/writ-sandbox/writ/internal/cli/mcpserver"
)

const (
	mcpAddress     = "127.0.0.1:7071"
	minMCPKeyBytes = 16
)

// mcpDoor is where writ mcp serves HTTP. Its zero value stands for standard input and output.
type mcpDoor struct {
	listener net.Listener
	// key is empty if the user chose none.
	key string
}

func openMCPDoor(address string) (door mcpDoor, err error) {
	if door.key = strings.TrimSpace(os.Getenv("WRIT_MCP_KEY")); door.key != "" && len(door.key) < minMCPKeyBytes {
		return door, fmt.Errorf("WRIT_MCP_KEY must have at least %d bytes", minMCPKeyBytes)
	}
	door.listener, err = net.Listen("tcp", address)
	return door, err
}

func (a *app) serveMCP(ctx context.Context, options mcpserver.Options, door mcpDoor) error {
	server, err := mcpserver.New(ctx, options)
	if err != nil {
		return err
	}
	if door.listener == nil {
		return errors.Join(server.ServeStdio(a.Stdin, a.Stdout), server.Close())
	}
	if address, ok := door.listener.Addr().(*net.TCPAddr); ok && !address.IP.IsLoopback() {
		a.notes.Linef("writ: %s is not loopback, and the key travels unencrypted: put TLS in front of it", address)
	}
	key := cmp.Or(door.key, rand.Text())
	a.out.Linef("http://%s%s", door.listener.Addr(), mcpserver.Path)
	if door.key == "" {
		a.out.Linef("Authorization: Bearer %s", key)
	}
	return errors.Join(server.ServeStreamable(door.listener, key), server.Close())
}
