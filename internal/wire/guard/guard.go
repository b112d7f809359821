// Package guard carries grants with calls, and verdicts back.
package guard

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// GrantHeader holds a call's grant.
const GrantHeader = "Writ-Grant"

// A verdict is a response header, which no relay passes on from a guest.
const (
	verdictHeader  = "Writ-Verdict"
	verdictRefresh = "refresh-route"
	verdictDeny    = "deny"
)

// Services that the control plane calls, as path prefixes.
const (
	WorkerService  = "/" + pb.WorkerServiceName + "/"
	StepService    = "/" + pb.StepServiceName + "/"
	CommandService = "/" + pb.CommandServiceName + "/"
	FileService    = "/" + pb.FileServiceName + "/"
	// PortService has no messages: the bodies of a call are the two directions of a connection.
	PortService = "/writ.v1.PortService/"
	// DriverService is likewise, and is followed by a driver's type.
	DriverService = "/writ.v1.DriverService/"
)

// Purposes gives the purpose that each service's grants must have.
var Purposes = map[string]grant.Purpose{
	WorkerService: grant.Lifecycle, StepService: grant.Steps, CommandService: grant.Commands, FileService: grant.Files,
	PortService:   grant.Ports,
	DriverService: grant.Drivers,
}

// PortPath is the call that connects to a port.
func PortPath(port grant.Port) string {
	return fmt.Sprint(PortService, port.Number, ".", port.Protocol)
}

type grantKey struct{}

// Grant returns the grant that Protect verified for this call.
func Grant(ctx context.Context) grant.Grant {
	g, _ := ctx.Value(grantKey{}).(grant.Grant)
	return g
}

// Receiver is a worker or a host.
type Receiver interface {
	Keys() signing.KeySet
	// Admit compares a verified grant with the receiver's own state, and returns nil or a verdict.
	Admit(r *http.Request, granted grant.Grant) error
}

// Protect serves a service on mux for only those calls whose grant is signed, of its purpose, and admitted.
func Protect(mux *http.ServeMux, receiver Receiver, service string, next http.Handler) {
	var verifier grant.Verifier
	mux.HandleFunc("POST "+service+"{procedure}", func(w http.ResponseWriter, r *http.Request) {
		// An upload or a connection can be refused while it is still arriving.
		_ = http.NewResponseController(w).EnableFullDuplex()
		// net/http then drops a connection whose body was left unread, unannounced, and the caller's next call would fail on it.
		switch body := r.Body; {
		case r.ProtoMajor != 1:
		case r.URL.Path == pb.FileServiceWriteProcedure:
			w.Header().Set("Connection", "close")
		case r.ContentLength != 0:
			defer io.CopyN(io.Discard, body, 2*layout.MaxMessage) //nolint:errcheck // it ends sooner
		}
		granted, err := verifier.Verify(receiver.Keys(), r.Header.Get(GrantHeader), Purposes[service], time.Now())
		if err == nil && service == PortService && r.URL.Path != PortPath(granted.Port) {
			err = identity.ErrDeny
		}
		if err == nil {
			err = receiver.Admit(r, granted)
		}
		if err != nil {
			Refuse(w, err)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), grantKey{}, granted)))
	})
}

// Refuse answers with a verdict and nothing else. Any error but a stale route is a denial.
func Refuse(w http.ResponseWriter, err error) {
	verdict := verdictDeny
	if errors.Is(err, identity.ErrRefreshRoute) {
		verdict = verdictRefresh
	}
	w.Header().Set(verdictHeader, verdict)
	w.WriteHeader(http.StatusMisdirectedRequest)
}

// Verdict returns the identity error that a response carries, or nil.
func Verdict(response *http.Response) error {
	switch response.Header.Get(verdictHeader) {
	case "":
		return nil
	case verdictRefresh:
		return identity.ErrRefreshRoute
	}
	return identity.ErrDeny
}

// Caller is an HTTP client that sends a grant with each call, and turns a verdict into its error.
type Caller struct {
	Transport http.RoundTripper
	// Sign is nil between a worker and its host, and between a host and its guest, where calls carry no grant.
	Sign func() (string, error)
}

// Do makes one call.
func (c Caller) Do(r *http.Request) (*http.Response, error) {
	if c.Sign != nil {
		token, err := c.Sign()
		if err != nil {
			return nil, err
		}
		r.Header.Set(GrantHeader, token)
	}
	response, err := c.Transport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if verdict := Verdict(response); verdict != nil {
		response.Body.Close()
		return nil, verdict
	}
	// An upload can be refused early. Its answer is read now, before the connection is closed under the sender.
	if r.URL.Path == pb.FileServiceWriteProcedure {
		defer response.Body.Close()
		answer, err := io.ReadAll(io.LimitReader(response.Body, layout.MaxMessage))
		response.Body = io.NopCloser(bytes.NewReader(answer))
		return response, err
	}
	return response, nil
}

// DecodeKeys reads the public keys that grants are checked against.
func DecodeKeys(set *pb.KeySet) (signing.KeySet, error) {
	var keys signing.KeySet
	if err := json.Unmarshal(set.GetJwks(), &keys); err != nil {
		return nil, fmt.Errorf("read the grant keys: %w", err)
	}
	return keys, nil
}

// Uncompressed is the option of every handler between Writ's processes, where compression only costs time.
var Uncompressed = connect.WithCompression("gzip", nil, nil)
