//go:build linux

package vm

import (
	"errors"
	"net"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

func connectNetwork(order *pb.Launch) error {
	loopback, loopbackErr := netlink.LinkByName("lo")
	link, linkErr := netlink.LinkByName("eth0")
	address, addressErr := netlink.ParseAddr(order.GetAddress())
	if err := errors.Join(loopbackErr, linkErr, addressErr); err != nil {
		return err
	}
	return errors.Join(
		netlink.LinkSetUp(loopback), netlink.LinkSetMTU(link, int(order.GetMtu())), netlink.AddrAdd(link, address), netlink.LinkSetUp(link),
		netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Gw: net.ParseIP(order.GetGateway())}),
	)
}

// cutConnections aborts those that led to the last gateway. A program that only waits on one would wait for ever.
func cutConnections() error {
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		sockets, err := netlink.SocketDiagTCP(family)
		if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
			return err
		}
		for _, socket := range sockets {
			if id := socket.ID; id.Destination.To4() != nil && id.DestinationPort != 0 && !id.Destination.IsLoopback() && !id.Destination.Equal(id.Source) {
				// It may have just ended.
				_ = netlink.SocketDestroy(&net.TCPAddr{IP: id.Source, Port: int(id.SourcePort)}, &net.TCPAddr{IP: id.Destination, Port: int(id.DestinationPort)})
			}
		}
	}
	return nil
}
