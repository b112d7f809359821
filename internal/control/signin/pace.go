package signin

import (
	"sync"
	"time"

	"github.com/writ-sandbox/writ/internal/control/fault"
)

// Anybody can make the server call the provider, so that is paced, for each address apart.
const (
	callsPerWindow = 60
	window         = 10 * time.Second
)

type pace struct {
	mu    sync.Mutex
	began time.Time
	calls map[string]int
}

func (p *pace) admit(address string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.began) > window {
		p.began, p.calls = time.Now(), map[string]int{}
	}
	if p.calls[address]++; p.calls[address] > callsPerWindow {
		return &fault.Error{Code: fault.RateLimited, Detail: "too many sign-ins have come from this address", RetryAfter: window - time.Since(p.began)}
	}
	return nil
}
