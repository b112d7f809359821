package relay

import (
	"context"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestSuspensionHoldsBothDirections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var passed atomic.Int32
		g := NewGate()
		g.Suspend(t.Context(), func(context.Context, string) {
			go func() { _, _ = g.Writer(io.Discard).Write([]byte("x")); passed.Add(1) }()
			go func() { _, _ = g.reader(strings.NewReader("x")).Read(make([]byte, 1)); passed.Add(1) }()
			if synctest.Wait(); passed.Load() != 0 {
				t.Error("something passed during the suspension")
			}
		})
		if synctest.Wait(); passed.Load() != 2 {
			t.Error("the relay did not resume")
		}
	})
}

func TestSuspensionWaitsForAWriteUntilTheCommandEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGate()
		unread, stuck := io.Pipe()
		defer unread.Close()
		go func() { _, _ = g.Writer(stuck).Write([]byte("x")) }()
		synctest.Wait()
		suspended := make(chan bool)
		go func() { suspended <- g.Suspend(t.Context(), func(context.Context, string) {}) }()
		synctest.Wait()
		if g.interrupt(true); <-suspended {
			t.Error("it was suspended during a write")
		}
	})
}
