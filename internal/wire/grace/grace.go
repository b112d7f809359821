// Package grace lets a server that is about to stop finish the calls that it has taken, and say of the rest that it has not taken them.
package grace

import (
	"bufio"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// Header marks the refusal of a call that had no effect, and can be made again elsewhere or later.
const Header = "Writ-Restarting"

// A call is waited for until it is this old. One whose answer has begun to stream may never end, and can be taken up again.
const (
	callAge   = 20 * time.Second
	streamAge = 5 * time.Second
)

const (
	// quiet is how long callers get to learn of the stop. A call that crossed the closing of its connection could not be repeated,
	// and one is likeliest just after an answer.
	quiet     = 250 * time.Millisecond
	quietWait = 4 * quiet
	poll      = 5 * time.Millisecond
)

// Period is open until End. Its zero value is ready.
type Period struct {
	mu    sync.Mutex
	ended bool
	calls map[*call]bool
	// stirred is when a call last came or was answered.
	stirred time.Time
}

// Admit serves with next until End, and then with refuse.
func (p *Period) Admit(next http.Handler, refuse http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := &call{ResponseWriter: w, began: time.Now()}
		if !p.enter(c) {
			w.Header().Set(Header, "1")
			refuse(w, r)
			return
		}
		defer p.leave(c)
		// A long poll has nothing to finish.
		c.streaming.Store(r.Method == http.MethodGet && r.URL.Query().Has("wait"))
		next.ServeHTTP(c, r)
	})
}

// Unavailable is a refusal with no body.
func Unavailable(w http.ResponseWriter, _ *http.Request) {
	w.WriteHeader(http.StatusServiceUnavailable)
}

// Refused reports whether an answer is that of a period which has ended.
func Refused(response *http.Response) bool { return response.Header.Get(Header) != "" }

// Rewound returns a request that can be sent again, or nil if its body has been used up.
func Rewound(r *http.Request) *http.Request {
	if r.Body == nil || r.Body == http.NoBody {
		return r
	}
	if r.GetBody == nil {
		return nil
	}
	body, err := r.GetBody()
	if err != nil {
		return nil
	}
	r = r.WithContext(r.Context())
	r.Body = body
	return r
}

func (p *Period) enter(c *call) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stirred = c.began; p.calls == nil {
		p.calls = map[*call]bool{}
	}
	if !p.ended {
		p.calls[c] = true
	}
	return !p.ended
}

func (p *Period) leave(c *call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.calls, c)
	p.stirred = time.Now()
}

// End refuses new calls, and returns when the connections can be cut.
func (p *Period) End() {
	p.mu.Lock()
	p.ended = true
	p.mu.Unlock()
	for p.busy() {
		time.Sleep(poll)
	}
	for began := time.Now(); !p.isQuiet() && time.Since(began) < quietWait; {
		time.Sleep(poll)
	}
}

func (p *Period) isQuiet() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.stirred) >= quiet
}

func (p *Period) busy() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.calls {
		if age := time.Since(c.began); age < streamAge || (age < callAge && !c.streaming.Load()) {
			return true
		}
	}
	return false
}

// call notices when its answer begins to stream.
type call struct {
	http.ResponseWriter
	began     time.Time
	streaming atomic.Bool
}

func (c *call) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *call) Flush() { _ = c.FlushError() }

func (c *call) FlushError() error {
	c.streaming.Store(true)
	return http.NewResponseController(c.ResponseWriter).Flush()
}

func (c *call) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	c.streaming.Store(true)
	return http.NewResponseController(c.ResponseWriter).Hijack()
}
