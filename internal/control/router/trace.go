package router

import (
	"context"
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/writ-sandbox/writ/internal/wire/layout"
)

type commandKey struct{}

// ForCommand has the gateway put a command's requests in the trace of ctx, if that is being recorded.
func ForCommand(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, commandKey{}, id)
}

// trace begins the span of a call to a worker, if that is a part of a trace.
func (l Link) trace(r *http.Request) trace.Span {
	ctx := r.Context()
	parent := trace.SpanFromContext(ctx)
	if !parent.IsRecording() {
		return trace.SpanFromContext(context.Background())
	}
	if command, _ := ctx.Value(commandKey{}).(string); command != "" {
		carrier := propagation.MapCarrier{}
		propagation.TraceContext{}.Inject(ctx, carrier)
		r.Header.Set(layout.TraceHeader, carrier["traceparent"]+" "+command)
	}
	_, span := parent.TracerProvider().Tracer("writ").Start(ctx, "worker "+strings.TrimPrefix(r.URL.Path, "/writ.v1."), trace.WithSpanKind(trace.SpanKindClient),
		trace.WithAttributes(
			attribute.String("writ.sandbox", l.route.Sandbox), attribute.Int64("writ.generation", l.route.Generation),
			attribute.String("writ.worker", l.route.Worker), attribute.String("writ.step", l.step),
		))
	return span
}
