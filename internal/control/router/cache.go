package router

import (
	"sync"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/control/store"
)

const (
	// cacheLifetime is how long one authorisation of a caller for a sandbox is good for.
	cacheLifetime = 10 * time.Second
	maxCached     = 16384
)

// user is a key and a sandbox that it may use.
type user struct{ key, sandbox string }

type cached struct {
	sandbox store.Sandbox
	expires time.Time
}

// cache has the routes of running sandboxes. A stale one is safe to try, since its receiver compares.
type cache struct {
	mu      sync.Mutex
	entries map[user]cached
}

// cacheable leaves out pods. One goes with its execution, so nothing would be there to refuse a stale route.
func cacheable(sandbox store.Sandbox) bool {
	return sandbox.State == store.Running && sandbox.Route.Pod == ""
}

func (c *cache) get(u user, now time.Time) (store.Sandbox, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.entries[u]
	return entry.sandbox, now.Before(entry.expires)
}

func (c *cache) put(u user, sandbox store.Sandbox, authorised time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil || len(c.entries) >= maxCached {
		c.entries = map[user]cached{}
	}
	if cacheable(sandbox) && sandbox.Turn >= c.entries[u].sandbox.Turn {
		c.entries[u] = cached{sandbox, authorised.Add(cacheLifetime)}
	}
}

// repair replaces an entry only if it still holds the rejected route, and never renews its authorisation.
func (c *cache) repair(u user, rejected identity.Route, current store.Sandbox) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch entry := c.entries[u]; {
	case entry.sandbox.Route != rejected:
	case cacheable(current):
		c.entries[u] = cached{current, entry.expires}
	default:
		delete(c.entries, u)
	}
}
