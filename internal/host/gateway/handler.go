package gateway

import (
	"maps"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// handle decides one request, records the decision, and only then acts on it.
func (c *connection) handle(w http.ResponseWriter, r *http.Request, relaying func(status int)) {
	if !c.step.enter() {
		panic(http.ErrAbortHandler)
	}
	defer c.step.leave()

	began, status := time.Now(), 0
	req, denial := c.read(r)
	in := &inspection{gateway: c.gateway, w: w, r: r, request: &req.HTTPRequest, webSocket: req.webSocket}
	u := c.newUse(r.Context(), protocolHTTP, in.ask)
	defer u.finish()
	defer in.release()
	defer func() { u.report(denial, time.Since(began), status) }()
	u.record.Method, u.record.Host, u.record.Path, u.record.Query = req.Method, req.Host, req.rawPath, req.HasQuery
	if r.ProtoMajor == 2 {
		// A deadline that has passed resets the stream.
		u.cutStream = func() { _ = http.NewResponseController(w).SetWriteDeadline(time.Unix(1, 0)) }
	}

	if c.gateway.requests.take() {
		defer c.gateway.requests.give()
	} else {
		denial = overLimit(MaxRequests, "requests in flight")
		// This refusal holds no slot, so it may not wait for a guest that does not read.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(SilenceTimeout))
	}
	if denial == nil {
		in.readMessage()
		denial = u.awaitApproval(u.admit(in.readAndAsk), in.readAndAsk)
		u.noteMessage(req.MCP)
	}
	if denial == nil && !maps.Equal(req.headers, c.headersFor(req.Host)) {
		denial = deny(CodeEgressDenied, "the sandbox's header rules changed while the request waited")
	}
	var ex *exchange
	if denial == nil {
		ex, denial = u.route(in, req)
	}

	u.record.Credential = denial == nil && ex.credential != nil && ex.failure == nil
	switch err := u.recordVerdict(denial); {
	case denial != nil && denial.Code == CodeEgressDenied:
		c.guest.Reset()
	case err != nil:
		writeUnrecorded(w, err)
	case denial != nil:
		writeDenial(w, denial, req.MCP.ID)
	case ex.failure != nil:
		writeUpstreamFailure(w, ex.failure)
	default:
		ex.forward(w, r, func(answered int) { status = answered; relaying(answered) })
	}
}

// route works out where an admitted request would go, and pays for it.
func (u *use) route(in *inspection, req request) (*exchange, *capability.Denial) {
	c, to := u.connection, u.grant.upstreams[req.Host]
	ex := &exchange{use: u, inspection: in, request: req, credential: to.credential}
	ex.scheme, ex.port = to.httpEndpoint(c.scheme(), c.port)
	if to.credential != nil && ex.scheme == schemeHTTP && to.origin.scheme != schemeHTTP {
		return nil, deny(CodePlaintextCredential, req.Host+" has a credential, which is not sent over plain HTTP: use https://")
	}
	if ex.isLoginCookie() && isCrossSite(in.r) {
		ex.credential = nil
	}
	var err error
	ex.transport, err = u.step.transport(transportKey{route: to.route, cleartextHTTP2: ex.scheme == schemeHTTP && isGRPC(in.r)})
	if err != nil {
		return nil, deny(CodeUpstreamInvalid, err.Error())
	}
	body, length := in.body()
	head := headBytes(in.r, req)
	var denial *capability.Denial
	ex.target, denial, ex.failure = u.locateAndPay(to, req.Host, ex.port, head+min(max(length, 0), math.MaxInt64-head))
	if ex.body = body; length < 0 {
		ex.body = u.metered(body)
	}
	return ex, denial
}

// isGRPC marks the only requests that reach a plain upstream as HTTP/2, which cannot be negotiated there.
func isGRPC(r *http.Request) bool {
	contentType, _, _ := strings.Cut(r.Header.Get("Content-Type"), "+")
	return r.ProtoMajor == 2 && contentType == "application/grpc"
}
