// Package browser drives a Chromium in the annex. It owns Chromium's debugging pipe, relays to it the
// commands of the step that holds the browser, and checks what pages do against that step's authority.
// Losing the pipe ends Chromium, and the gateway checks every request again.
package browser

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/host/driver"
)

// The relay's own codes. Denials by a step's authority have the capability package's.
const (
	CodeCommandRefused = "command_refused"
	CodeMalformed      = "malformed_request"
	CodeLimitExceeded  = "limit_exceeded"
	CodeNoStep         = "step_not_open"
	CodeUnavailable    = "browser_unavailable"
)

const (
	// maxTasks is how many requests and downloads may be being decided at once.
	maxTasks = 1024
	// freezePatience leaves time to kill a browser that cannot be frozen.
	freezePatience = 4 * time.Second
)

// Browser is the driver.Driver and the driver.Watcher.
type Browser struct {
	around driver.Surroundings
	camera *camera
	// turn is held through starting Chromium, handing it over and freezing it.
	turn      chan struct{}
	furnished bool
	holder    atomic.Pointer[holder]
	chromium  atomic.Pointer[chromium]
}

// New is the driver.New. Chromium starts when the first client connects.
func New(around driver.Surroundings) driver.Driver {
	return &Browser{around: around, camera: newCamera(), turn: make(chan struct{}, 1)}
}

// A holder is one step's time with the browser.
type holder struct {
	step    string
	ctx     context.Context
	end     context.CancelFunc
	granted atomic.Pointer[grant]
	// initial is what it had before any narrowing.
	initial capability.Authority
	// command is that of the latest client, to which the ledger puts down what pages do.
	command atomic.Pointer[string]
	// denied is the reason of its latest denial.
	denied         atomic.Pointer[string]
	clients, tasks chan struct{}

	// work grows only under mu, before ctx ends.
	mu   sync.Mutex
	work sync.WaitGroup
}

type grant struct {
	authority capability.Authority
	capability.BrowserChecker
}

// enter takes one of the places, unless there is none or the step has ended. Release waits for leave.
func (h *holder) enter(places chan struct{}) (leave func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx.Err() != nil {
		return nil
	}
	select {
	case places <- struct{}{}:
		h.work.Add(1)
		return func() { <-places; h.work.Done() }
	default:
		return nil
	}
}

// start runs a task that may wait for Chromium, and reports whether it could.
func (h *holder) start(task func()) bool {
	leave := h.enter(h.tasks)
	if leave != nil {
		go func() {
			defer leave()
			task()
		}()
	}
	return leave != nil
}

// Hold implements driver.Driver.
func (b *Browser) Hold(step string, authority capability.Authority) {
	h := b.holder.Load()
	if h == nil {
		h = &holder{step: step, initial: authority, clients: make(chan struct{}, MaxClients), tasks: make(chan struct{}, maxTasks)}
		h.ctx, h.end = context.WithCancel(context.Background())
		h.command.Store(new(string))
	}
	h.granted.Store(&grant{authority, authority.PrepareBrowser()})
	b.holder.Store(h)
}

// Release leaves Chromium frozen, or else kills it.
func (b *Browser) Release(ctx context.Context) error {
	h := b.holder.Swap(nil)
	h.mu.Lock()
	h.end()
	h.mu.Unlock()
	b.turn <- struct{}{} // whoever has it stops with the step
	defer func() { <-b.turn }()
	c := b.chromium.Load()
	wasServed := c != nil && c.serving.Swap(nil) == h
	h.work.Wait()
	if c == nil {
		return nil
	}
	if c.ctx.Err() == nil && wasServed {
		freezing, cancel := context.WithTimeout(ctx, freezePatience)
		defer cancel()
		c.previous = h
		if err := c.freeze(freezing); err != nil {
			c.fail(err)
		}
	}
	if c.ctx.Err() == nil {
		return nil
	}
	return b.discard(ctx)
}

// discard returns when nothing is left of a Chromium, its profile included.
func (b *Browser) discard(ctx context.Context) error {
	err := b.chromium.Load().kill(ctx)
	if err == nil {
		b.chromium.Store(nil)
	}
	return err
}

// prepare returns a Chromium that serves the holder. One that cannot be handed over gives way to a fresh one.
func (b *Browser) prepare(h *holder) (*chromium, error) {
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-h.ctx.Done():
	}
	if err := h.ctx.Err(); err != nil {
		return nil, err
	}
	if c := b.chromium.Load(); c != nil {
		if c.ctx.Err() == nil && (c.serving.Load() == h || c.handOver(h) == nil) {
			return c, nil
		}
		if err := b.discard(h.ctx); err != nil {
			return nil, err
		}
	}
	c := newChromium(b.around, b.camera)
	b.chromium.Store(c)
	if err := b.launch(h, c); err != nil {
		c.fail(err)
		return nil, err
	}
	return c, nil
}

// ServeHTTP speaks CDP over a WebSocket at any path, and says so where clients that were given an http URL ask.
func (b *Browser) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := b.holder.Load()
	switch {
	case h == nil || r.Context().Err() != nil:
		driver.WriteProblem(w, http.StatusForbidden, &capability.Denial{Code: CodeNoStep, Reason: "the step has ended"})
	case strings.EqualFold(r.Header.Get("Upgrade"), "websocket"):
		b.serveClient(h, w, r)
	case strings.TrimSuffix(r.URL.Path, "/") == "/json/version":
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(encode(object{"webSocketDebuggerUrl": "ws://" + r.Host + "/"})) // the caller may have gone
	default:
		driver.WriteProblem(w, http.StatusBadRequest, &capability.Denial{Code: CodeMalformed, Reason: "this is a CDP endpoint: connect to it with a WebSocket"})
	}
}

// IsOnline implements driver.Watcher.
func (b *Browser) IsOnline(step string) bool {
	_, h := b.served()
	return h != nil && h.step == step
}

// Witness implements driver.Watcher.
func (b *Browser) Witness(ctx context.Context, denied ledger.Action) ledger.Evidence {
	c, h := b.served()
	if h == nil {
		return ledger.Evidence{}
	}
	t := c.tabOf("")
	c.tell(t, "error", explain(&capability.Denial{Code: denied.Code, Reason: denied.Reason, Needs: denied.Needs}))
	return c.photograph(ctx, t, c.camera.background)
}

func (b *Browser) served() (*chromium, *holder) {
	if c := b.chromium.Load(); c != nil && c.ctx.Err() == nil {
		return c, c.serving.Load()
	}
	return nil, nil
}
