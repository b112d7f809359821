//go:build linux

package gvisor

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"net"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/host/substrate"
)

const linkBuffer = 4 << 20

// makeLink makes a veth pair in the calling thread's network namespace. runsc
// takes the end that has an address. The other has none, and ends in the packet socket returned.
func makeLink(network substrate.Network) (*os.File, error) {
	if err := os.WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", []byte("1"), 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	guest := &netlink.Veth{
		LinkAttrs: netlink.LinkAttrs{Name: "eth0", MTU: network.MTU, HardwareAddr: network.GuestMAC, TxQLen: -1},
		PeerName:  "gw0", PeerHardwareAddr: network.GatewayMAC, PeerTxQLen: -1,
	}
	if err := handle.LinkAdd(guest); err != nil {
		return nil, err
	}
	gateway, err := handle.LinkByName(guest.PeerName)
	if err != nil {
		return nil, err
	}
	const loopbackIndex = 1
	address := &net.IPNet{IP: network.Guest.Addr().AsSlice(), Mask: net.CIDRMask(network.Guest.Bits(), 32)}
	err = errors.Join(
		handle.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}}),
		handle.LinkSetUp(gateway), handle.LinkSetUp(guest), handle.AddrAdd(guest, &netlink.Addr{IPNet: address}),
		handle.RouteAdd(&netlink.Route{LinkIndex: guest.Index, Gw: network.Gateway.AsSlice()}),
	)
	if err != nil {
		return nil, err
	}
	return openPacketSocket(gateway.Attrs().Index)
}

func openPacketSocket(device int) (*os.File, error) {
	// Without a protocol the socket hears nothing yet, so these settings need not wait for the kernel's readers.
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	// Only root may exceed the machine's ceiling for buffers.
	receive, send := unix.SO_RCVBUFFORCE, unix.SO_SNDBUFFORCE
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, receive, linkBuffer) != nil {
		receive, send = unix.SO_RCVBUF, unix.SO_SNDBUF
	}
	return os.NewFile(uintptr(fd), "link"), errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_VNET_HDR, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, receive, linkBuffer), unix.SetsockoptInt(fd, unix.SOL_SOCKET, send, linkBuffer),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: device}),
	)
}
