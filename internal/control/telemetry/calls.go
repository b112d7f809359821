package telemetry

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/felixge/httpsnoop"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
)

// call is what a door has learnt of a request.
type call struct{ tenant, key string }

type callKey struct{}

// Watch counts, traces and logs each call by the pattern of its route, and never by its URL, which can hold a token.
func (t *Telemetry) Watch(doors http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began, seen, answer := time.Now(), &call{}, httpsnoop.Metrics{Code: http.StatusOK}
		ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
		ctx, span := t.tracer.Start(ctx, "call", trace.WithSpanKind(trace.SpanKindServer))
		r = r.WithContext(context.WithValue(ctx, callKey{}, seen))
		defer func() {
			route, took := cmp.Or(r.Pattern, "other"), time.Since(began)
			t.calls.WithLabelValues(route, strconv.Itoa(answer.Code)).Observe(took.Seconds())
			span.SetName(route)
			span.SetAttributes(attribute.Int("http.response.status_code", answer.Code), attribute.String("writ.tenant", seen.tenant), attribute.String("writ.key", seen.key))
			if answer.Code >= http.StatusInternalServerError {
				span.SetStatus(codes.Error, "")
			}
			if span.End(); t.log.Enabled(ctx, slog.LevelDebug) {
				details := []any{"route", route, "status", answer.Code, "seconds", took.Seconds(), "tenant", seen.tenant, "key_id", seen.key}
				if span.SpanContext().HasTraceID() {
					details = append(details, "trace_id", span.SpanContext().TraceID().String())
				}
				t.log.Debug("a call was answered", details...)
			}
		}()
		answer.CaptureMetrics(w, func(w http.ResponseWriter) { doors.ServeHTTP(w, r) })
	})
}

// Admitted notes whose call it is, and whether a limit has refused it.
func (t *Telemetry) Admitted(ctx context.Context, caller access.Caller, refusal error) {
	if seen, watched := ctx.Value(callKey{}).(*call); watched {
		seen.tenant, seen.key = caller.Tenant, caller.ID
	}
	if known := fault.From(refusal); known != nil {
		t.throttled.WithLabelValues(caller.Tenant, string(known.Code)).Inc()
	}
}
