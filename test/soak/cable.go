//go:build linux

package main

import (
	"io"
	"net"
	"sync"
)

// cable carries TCP to one address. While it is cut nothing passes and nothing is refused, and afterwards what was sent arrives late.
type cable struct {
	net.Listener
	cut sync.RWMutex
}

func layCable(from, to string) (*cable, error) {
	listener, err := net.Listen("tcp", from)
	if err != nil {
		return nil, err
	}
	c := &cable{Listener: listener}
	go func() {
		for near, err := c.Accept(); err == nil; near, err = c.Accept() {
			go c.connect(near, to)
		}
	}()
	return c, nil
}

func (c *cable) connect(near net.Conn, to string) {
	defer near.Close()
	c.await()
	far, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	defer far.Close()
	var carrying sync.WaitGroup
	carrying.Go(func() { c.carry(near, far) })
	c.carry(far, near)
	carrying.Wait()
}

func (c *cable) carry(to, from net.Conn) {
	_, err := io.Copy(to, cabled{from, c})
	if tcp, isTCP := to.(*net.TCPConn); err != nil || !isTCP || tcp.CloseWrite() != nil {
		to.Close()
		from.Close()
	}
}

func (c *cable) await() {
	c.cut.RLock()
	defer c.cut.RUnlock()
}

type cabled struct {
	from  io.Reader
	cable *cable
}

func (c cabled) Read(p []byte) (int, error) {
	defer c.cable.await()
	return c.from.Read(p)
}
