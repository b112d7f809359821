package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/signing"
)

const (
	// keysMaxAge is how long a key that is no longer published can still be trusted.
	keysMaxAge = 5 * time.Minute
	// keysPause keeps made-up key IDs from turning a service against the server.
	keysPause    = 5 * time.Second
	keysTimeout  = 5 * time.Second
	keysMaxBytes = 256 << 10
)

// The cause goes to the log, since it can name addresses that a caller has no business knowing.
var errNoKeys = errors.New("the keys that tokens are checked against cannot be fetched")

// keyCache holds a server's published keys.
type keyCache struct {
	url    string
	http   *http.Client
	latest atomic.Pointer[fetchedKeys]

	// fetching guards tried. A token with a known key never waits for it.
	fetching sync.Mutex
	tried    time.Time
}

type fetchedKeys struct {
	keys signing.KeySet
	at   time.Time
}

// get returns keys that are fresh, though they may lack the one that is wanted.
func (c *keyCache) get(wanted string, now func() time.Time) (signing.KeySet, error) {
	if keys := c.fresh(now()); keys[wanted] != nil {
		return keys, nil
	}
	c.fetching.Lock()
	defer c.fetching.Unlock()
	if started := now(); started.Sub(c.tried) >= keysPause {
		if keys, err := c.fetch(); err == nil {
			c.latest.Store(&fetchedKeys{keys, started})
		} else {
			slog.Warn("cannot fetch Writ's keys", "error", err)
		}
		c.tried = now()
	}
	if keys := c.fresh(now()); keys != nil {
		return keys, nil
	}
	return nil, errNoKeys
}

func (c *keyCache) fresh(now time.Time) signing.KeySet {
	if latest := c.latest.Load(); latest != nil && now.Sub(latest.at) < keysMaxAge {
		return latest.keys
	}
	return nil
}

// fetch takes no request's context, or a caller could spoil everyone's attempt by hanging up.
func (c *keyCache) fetch() (signing.KeySet, error) {
	ctx, cancel := context.WithTimeout(context.Background(), keysTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url, nil)
	if err != nil {
		return nil, err
	}
	direct := *c.http
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := direct.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %s", response.Status)
	}
	var keys signing.KeySet
	err = json.NewDecoder(io.LimitReader(response.Body, keysMaxBytes)).Decode(&keys)
	return keys, err
}
