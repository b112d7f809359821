package eval

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/writ-sandbox/writ/client"
)

const (
	// pollWait is shorter than the time after which proxies cut an idle call.
	pollWait   = 20 * time.Second
	retryPause = 100 * time.Millisecond
)

// witness always has a call waiting at the server. So it knows of an outage that made an agent fail, and was over before the check.
type witness struct{ failures atomic.Int64 }

func (w *witness) watch(ctx context.Context, c *client.Client) {
	for ctx.Err() == nil {
		waiting, cancel := context.WithTimeout(ctx, 3*pollWait)
		_, err := c.Escalations(waiting, pollWait)
		if cancel(); err != nil {
			w.failures.Add(1)
			pause(ctx, retryPause)
		}
	}
}
