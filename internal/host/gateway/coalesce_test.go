package gateway

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"strconv"
	"testing"
)

func TestNoPartOfABurstWaitsForMore(t *testing.T) {
	sizes := []int{1, 16 << 10, 32 << 10, 100, 16<<10 + 1, 64 << 10, 1 << 20, 48 << 10}
	data := make([]byte, 1<<20)
	rand.Read(data)
	for _, coalescing := range []bool{true, false} {
		t.Run(strconv.FormatBool(coalescing), func(t *testing.T) {
			w := newWorld(t, func(c *Config) { c.PromptAcks = coalescing })
			w.open("tcp db.test:5432")
			w.serveTCP(5432, func(conn *net.TCPConn) {
				for _, size := range sizes {
					// The guest finds what is missing.
					_, _ = conn.Read(make([]byte, 1))
					_, _ = conn.Write(data[:size])
				}
			})
			conn := w.connect("db.test:5432")
			for _, size := range sizes {
				must(conn.Write([]byte{0}))
				got := make([]byte, size)
				must(io.ReadFull(conn, got))
				equal(t, "whole", bytes.Equal(got, data[:size]), true)
			}
			equal(t, "bytes before the end", len(must(io.ReadAll(conn))), 0)
		})
	}
}
