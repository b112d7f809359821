package uplink

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/writ-sandbox/writ/internal/wire/grace"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
)

var errRestarting = fmt.Errorf("%w: the replica is restarting", mtls.ErrUnreached)

func dialing(address string) mtls.Dial {
	return func(ctx context.Context, network, _ string) (net.Conn, error) {
		return (&net.Dialer{Timeout: 3 * time.Second}).DialContext(ctx, network, address)
	}
}

// Do makes a call, and passes it to the next replica if one has not taken it.
func (u *Uplink) Do(request *http.Request) (response *http.Response, err error) {
	first, count := u.preferred.Load(), uint32(len(u.replicas))
	for turn := first; turn != first+count && request != nil; turn, request = turn+1, grace.Rewound(request) {
		if response, err = u.replicas[turn%count].RoundTrip(request); err == nil && grace.Refused(response) {
			response.Body.Close()
			response, err = nil, errRestarting
		}
		if !errors.Is(err, mtls.ErrUnreached) {
			break
		}
		u.preferred.CompareAndSwap(turn, turn+1)
	}
	return response, err
}

// Reconnect leaves a replica that has failed for the next.
func (u *Uplink) Reconnect() {
	u.preferred.Add(1)
	u.Close()
}

// Close closes idle connections.
func (u *Uplink) Close() {
	for _, replica := range u.replicas {
		replica.CloseIdleConnections()
	}
}
