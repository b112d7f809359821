// Package telemetry is a replica's metrics, traces and log of calls. None of them holds a secret, a header or a query string.
package telemetry

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/writ-sandbox/writ/internal/control/store"
)

const tenantLabel = "tenant"

// latencies are in seconds, from a commit to a slow start.
var latencies = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}

// Telemetry is safe for concurrent use.
type Telemetry struct {
	store    *store.Store
	log      *slog.Logger
	tracer   trace.Tracer
	registry *prometheus.Registry
	// named puts writ_ before each name.
	named prometheus.Registerer

	decisions, stepEnds, uses, denials, gaps, starts, endings, acts, throttled *prometheus.CounterVec
	calls                                                                      *prometheus.HistogramVec
	writes                                                                     prometheus.Histogram

	mu sync.Mutex
	// tenants are those of the latest runs, and words the labels that hosts have had a say in.
	tenants map[string]string
	words   map[string]bool
}

// New watches a store's writes. Without a provider there are no traces.
func New(db *store.Store, traces trace.TracerProvider, log *slog.Logger) *Telemetry {
	if traces == nil {
		traces = noop.NewTracerProvider()
	}
	t := &Telemetry{store: db, log: log, tracer: traces.Tracer("writ"), registry: prometheus.NewRegistry(), tenants: map[string]string{}, words: map[string]bool{}}
	t.named = prometheus.WrapRegistererWithPrefix("writ_", t.registry)
	t.decisions = t.counter("decisions_total", "Answers to requests for steps.", "outcome", "code")
	t.stepEnds = t.counter("steps_ended_total", "Steps that have ended.", "how")
	t.uses = t.counter("uses_total", "Actions that a gateway or a driver has let through.", "protocol")
	t.denials = t.counter("denials_total", "Actions that a gateway, a driver or the file API has refused.", "protocol", "code")
	t.gaps = t.counter("ledger_gaps_total", "Places where a ledger may lack uses and denials.")
	t.starts = t.counter("executions_started_total", "Executions that have been placed.", "reason")
	t.endings = t.counter("executions_ended_total", "Executions that have ended.", "how")
	t.acts = t.counter("admin_acts_total", "Entries of the administrative ledger.", "kind")
	t.throttled = t.counter("calls_throttled_total", "Calls that were refused for a rate limit or overload.", "code")
	t.calls = prometheus.NewHistogramVec(
		prometheus.HistogramOpts{Name: "call_duration_seconds", Help: "Calls to the API, until their answers ended.", Buckets: latencies}, []string{"route", "status"})
	t.writes = prometheus.NewHistogram(prometheus.HistogramOpts{Name: "database_write_duration_seconds", Help: "Commits, with the wait for their turn.", Buckets: latencies})
	t.named.MustRegister(t.calls, t.writes, census{db}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	db.Committed = t.committed
	return t
}

func (t *Telemetry) counter(name, help string, labels ...string) *prometheus.CounterVec {
	counter := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{tenantLabel}, labels...))
	t.named.MustRegister(counter)
	return counter
}

// Count publishes a count that only rises.
func (t *Telemetry) Count(name, help string, read func() int64) {
	t.named.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(read()) }))
}

// Gauge publishes one that also falls.
func (t *Telemetry) Gauge(name, help string, read func() int64) {
	t.named.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) }))
}

func (t *Telemetry) committed(ctx context.Context, began time.Time, entries []store.Recorded) {
	t.writes.Observe(time.Since(began).Seconds())
	for _, recorded := range entries {
		t.count(t.tenantOf(ctx, recorded), recorded)
	}
	t.traceCommit(ctx, began, entries)
}
