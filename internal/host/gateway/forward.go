package gateway

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"sync/atomic"
)

var errBrokenUpload = errors.New("the request's body is malformed or was cut short")

// discardLog keeps errors, which can quote an upstream's bytes, out of the log.
var discardLog = log.New(io.Discard, "", 0)

// An exchange is a permitted request and its way to the upstream.
type exchange struct {
	request    request
	credential *Credential
	scheme     string
	port       int
	target     target
	transport  *http.Transport
	failure    error // of the lookup, if there is no target
}

func (ex *exchange) forward(w http.ResponseWriter, r *http.Request, relaying func(status int)) {
	upload := &uploadBody{in: r}
	upload.ended.Store(r.ContentLength == 0)
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is.
	// In full duplex, net/http cannot reuse a connection whose request was left half read.
	closeUnlessUploaded := func() {
		if r.ProtoMajor == 1 && !upload.ended.Load() {
			w.Header().Set("Connection", "close")
		}
	}
	proxy := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) { ex.rewrite(p.Out, upload) },
		ModifyResponse: func(response *http.Response) error {
			if response.StatusCode == http.StatusSwitchingProtocols &&
				(!ex.request.webSocket || !acceptsWebSocket(response, r.Header.Get("Sec-Websocket-Key"))) {
				return errNotWebSocket
			}
			// Only the gateway may speak of denials, and an offer of HTTP/3 would only lead to some.
			response.Header.Del(denialHeader)
			response.Header.Del("Alt-Svc")
			// Present but empty, these are not made up by net/http.
			w.Header()["Content-Type"], w.Header()["Date"] = nil, nil
			closeUnlessUploaded()
			relaying(response.StatusCode)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			closeUnlessUploaded()
			writeUpstreamFailure(w, err)
		},
		Transport:     ex.transport,
		BufferPool:    copyBuffers,
		FlushInterval: flushInterval,
		ErrorLog:      discardLog,
	}
	proxy.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), targetKey{}, ex.target)))
}

// rewrite runs after the hop-by-hop headers have gone, so Connection cannot remove what it sets.
func (ex *exchange) rewrite(out *http.Request, upload *uploadBody) {
	req := ex.request
	out.Host = req.hostHeader
	out.URL = &url.URL{
		Scheme:     ex.scheme,
		Host:       net.JoinHostPort(req.Host, strconv.Itoa(ex.port)),
		Opaque:     req.Path.String(), // Path and RawPath would be encoded anew.
		RawQuery:   req.query,
		ForceQuery: req.HasQuery,
	}
	if !req.webSocket {
		for _, name := range []string{"Connection", "Upgrade", "Http2-Settings"} {
			out.Header.Del(name)
		}
	}
	if ex.credential != nil {
		setCredential(out, ex.credential)
	}
	if out.Body != nil {
		upload.ReadCloser, upload.trailer = out.Body, out.Trailer
		out.Body = upload
	}
}

// An uploadBody notes the end of a request's body, and then fills in the
// trailers. Only those that were announced, and so checked, are passed on.
type uploadBody struct {
	io.ReadCloser
	in      *http.Request
	trailer http.Header
	ended   atomic.Bool
}

func (b *uploadBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		return n, errBrokenUpload
	}
	if err != nil && !b.ended.Swap(true) {
		for name := range b.trailer {
			b.trailer[name] = b.in.Trailer[name]
		}
	}
	return n, err
}
