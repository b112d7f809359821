package vmlink_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

// lossyPair has bytes in flight, which are lost when it is closed, as a vsock's are at a snapshot.
func lossyPair() (net.Conn, net.Conn) {
	left, leftRelay := net.Pipe()
	right, rightRelay := net.Pipe()
	go io.Copy(leftRelay, rightRelay) //nolint:errcheck // it ends with a pipe
	go io.Copy(rightRelay, leftRelay) //nolint:errcheck // so too
	return left, right
}

func TestAStreamLosesAndRepeatsNothingAcrossConnections(t *testing.T) {
	broken := func() { t.Error("a detach counted as a failure") }
	host, guest := vmlink.NewStream(broken), vmlink.NewStream(broken)
	sent := make([]byte, 5<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	attach := func(hostHad, guestHad *uint64) {
		left, right := lossyPair()
		if host.Attach(left, guestHad) != nil || guest.Attach(right, hostHad) != nil {
			t.Error("cannot attach")
		}
	}
	attach(nil, nil)
	var reading sync.WaitGroup
	progress := make(chan struct{}, 1)
	for _, end := range []*vmlink.Stream{host, guest} {
		go end.Write(sent) //nolint:errcheck // it has none
		reading.Go(func() {
			for piece := range slices.Chunk(sent, 50_000) {
				got := make([]byte, len(piece))
				if _, _ = io.ReadFull(end, got); !bytes.Equal(got, piece) {
					t.Error("other bytes arrived than were sent")
					return
				}
				progress <- struct{}{}
			}
		})
	}
	go func() { reading.Wait(); close(progress) }()
	for range progress {
		attach(new(host.Detach()), new(guest.Detach()))
	}
}

func TestAStreamThatBreaksSaysSoAndRefusesAFalseCount(t *testing.T) {
	broken := make(chan struct{})
	stream := vmlink.NewStream(func() { close(broken) })
	near, far := net.Pipe()
	if stream.Attach(near, new(uint64(1))) == nil {
		t.Fatal("the peer has had more than was sent")
	}
	if err := stream.Attach(near, nil); err != nil {
		t.Fatal(err)
	}
	go stream.Read(make([]byte, 1)) //nolint:errcheck // it has none
	far.Close()
	<-broken
}
