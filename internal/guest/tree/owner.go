//go:build linux

package tree

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
)

// ErrNoOwner means that no step, or more than one, holds a connection's socket.
var ErrNoOwner = errors.New("no single step holds that connection")

// Owner finds the tree that holds the guest's end of a TCP connection.
func (f *Forest) Owner(source, destination netip.AddrPort) (*Tree, error) {
	socket, err := findSocket(source, destination)
	if err != nil {
		return nil, err
	}
	var owner *Tree
	for _, t := range f.trees() {
		if !t.holdsSocket(socket) {
			continue
		}
		if owner != nil && owner.Step != t.Step {
			return nil, ErrNoOwner
		}
		owner = t
	}
	if owner == nil {
		return nil, ErrNoOwner
	}
	return owner, nil
}

func (t *Tree) holdsSocket(socket string) bool {
	g, _ := t.hold()
	defer t.Release()
	if g == nil {
		return false
	}
	pids, _ := g.processes() // a tree that cannot be read owns nothing
	return slices.ContainsFunc(pids, func(pid int) bool {
		dir := fmt.Sprintf("/proc/%d/fd/", pid)
		descriptors, _ := os.ReadDir(dir) // it may have just ended
		return slices.ContainsFunc(descriptors, func(fd os.DirEntry) bool {
			link, _ := os.Readlink(dir + fd.Name())
			return link == socket
		})
	})
}

// findSocket returns a connection's name as /proc/PID/fd gives it.
func findSocket(source, destination netip.AddrPort) (string, error) {
	const local, remote, inode = 1, 2, 9
	// A dual-stack socket lists an IPv4 address as its last word.
	from, to := tableAddress(source), tableAddress(destination)
	for _, name := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		table, err := os.ReadFile(name)
		if err != nil {
			return "", err
		}
		for line := range strings.Lines(string(table)) {
			fields := strings.Fields(line)
			if len(fields) > inode && fields[inode] != "0" && strings.HasSuffix(fields[local], from) && strings.HasSuffix(fields[remote], to) {
				return "socket:[" + fields[inode] + "]", nil
			}
		}
	}
	return "", ErrNoOwner
}

func tableAddress(a netip.AddrPort) string {
	bytes := a.Addr().As16()
	return fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(bytes[12:]), a.Port())
}
