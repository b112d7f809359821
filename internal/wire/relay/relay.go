// Package relay passes a checked call one hop further, without reading its messages.
package relay

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"sync"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/wire/guard"
)

// Quiet is the error log of servers and proxies whose peers could fill a real one.
var Quiet = log.New(io.Discard, "", 0)

// Hop is where a call goes next.
type Hop struct {
	Transport http.RoundTripper
	// Header holds all that is sent besides the call's content type and timeout.
	Header http.Header
	// Trusted is set if the next receiver is a host, whose verdict is passed back. A guest has none.
	Trusted bool
}

// Forward relays the call. Of the answer's headers only the content type passes.
func Forward(w http.ResponseWriter, r *http.Request, hop Hop) {
	proxy := httputil.ReverseProxy{
		Transport: FinalAnswerOnly{hop.Transport}, BufferPool: &buffers, ErrorLog: Quiet,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.Host = "http", "next", ""
			p.Out.Header = copyHeaders(hop.Header, p.In.Header, "Content-Type", "Connect-Protocol-Version", "Connect-Timeout-Ms")
			p.Out.Header.Set("Accept-Encoding", "identity")
		},
		ModifyResponse: func(response *http.Response) error {
			if verdict := guard.Verdict(response); verdict != nil && hop.Trusted {
				return verdict
			}
			response.Header = copyHeaders(http.Header{}, response.Header, "Content-Type")
			return nil
		},
		ErrorHandler: Reject,
	}
	proxy.ServeHTTP(w, r)
}

// Reject answers a call that could not be passed on, with a verdict if that was the cause.
func Reject(w http.ResponseWriter, r *http.Request, err error) {
	if errors.Is(err, identity.ErrDeny) || errors.Is(err, identity.ErrRefreshRoute) {
		guard.Refuse(w, err)
		return
	}
	Fail(w, r, connect.CodeUnavailable, err)
}

// Fail answers a call with an error in the call's own protocol.
func Fail(w http.ResponseWriter, r *http.Request, code connect.Code, err error) {
	_ = connect.NewErrorWriter().Write(w, r, connect.NewError(code, err)) // the caller may have gone
}

func copyHeaders(to, from http.Header, names ...string) http.Header {
	for _, name := range names {
		if value := from.Get(name); value != "" {
			to.Set(name, value)
		}
	}
	return to
}

// FinalAnswerOnly drops 1xx answers and trailers.
type FinalAnswerOnly struct{ http.RoundTripper }

// RoundTrip implements http.RoundTripper.
func (t FinalAnswerOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(r.WithContext(withoutInterimAnswers{r.Context()}))
	if err != nil {
		return nil, err
	}
	// The transport fills in the original's trailers at the end of the body.
	final := *response
	final.Trailer = nil
	return &final, nil
}

// withoutInterimAnswers hides the proxy's trace hook, which would pass on 1xx answers with all their headers.
type withoutInterimAnswers struct{ context.Context }

func (c withoutInterimAnswers) Value(key any) any {
	value := c.Context.Value(key)
	if _, isTrace := value.(*httptrace.ClientTrace); isTrace {
		return nil
	}
	return value
}

type bufferPool struct{ pool sync.Pool }

const bufferSize = 64 << 10

var buffers = bufferPool{sync.Pool{New: func() any { return new([bufferSize]byte) }}}

func (p *bufferPool) Get() []byte { return p.pool.Get().(*[bufferSize]byte)[:] } //nolint:forcetypeassert // New makes nothing else

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*[bufferSize]byte)(buffer)) }
