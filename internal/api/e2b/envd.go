package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/wire/guard"
)

// plainJSON lets Connect carry structs. The SDKs speak only the JSON form of their messages.
type plainJSON struct{}

func (plainJSON) Name() string                          { return "json" }
func (plainJSON) Marshal(message any) ([]byte, error)   { return json.Marshal(message) }
func (plainJSON) Unmarshal(data []byte, into any) error { return json.Unmarshal(data, into) }

// A message holds a command's input, in base64.
var rpcOptions = connect.WithHandlerOptions(connect.WithCodec(plainJSON{}), connect.WithReadMaxBytes(32<<20), guard.Uncompressed)

type empty struct{}

func (d *door) envdRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /files", d.download)
	mux.HandleFunc("POST /files", d.upload)
	d.processRoutes(mux)
	d.filesystemRoutes(mux)
	d.watchRoutes(mux)
	return mux
}

func unary[Request, Answer any](d *door, mux *http.ServeMux, procedure string, handle func(context.Context, visit, *Request) (Answer, error)) {
	mux.Handle(procedure, connect.NewUnaryHandlerSimple(procedure, func(ctx context.Context, request *Request) (*Answer, error) {
		answer, err := handle(ctx, visitOf(ctx), request)
		return &answer, d.coded(err)
	}, rpcOptions))
}

// events sends a stream's messages, and after the first of them one that keeps it alive whenever the caller has asked.
type events[Message any] struct {
	stream    *connect.ServerStream[Message]
	keepalive *Message
	interval  time.Duration

	mu    sync.Mutex
	timer *time.Timer
	ended bool
}

func (e *events[Message]) send(message *Message) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ended {
		return nil
	}
	if e.timer == nil {
		e.timer = time.AfterFunc(e.interval, func() { _ = e.send(e.keepalive) }) // the next message fails too
	}
	e.timer.Reset(e.interval)
	return e.stream.Send(message)
}

func (e *events[Message]) end() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ended = true; e.timer != nil {
		e.timer.Stop()
	}
}

func streaming[Request, Message any](d *door, mux *http.ServeMux, procedure string, keepalive Message, handle func(context.Context, visit, *Request, func(*Message) error) error) {
	mux.Handle(procedure, connect.NewServerStreamHandler(procedure, func(ctx context.Context, request *connect.Request[Request], stream *connect.ServerStream[Message]) error {
		const usual = 50
		seconds, _ := strconv.ParseUint(request.Header().Get("Keepalive-Ping-Interval"), 10, 16) // it is then the usual one
		out := events[Message]{stream: stream, keepalive: &keepalive, interval: time.Duration(cmp.Or(seconds, usual)) * time.Second}
		defer out.end()
		err := handle(ctx, visitOf(ctx), request.Msg, out.send)
		if deadline, limited := ctx.Deadline(); err != nil && limited && !time.Now().Before(deadline) {
			err = context.DeadlineExceeded
		}
		return d.coded(err)
	}, rpcOptions))
}
