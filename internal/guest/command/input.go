//go:build linux

package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// maxWriters is how many of a command's latest writers can repeat a call.
const maxWriters = 1024

var errInputClosed = errors.New("the command's input is closed")

// writer is how far one sender's input has got.
type writer struct {
	name   string
	taken  int64
	closed bool
}

// findWriter needs the turn to write.
func (c *command) findWriter(name string) *writer {
	w := &writer{name: name}
	if at := slices.IndexFunc(c.writers, func(known *writer) bool { return known.name == name }); at >= 0 {
		w = c.writers[at]
		c.writers = slices.Delete(c.writers, at, at+1)
	}
	c.writers = append(c.writers[max(len(c.writers)-maxWriters, 0):], w)
	return w
}

func (c *command) input(ctx context.Context, request *pb.InputRequest) error {
	select {
	case c.inputTurn <- struct{}{}:
		defer func() { <-c.inputTurn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	w, data := c.findWriter(request.GetWriter()), request.GetData()
	if request.GetOffset() > w.taken {
		return fmt.Errorf("the writer's input has reached offset %d, not %d", w.taken, request.GetOffset())
	}
	data, end := data[min(w.taken-request.GetOffset(), int64(len(data))):], request.GetClose() && !w.closed
	if len(data) == 0 && !end {
		return nil
	}
	if c.streams.input.SetWriteDeadline(time.Time{}) != nil {
		return errInputClosed
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = c.streams.input.SetWriteDeadline(time.Now())
		close(interrupted)
	})
	n, err := c.writeInput(data, end)
	if !stop() {
		<-interrupted // or it would cut the next call short
	}
	w.taken, w.closed = w.taken+int64(n), w.closed || (end && err == nil)
	if err != nil {
		return cmp.Or(ctx.Err(), errInputClosed)
	}
	return nil
}

func (c *command) writeInput(data []byte, end bool) (n int, err error) {
	const endOfTransmission = 4
	if len(data) > 0 {
		n, err = c.streams.input.Write(data)
	}
	switch {
	case !end || errors.Is(err, os.ErrDeadlineExceeded):
	case !c.streams.terminal:
		c.streams.input.Close()
	case err == nil:
		_, err = c.streams.input.Write([]byte{endOfTransmission})
	}
	return n, err
}
