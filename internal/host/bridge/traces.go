package bridge

import (
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/host/gateway"
	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// traces knows the trace of each of the latest commands that have one.
type traces struct {
	mu      sync.Mutex
	parents map[string]string
	order   []string
}

func (t *traces) learn(r *http.Request) {
	parent, command, traced := strings.Cut(r.Header.Get(layout.TraceHeader), " ")
	t.mu.Lock()
	defer t.mu.Unlock()
	if !traced || t.parents[command] != "" {
		return
	}
	if t.parents == nil {
		t.parents = map[string]string{}
	}
	if t.parents[command], t.order = parent, append(t.order, command); len(t.order) > MaxCalls {
		delete(t.parents, t.order[0])
		t.order = t.order[1:]
	}
}

// noteTiming sends a request's span to the control plane by way of the journal, so a host needs no way to a collector.
func (b *Bridge) noteTiming(r gateway.Record, took time.Duration, status int) {
	b.traces.mu.Lock()
	parent := b.traces.parents[r.Owner.Command]
	b.traces.mu.Unlock()
	if parent != "" {
		b.config.Journal.Note(ledger.Observation{
			Kind: ledger.Timed, Step: r.Owner.Step, Timing: &ledger.Timing{Parent: parent, Seconds: took.Seconds(), Status: status},
			Action: ledger.Action{Command: r.Owner.Command, Method: r.Method, Host: r.Host, Port: r.Port, Path: r.Path, Code: r.Code, Credential: r.Credential},
		})
	}
}
