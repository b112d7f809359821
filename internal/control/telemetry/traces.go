package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"net/url"
	"os"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// Export sends traces by OTLP over HTTP, to a collector or else where OpenTelemetry's variables say. With neither it returns nil.
func Export(ctx context.Context, collector string, log *slog.Logger) (*sdk.TracerProvider, error) {
	var options []otlptracehttp.Option
	if collector != "" {
		parsed, err := url.Parse(collector)
		if err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
			return nil, errors.New("--traces needs a collector's URL for OTLP over HTTP, such as http://127.0.0.1:4318")
		}
		options = append(options, otlptracehttp.WithEndpointURL(parsed.JoinPath("v1", "traces").String()))
	} else if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == "" {
		return nil, nil
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("traces are being lost", "error", err) }))
	exporter, exporterErr := otlptracehttp.New(ctx, options...)
	service, serviceErr := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "writ")), resource.WithHost(), resource.WithFromEnv())
	if err := errors.Join(exporterErr, serviceErr); err != nil {
		return nil, err
	}
	return sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(service)), nil
}

// traceCommit shows a decision by the entries that record it.
func (t *Telemetry) traceCommit(ctx context.Context, began time.Time, entries []store.Recorded) {
	if !trace.SpanFromContext(ctx).IsRecording() {
		return
	}
	name := "commit"
	if len(entries) > 0 {
		name += " " + string(entries[len(entries)-1].Kind)
	}
	_, span := t.tracer.Start(ctx, name, trace.WithTimestamp(began))
	defer span.End()
	for _, e := range entries {
		span.AddEvent(string(e.Kind), trace.WithAttributes(
			attribute.String("writ.run", e.Chain), attribute.String("writ.sandbox", e.Sandbox), attribute.String("writ.step", e.Step), attribute.String("writ.code", e.Code),
		))
	}
}

// TraceGateway gives a span to each request that a sandbox's gateway has timed, under the call that ran its command.
func (t *Telemetry) TraceGateway(sandbox store.Sandbox, timed []ledger.Observation) {
	for _, seen := range timed {
		parent := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": seen.Timing.Parent})
		if !trace.SpanContextFromContext(parent).IsValid() {
			continue
		}
		began := seen.Time.Add(-time.Duration(seen.Timing.Seconds * float64(time.Second)))
		_, span := t.tracer.Start(parent, "gateway", trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(began), trace.WithAttributes(
			attribute.String("http.request.method", seen.Method), attribute.String("server.address", seen.Host), attribute.Int("server.port", seen.Port),
			attribute.String("url.path", seen.Path), attribute.Bool("writ.credential", seen.Credential), attribute.String("writ.run", sandbox.Run),
			attribute.String("writ.sandbox", sandbox.ID()), attribute.String("writ.step", seen.Step), attribute.String("writ.command", seen.Command),
		))
		switch {
		case seen.Code != "":
			span.SetAttributes(attribute.String("writ.denial", seen.Code))
			span.SetStatus(codes.Error, "denied")
		case seen.Timing.Status == 0:
			span.SetStatus(codes.Error, "the upstream did not answer")
		default:
			span.SetAttributes(attribute.Int("http.response.status_code", seen.Timing.Status))
		}
		span.End(trace.WithTimestamp(seen.Time))
	}
}
