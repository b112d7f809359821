package mtls_test

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/certs"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

// newCluster returns a function that issues identities under a new root.
func newCluster(t *testing.T) func(names ...string) mtls.Identity {
	root, err := certs.NewRoot("cluster", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(root.PEM())
	return func(names ...string) mtls.Identity {
		leaf, err := root.LeafFor(names, time.Now(), x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth)
		if err != nil {
			t.Fatal(err)
		}
		return mtls.Identity{Certificate: func() *tls.Certificate { return &leaf }, Roots: func() *x509.CertPool { return roots }}
	}
}

const refused = "(refused)"

// call returns the worker that the server takes the caller for, or refused.
func call(t *testing.T, caller mtls.Identity, name string, config *tls.Config) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, mtls.CallingWorker(r))
	}))
	server.Listener, server.Config.ErrorLog = tls.NewListener(server.Listener, config), relay.Quiet
	server.Start()
	defer server.Close()
	transport := caller.Transport(name, nil, new(net.Dialer).DialContext)
	defer transport.CloseIdleConnections()
	response, err := (&http.Client{Transport: transport}).Get("https://" + server.Listener.Addr().String())
	if err != nil {
		return refused
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func TestWhoMayCallWhom(t *testing.T) {
	issue, issueElsewhere := newCluster(t), newCluster(t)
	one, two := mtls.WorkerName("one"), mtls.WorkerName("two")
	control, worker := issue(mtls.ControlName), issue(one)
	foreign := func(name string) mtls.Identity {
		return mtls.Identity{Certificate: issueElsewhere(name).Certificate, Roots: control.Roots}
	}
	for name, test := range map[string]struct {
		caller              mtls.Identity
		atControl, atWorker string
	}{
		"the control plane":      {control, "", ""},
		"a worker":               {issue(two), "two", refused},
		"two names":              {issue(mtls.ControlName, two), "", refused},
		"no certificate":         {mtls.Identity{Certificate: func() *tls.Certificate { return new(tls.Certificate) }, Roots: control.Roots}, "", refused},
		"another root's control": {foreign(mtls.ControlName), refused, refused},
		"another root's worker":  {foreign(two), refused, refused},
	} {
		if got := call(t, test.caller, mtls.ControlName, control.ControlServer()); got != test.atControl {
			t.Errorf("%s, calling the control plane: got %q, want %q", name, got, test.atControl)
		}
		if got := call(t, test.caller, one, worker.WorkerServer()); got != test.atWorker {
			t.Errorf("%s, calling a worker: got %q, want %q", name, got, test.atWorker)
		}
	}
	for name, server := range map[string]mtls.Identity{"another worker": issue(two), "another root's worker": foreign(one)} {
		if call(t, control, one, server.WorkerServer()) != refused {
			t.Errorf("the control plane took %s for the worker that it wanted", name)
		}
	}
}
