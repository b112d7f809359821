package gateway

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/writ-sandbox/writ/internal/authority/arguments"
	"github.com/writ-sandbox/writ/internal/authority/capability"
)

var (
	errBodyNotRead   = errors.New("the body was not read")
	errWebSocketBody = errors.New("a WebSocket's messages cannot be checked")
)

// describeBody says what the headers do of a body, which it leaves unread.
func describeBody(r *http.Request, webSocket bool) arguments.Body {
	var body arguments.Body
	switch {
	case webSocket:
		body.Unread = errWebSocketBody
	case r.ContentLength > arguments.MaxBodyBytes:
		body.Unread = arguments.ErrTooLarge
	case r.ContentLength != 0:
		body.Unread = errBodyNotRead
	}
	// Named in Connection, the header would not reach the upstream.
	dropped := httpguts.HeaderValuesContainsToken(r.Header["Connection"], "Content-Type")
	typed := false
	for name, values := range r.Header {
		switch foldHeader(name) {
		case "content-type":
			body.ContentTypes = append(body.ContentTypes, values...)
			typed = typed || strings.EqualFold(name, "Content-Type")
		case "content-encoding":
			body.Encoded = true
		}
	}
	if dropped || !typed {
		body.ContentTypes = nil
	}
	return body
}

// An inspection asks about one request, and reads its body only if the answer depends on it.
type inspection struct {
	gateway   *Gateway
	w         http.ResponseWriter
	r         *http.Request
	request   *capability.HTTPRequest
	webSocket bool
	// buffered is this request's share of MaxBufferedBytes.
	buffered int64
	start    []byte // what has been read of the body
}

func (in *inspection) ask(granted *grant) (capability.Permit, *capability.Denial) {
	if len(in.request.Body.Bytes) > 0 {
		// Parsed, a body is many times its size.
		in.gateway.parsers <- struct{}{}
		defer in.gateway.parsers.give()
	}
	if granted.actions != nil {
		return in.askAsBrowser(granted)
	}
	return granted.CheckHTTP(*in.request)
}

func (in *inspection) readAndAsk(granted *grant) (capability.Permit, *capability.Denial) {
	permit, denial := in.ask(granted)
	settled := denial == nil && len(permit.Limited) == 0
	if settled || !errors.Is(in.request.Body.Unread, errBodyNotRead) || !granted.ReadsBody(*in.request) {
		return permit, denial
	}
	if denial := in.readBody(); denial != nil {
		return capability.Permit{}, denial
	}
	in.readMessage()
	return in.ask(granted)
}

// readBody leaves the request able to yield its whole body again.
func (in *inspection) readBody() *capability.Denial {
	r, size := in.r, in.r.ContentLength
	if size < 0 {
		size = arguments.MaxBodyBytes + 1
	}
	if in.reserve(size) > MaxBufferedBytes {
		in.release()
		return overLimit(MaxBufferedBytes, "bytes of bodies held for checking")
	}
	announced := maps.Clone(r.Trailer)
	control := http.NewResponseController(in.w)
	_ = control.SetReadDeadline(time.Now().Add(BodyTimeout))
	data, err := io.ReadAll(io.LimitReader(r.Body, arguments.MaxBodyBytes+1))
	if err != nil {
		return deny(CodeMalformedRequest, errBrokenUpload.Error())
	}
	_ = control.SetReadDeadline(time.Time{})
	in.reserve(int64(len(data)) - size)
	// Only the announced trailers were checked.
	maps.DeleteFunc(r.Trailer, func(name string, _ []string) bool {
		_, isAnnounced := announced[name]
		return !isAnnounced
	})
	if len(data) > arguments.MaxBodyBytes {
		in.request.Body.Unread = arguments.ErrTooLarge
	} else {
		in.request.Body.Bytes, in.request.Body.Unread = data, nil
	}
	in.start = data
	return nil
}

func (in *inspection) reserve(size int64) (total int64) {
	in.buffered += size
	return in.gateway.bufferedBytes.Add(size)
}

func (in *inspection) release() { in.reserve(-in.buffered) }

// body returns the whole body, and its length, or -1 if that is not yet known.
func (in *inspection) body() (io.Reader, int64) {
	if in.request.Body.Unread == nil {
		return bytes.NewReader(in.start), int64(len(in.start))
	}
	return io.MultiReader(bytes.NewReader(in.start), in.r.Body), in.r.ContentLength
}
