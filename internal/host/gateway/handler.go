package gateway

import (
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

	req, denial := c.read(r)
	if c.gateway.requests.take() {
		defer c.gateway.requests.give()
	} else {
		denial = overLimit(MaxRequests, "requests in flight")
		// This refusal holds no slot, so it may not wait for a guest that does not read.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(SilenceTimeout))
	}
	var ex *exchange
	if denial == nil {
		ex, denial = c.authorise(r, req)
	}

	record := c.newRecord(protocolHTTP)
	record.Method, record.Host, record.Path = req.Method, req.Host, req.rawPath
	record.Credential = denial == nil && ex.credential != nil && ex.failure == nil
	switch err := c.step.record(record, denial); {
	case err != nil:
		writeUnrecorded(w, err)
	case denial != nil:
		writeDenial(w, denial)
	case ex.failure != nil:
		writeUpstreamFailure(w, ex.failure)
	default:
		ex.forward(w, r, relaying)
	}
}

// authorise checks a request against the step's authority, and then works out where it would go.
func (c *connection) authorise(r *http.Request, req request) (*exchange, *capability.Denial) {
	granted := c.step.currentGrant()
	if denial := c.decide(granted.authority.CheckHTTP(req.HTTPRequest)); denial != nil {
		return nil, denial
	}
	u := granted.upstreams[req.Host]
	ex := &exchange{request: req, credential: u.credential}
	ex.scheme, ex.port = u.httpEndpoint(c.scheme(), c.port)
	if u.credential != nil && ex.scheme == schemeHTTP && u.origin.scheme != schemeHTTP {
		return nil, deny(CodePlaintextCredential, req.Host+" has a credential, which is not sent over plain HTTP: use https://")
	}
	var err error
	ex.transport, err = c.step.transport(transportKey{route: u.route, cleartextHTTP2: ex.scheme == schemeHTTP && isGRPC(r)})
	if err != nil {
		return nil, deny(CodeUpstreamInvalid, err.Error())
	}
	var denial *capability.Denial
	ex.target, denial, ex.failure = c.step.locate(r.Context(), u, req.Host, ex.port)
	return ex, denial
}

// isGRPC marks the only requests that reach a plain upstream as HTTP/2, which cannot be negotiated there.
func isGRPC(r *http.Request) bool {
	contentType, _, _ := strings.Cut(r.Header.Get("Content-Type"), "+")
	return r.ProtoMajor == 2 && contentType == "application/grpc"
}
