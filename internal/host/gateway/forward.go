package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptrace"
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
	use        *use
	inspection *inspection
	request    request
	body       io.Reader
	credential *Credential
	scheme     string
	port       int
	target     target
	transport  *http.Transport
	failure    error // of the lookup, if there is no target
}

func (ex *exchange) forward(w http.ResponseWriter, r *http.Request, relaying func(status int)) {
	upload := &uploadBody{Reader: ex.body, in: r, use: ex.use}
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
			if err := ex.filterTools(response); err != nil {
				return err
			}
			// Only the gateway may speak of denials, and an offer of HTTP/3 would only lead to some.
			response.Header.Del(denialHeader)
			response.Header.Del("Alt-Svc")
			ex.withholdLogin(response.Header)
			// Present but empty, these are not made up by net/http.
			w.Header()["Content-Type"], w.Header()["Date"] = nil, nil
			closeUnlessUploaded()
			relaying(response.StatusCode)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if errors.Is(err, errFiltered) {
				ex.use.resetAsFiltered()
				return
			}
			closeUnlessUploaded()
			if denial := ex.use.streamRefusal(); denial != nil {
				writeDenial(w, denial, ex.request.MCP.ID)
				return
			}
			writeUpstreamFailure(w, err)
		},
		Transport:     ex.transport,
		BufferPool:    copyBuffers,
		FlushInterval: flushInterval,
		ErrorLog:      discardLog,
	}
	if ex.request.webSocket {
		w = meteredUpgrade{w, ex.use}
	}
	ctx := httptrace.WithClientTrace(context.WithValue(ex.use.ctx, targetKey{}, ex.target), ex.trace())
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

// trace lets a cut reset an HTTP/1 upstream, where cancelling would leave the kernel delivering what it has buffered.
func (ex *exchange) trace() *httptrace.ClientTrace {
	var sent atomic.Bool
	return &httptrace.ClientTrace{
		WroteHeaders: func() { sent.Store(true) },
		GotConn: func(info httptrace.GotConnInfo) {
			// net/http sends a request with no body again when a reused connection breaks, though the upstream may have acted on it.
			if sent.Swap(false) && !ex.use.payAgain() {
				ex.use.Reset()
			}
			conn, shared := info.Conn, ex.transport.Protocols.UnencryptedHTTP2()
			if secured, ok := conn.(*tls.Conn); ok {
				conn, shared = secured.NetConn(), secured.ConnectionState().NegotiatedProtocol == "h2"
			}
			if upstream, ok := conn.(*upstreamConn); ok {
				ex.use.connectedTo(upstream)
				if !shared {
					ex.use.occupy(upstream)
				}
			}
		},
		PutIdleConn: func(error) { ex.use.occupy(nil) },
	}
}

// rewrite runs after the hop-by-hop headers have gone, so Connection cannot remove what it sets.
func (ex *exchange) rewrite(out *http.Request, upload *uploadBody) {
	req := ex.request
	out.Host = req.hostHeader
	out.URL = &url.URL{
		Scheme:     ex.scheme,
		Host:       net.JoinHostPort(req.Host, strconv.Itoa(ex.port)),
		Opaque:     req.Path.String(), // Path and RawPath would be encoded anew.
		RawQuery:   req.Query,
		ForceQuery: req.HasQuery,
	}
	if !req.webSocket {
		for _, name := range []string{"Connection", "Upgrade", "Http2-Settings"} {
			out.Header.Del(name)
		}
	}
	for name, value := range req.headers {
		setHeader(out, name, value)
	}
	if ex.filtersTools() {
		out.Header.Set("Accept-Encoding", "identity")
	}
	if ex.isLoginCookie() {
		setHeader(out, cookieHeader, withLogin(out.Header, ex.credential.Value))
	} else if ex.credential != nil {
		setHeader(out, ex.credential.Header, ex.credential.Value)
	}
	if out.Body != nil {
		upload.trailer, out.Body = out.Trailer, io.NopCloser(upload)
	}
}

// An uploadBody notes the end of a request's body, and then pays for and fills in the
// trailers. Only those that were announced, and so checked, are passed on.
type uploadBody struct {
	io.Reader
	use     *use
	in      *http.Request
	trailer http.Header
	ended   atomic.Bool
}

func (b *uploadBody) Read(p []byte) (int, error) {
	// The transport can outlive the handler, after which the body must not be touched.
	if err := b.use.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := b.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		return n, errBrokenUpload
	}
	if err != nil && !b.ended.Swap(true) {
		for name := range b.trailer {
			b.trailer[name] = b.in.Trailer[name]
		}
		if err := b.use.payForStream(fieldBytes(b.trailer)); err != nil {
			clear(b.trailer)
			return 0, err
		}
	}
	return n, err
}
