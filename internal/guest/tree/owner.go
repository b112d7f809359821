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
	return f.findHolder(func(table string) []string { return matchingSockets(table, source, destination) })
}

// Listener finds a tree of the one step that listens on a port.
func (f *Forest) Listener(port uint16) (*Tree, error) {
	return f.findHolder(func(table string) (sockets []string) {
		const listening = "0A"
		for line := range strings.Lines(table) {
			if fields := strings.Fields(line); len(fields) > inode && fields[state] == listening && strings.HasSuffix(fields[local], fmt.Sprintf(":%04X", port)) {
				sockets = append(sockets, "socket:["+fields[inode]+"]")
			}
		}
		return sockets
	})
}

// Holder finds a tree of the one step that holds the sockets, which are named as in /proc/PID/fd.
func (f *Forest) Holder(sockets ...string) (*Tree, error) {
	var holders []*Tree
	for _, socket := range sockets {
		found := slices.DeleteFunc(f.trees(), func(t *Tree) bool { return !t.holdsSocket(socket) })
		if len(found) == 0 {
			return nil, ErrNoOwner
		}
		holders = append(holders, found...)
	}
	if len(holders) == 0 || slices.ContainsFunc(holders, func(t *Tree) bool { return t.Step != holders[0].Step }) {
		return nil, ErrNoOwner
	}
	return holders[0], nil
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

// Columns of /proc/net/tcp.
const local, remote, state, inode = 1, 2, 3, 9

// findHolder is Holder for the sockets that are picked from the kernel's tables.
func (f *Forest) findHolder(pick func(table string) []string) (*Tree, error) {
	var sockets []string
	for _, name := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		table, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		sockets = append(sockets, pick(string(table))...)
	}
	return f.Holder(sockets...)
}

func matchingSockets(table string, source, destination netip.AddrPort) (sockets []string) {
	const synSent = "02"
	// A dual-stack socket lists an IPv4 address as its last word.
	from, to := tableAddress(source), tableAddress(destination)
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) <= inode || fields[inode] == "0" || !strings.HasSuffix(fields[local], from) {
			continue
		}
		// gVisor shows no peer until the handshake is over.
		if strings.HasSuffix(fields[remote], to) || (fields[state] == synSent && strings.HasSuffix(fields[remote], ":0000")) {
			sockets = append(sockets, "socket:["+fields[inode]+"]")
		}
	}
	return sockets
}

func tableAddress(a netip.AddrPort) string {
	bytes := a.Addr().As16()
	return fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(bytes[12:]), a.Port())
}
