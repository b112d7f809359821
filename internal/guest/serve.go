//go:build linux

package guest

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"

	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// maxStreams is above all that a host sends at once, so that its own calls never queue behind relayed ones.
const maxStreams = 2048

// Serve answers the host on descriptor 0 until that connection ends. Holding it is the host's identity.
func Serve() error {
	if os.Getpid() != 1 {
		return errors.New("this program is PID 1 of a sandbox; use writ to start one")
	}
	if err := prepareSystem(); err != nil {
		return err
	}
	conn, err := net.FileConn(os.Stdin)
	if err != nil {
		return fmt.Errorf("take the control channel: %w", err)
	}

	server := &http.Server{
		Handler:   newAgent().mux,
		Protocols: new(http.Protocols),
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, MaxReadFrameSize: layout.StreamWindow,
			MaxReceiveBufferPerStream: layout.StreamWindow, MaxReceiveBufferPerConnection: maxStreams * layout.StreamWindow,
		},
	}
	server.Protocols.SetUnencryptedHTTP2(true)
	return server.Serve(listenOn(conn))
}
