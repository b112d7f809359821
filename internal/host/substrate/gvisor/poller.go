//go:build linux

package gvisor

import (
	"reflect"
	"sync/atomic"
	"time"
	_ "unsafe" // for go:linkname

	"gvisor.dev/gvisor/pkg/hostarch"
)

// gVisor decides every 400 µs whether spinning makes system calls faster. It
// does so while idle too, which costs 3% of a core for each sandbox; without
// it they are ten times slower. So the poller is made to doze when there are none.
//
// These declarations mirror the pinned version's. restPoller checks them before it relies on them.

type latencyBuckets [80]atomic.Uint64

type fastPathState struct {
	_ [2]latencyBuckets
	_ [6]int
	_ [5]struct {
		_ [hostarch.CacheLineSize]byte
		_ uint32
	}
	_      [hostarch.CacheLineSize]byte
	decide func(*fastPathState)
}

//go:linkname fastPath gvisor.dev/gvisor/pkg/sentry/platform/systrap.fastpath
var fastPath fastPathState

//go:linkname latencies gvisor.dev/gvisor/pkg/sentry/platform/systrap.latencies
var latencies [2]latencyBuckets

//go:linkname firstDecision gvisor.dev/gvisor/pkg/sentry/platform/systrap.sentryOffStubOff
func firstDecision(*fastPathState)

// restPoller reports whether gVisor is laid out as expected. If not, it is left to poll.
func restPoller() bool {
	if reflect.ValueOf(fastPath.decide).Pointer() != reflect.ValueOf(firstDecision).Pointer() {
		return false
	}
	const longestDoze = time.Second
	var (
		decide     = fastPath.decide
		counted    uint64
		lastActive = time.Now()
		resting    func(*fastPathState)
	)
	resting = func(state *fastPathState) {
		// Meanwhile the last decision stands.
		for countLatencies() == counted {
			time.Sleep(min(time.Since(lastActive)/2, longestDoze) + time.Millisecond)
		}
		state.decide = decide
		decide(state)
		decide, state.decide = state.decide, resting
		counted, lastActive = countLatencies(), time.Now()
	}
	fastPath.decide = resting
	return true
}

func countLatencies() (count uint64) {
	for side := range latencies {
		for bucket := range latencies[side] {
			count += latencies[side][bucket].Load()
		}
	}
	return count
}
