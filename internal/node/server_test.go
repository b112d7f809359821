//go:build linux

package node

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/control"
	"github.com/writ-sandbox/writ/internal/control/ports"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newServer returns a server with a control plane, and no listener yet.
func newServer(t *testing.T) (s *Server, dir string) {
	t.Helper()
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	plane, err := control.Open(t.Context(), control.Config{Database: filepath.Join(dir, databaseFile), MasterKey: filepath.Join(dir, masterKeyFile), Blobs: dir, Log: log})
	ok(t, err)
	s = &Server{node: node{plane: plane, log: log, closers: []func() error{plane.Close}}}
	t.Cleanup(func() { ok(t, s.Close()) })
	return s, dir
}

// secureAs tells the server that it is bound to an address, without binding it.
func secureAs(s *Server, dir string, options ServeOptions) (*tls.Config, error) {
	host, locateErr := s.locate(net.TCPAddrFromAddrPort(netip.MustParseAddrPort(options.Listen)), options)
	s.node.plane.PublicURL = s.URL
	config, _, err := s.secure(host, dir, options)
	return config, errors.Join(locateErr, err)
}

func TestBeyondLoopbackOnlyTLSIsServed(t *testing.T) {
	machine, err := os.Hostname()
	ok(t, err)
	for listen, name := range map[string]string{"0.0.0.0:7000": machine, "[::]:7000": machine, "192.0.2.1:7000": "192.0.2.1"} {
		t.Run(listen, func(t *testing.T) {
			s, dir := newServer(t)
			config, err := secureAs(s, dir, ServeOptions{Listen: listen})
			ok(t, err)
			if s.URL != "https://"+name+":7000" {
				t.Fatalf("the URL is %s", s.URL)
			}
			listener, err := net.Listen("tcp", loopback)
			ok(t, err)
			s.node.serveAll(listener, config, ports.Template{})
			root, err := os.ReadFile(s.CAFile)
			ok(t, err)
			roots := x509.NewCertPool()
			roots.AppendCertsFromPEM(root)
			client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: name}}}
			for scheme, want := range map[string]int{"https": http.StatusUnauthorized, "http": http.StatusBadRequest} {
				response, err := client.Get(scheme + "://" + listener.Addr().String() + "/v1/sandboxes")
				ok(t, err)
				response.Body.Close()
				if response.StatusCode != want {
					t.Errorf("%s: got %s, want %d", scheme, response.Status, want)
				}
			}
		})
	}
}

func TestLoopbackNeedsNoTLS(t *testing.T) {
	s, dir := newServer(t)
	for _, listen := range []string{"127.0.0.1:7000", "[::1]:7000"} {
		if config, err := secureAs(s, dir, ServeOptions{Listen: listen}); config != nil || err != nil || s.URL != "http://"+listen {
			t.Errorf("%s: got %s and %v", listen, s.URL, err)
		}
	}
}

func TestACertificateThatCannotBeLoadedIsAnErrorOnLoopbackToo(t *testing.T) {
	s, dir := newServer(t)
	if _, err := secureAs(s, dir, ServeOptions{Listen: "127.0.0.1:7000", TLSKey: filepath.Join(dir, "missing")}); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("got %v", err)
	}
}

func TestASecondServerOnTheSameDataIsRefused(t *testing.T) {
	dir := t.TempDir()
	first, err := lock(dir)
	ok(t, err)
	defer first.Close()
	link := filepath.Join(t.TempDir(), "link")
	ok(t, os.Symlink(dir, link))
	for _, name := range []string{dir, link} {
		if _, err := Serve(t.Context(), ServeOptions{Listen: loopback, DataDir: name}); !errors.Is(err, errInUse) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if made, err := os.ReadDir(dir); err != nil || len(made) > 0 {
		t.Errorf("the refused server made %v, %v", made, err)
	}
	ok(t, first.Close())
	next, err := lock(dir)
	ok(t, err)
	ok(t, next.Close())
}
