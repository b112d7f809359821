//go:build linux

package gvisor

import (
	"errors"
	"net"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/host/substrate"
)

// makeLink moves the calling thread to a new network namespace that has the guest's
// end of a veth pair, for runsc to take. The other end is alone in a namespace that
// only the returned packet socket keeps alive. Neither has a way to the machine's network.
func makeLink(network substrate.Network) (*os.File, error) {
	gatewaySide, err := substrate.EnterNewNetwork()
	if err != nil {
		return nil, err
	}
	defer gatewaySide.Close()
	gatewayNamespace, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return nil, err
	}
	defer gatewayNamespace.Close()
	// Without a protocol the socket hears nothing until it is bound.
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	guestSide, err := substrate.EnterNewNetwork()
	if err != nil {
		return nil, err
	}
	defer guestSide.Close()

	guest := &netlink.Veth{
		LinkAttrs: netlink.LinkAttrs{Name: "eth0", MTU: network.MTU, HardwareAddr: network.GuestMAC, TxQLen: -1},
		PeerName:  "gw0", PeerHardwareAddr: network.GatewayMAC, PeerTxQLen: -1, PeerNamespace: netlink.NsFd(gatewayNamespace.Fd()),
	}
	if err := guestSide.LinkAdd(guest); err != nil {
		return nil, err
	}
	gateway, err := gatewaySide.LinkByName(guest.PeerName)
	if err != nil {
		return nil, err
	}
	const loopbackIndex = 1
	address := &net.IPNet{IP: network.Guest.Addr().AsSlice(), Mask: net.CIDRMask(network.Guest.Bits(), 32)}
	return os.NewFile(uintptr(socket), "link"), errors.Join(
		guestSide.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}}),
		gatewaySide.LinkSetUp(gateway), guestSide.LinkSetUp(guest), guestSide.AddrAdd(guest, &netlink.Addr{IPNet: address}),
		guestSide.RouteAdd(&netlink.Route{LinkIndex: guest.Index, Gw: network.Gateway.AsSlice()}),
		substrate.BindPacketSocket(socket, gateway.Attrs().Index),
	)
}
