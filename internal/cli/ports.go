package cli

import (
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
)

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port from 1 to 65535", text)
	}
	return int(port), nil
}

func (a *app) portCommand() *cobra.Command {
	var (
		public, private bool
		ttl             time.Duration
	)
	command := a.remote("port SANDBOX PORT", "Print a URL for a server in a sandbox, with a token unless it is public", func(ctx context.Context, c *client.Client, args []string) error {
		number, err := parsePort(args[1])
		if err != nil {
			return err
		}
		port, err := c.ServicePort(ctx, args[0], number)
		if err == nil && (public || private) {
			port, err = c.SharePort(ctx, args[0], number, client.Sharing{Public: public})
		}
		if err != nil {
			return err
		}
		if port.Public || private {
			a.print(port, port.URL)
			return nil
		}
		token, err := c.CreatePortToken(ctx, args[0], number, client.PortTokenRequest{TTLSeconds: int(math.Ceil(ttl.Seconds()))})
		if err == nil {
			a.print(token, token.URL)
		}
		return err
	})
	command.Flags().BoolVar(&public, "public", false, "let anybody reach it")
	command.Flags().BoolVar(&private, "private", false, "undo --public")
	command.Flags().Var(flagValue(&ttl, "DURATION", parseDuration), "ttl", "how long the token lasts (default 1h)")
	command.MarkFlagsMutuallyExclusive("public", "private", "ttl")
	return command
}

func (a *app) forwardCommand() *cobra.Command {
	command := a.remote("forward SANDBOX PORT", "Pass TCP connections from this machine's loopback to a port of a sandbox", a.forward)
	command.Long = command.Short + ".\n\nPORT may be LOCAL:PORT, where a LOCAL of 0 takes any free one. A connection closes when the sandbox pauses or moves."
	return command
}

func (a *app) forward(ctx context.Context, c *client.Client, args []string) error {
	local, remote, differ := strings.Cut(args[1], ":")
	if !differ {
		remote = local
	}
	port, err := parsePort(remote)
	if err == nil && local != "0" {
		_, err = parsePort(local)
	}
	if err == nil {
		_, err = c.Sandbox(ctx, args[0])
	}
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", local))
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, func() { listener.Close() })
	a.print(map[string]string{"address": listener.Addr().String()}, fmt.Sprintf("Forwarding %s to port %d of %s", listener.Addr(), port, args[0]))
	var reporting sync.Mutex
	for {
		conn, err := listener.Accept()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			if guest, err := c.DialPort(ctx, args[0], port); err == nil {
				join(conn.(client.PortConn), guest) //nolint:forcetypeassert // it is TCP's
			} else {
				reporting.Lock()
				defer reporting.Unlock()
				a.report(err)
			}
		}()
	}
}

// join copies both ways until both have ended, or either fails.
func join(a, b client.PortConn) {
	defer b.Close()
	ended := make(chan error, 2)
	for _, way := range [][2]client.PortConn{{a, b}, {b, a}} {
		go func() {
			_, err := io.Copy(way[0], way[1])
			_ = way[0].CloseWrite() // it may have closed altogether
			ended <- err
		}()
	}
	if <-ended == nil {
		<-ended
	}
}
