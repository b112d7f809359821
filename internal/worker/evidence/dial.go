//go:build linux

package evidence

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/authority/identity"
)

// Sandbox is the two processes at the ends of a guest's transport.
type Sandbox struct {
	Bridge Process `json:"bridge"`
	Kernel Process `json:"kernel"`
}

// Dial connects to the bridge's socket, and verifies the peer before a byte is sent. A wrong peer is identity.ErrDeny.
func (s Sandbox) Dial(ctx context.Context, socket string) (net.Conn, error) {
	// Going through the open directory keeps a long path within what a socket address holds.
	dir, err := os.Open(filepath.Dir(socket))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	address := &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(socket)), Net: "unix"}
	conn, err := new(net.Dialer).DialUnix(ctx, "unix", nil, address)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(s.verifyPeer(conn), s.Bridge.Verify(), s.Kernel.Verify()); err != nil {
		conn.Close()
		return nil, fmt.Errorf("%w: %w", identity.ErrDeny, err)
	}
	return conn, nil
}

func (s Sandbox) verifyPeer(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var (
		peer    *unix.Ucred
		peerErr error
	)
	err = raw.Control(func(fd uintptr) { peer, peerErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err = errors.Join(err, peerErr); err != nil {
		return err
	}
	if int(peer.Pid) != s.Bridge.PID || int(peer.Uid) != os.Geteuid() {
		return fmt.Errorf("process %d of user %d is listening in the bridge's place", peer.Pid, peer.Uid)
	}
	return nil
}
