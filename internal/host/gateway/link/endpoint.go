package link

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/fdbased"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

const (
	virtioHeaderBytes = 10
	maxGSOBytes       = 64 << 10
)

// endpoint writes as gVisor's own does, but waits for frames in Go's poller. That one waits in a system call,
// which costs a thread's wake-up for each frame, and holds up the goroutines that the last has made ready.
type endpoint struct {
	stack.LinkEndpoint
	socket  *os.File
	reading sync.WaitGroup
}

// newEndpoint takes the descriptor, also if it fails.
func newEndpoint(fd int) (*endpoint, error) {
	writer, err := fdbased.New(&fdbased.Options{
		FDs: []int{fd}, MTU: MTU, EthernetHeader: true, Address: tcpip.LinkAddress(GatewayMAC),
		RXChecksumOffload: true, GSOMaxSize: maxGSOBytes,
		// More than one would be goroutines, though it is never attached.
		ProcessorsPerChannel: 1,
	})
	err = errors.Join(err, unix.SetNonblock(fd, true))
	socket := os.NewFile(uintptr(fd), "link")
	// Only a deadline can stop the reader.
	if err = errors.Join(err, socket.SetReadDeadline(time.Time{})); err != nil {
		socket.Close()
		return nil, err
	}
	return &endpoint{LinkEndpoint: writer, socket: socket}, nil
}

// Attach starts the reader. With nil it returns once that has stopped, for good.
func (e *endpoint) Attach(to stack.NetworkDispatcher) {
	if to != nil {
		e.reading.Go(func() { e.read(to) })
		return
	}
	_ = e.socket.SetReadDeadline(time.Unix(1, 0)) // newEndpoint has tried it
	e.reading.Wait()
}

// read delivers each frame before it takes the next, so nothing queues up but in the socket.
func (e *endpoint) read(to stack.NetworkDispatcher) {
	frame := make([]byte, virtioHeaderBytes+header.EthernetMinimumSize+maxGSOBytes)
	for {
		n, err := e.socket.Read(frame)
		if err != nil && !errors.Is(err, io.EOF) { // that is only an empty frame
			return
		}
		if n > virtioHeaderBytes+header.EthernetMinimumSize {
			deliver(to, frame[virtioHeaderBytes:n])
		}
	}
}

func deliver(to stack.NetworkDispatcher, frame header.Ethernet) {
	if address := frame.DestinationAddress(); address != tcpip.LinkAddress(GatewayMAC) && !header.IsMulticastEthernetAddress(address) {
		return
	}
	packet := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(frame)})
	defer packet.DecRef()
	packet.LinkHeader().Consume(header.EthernetMinimumSize)
	packet.NetworkProtocolNumber, packet.RXChecksumValidated = frame.Type(), true
	to.DeliverNetworkPacket(frame.Type(), packet)
}
