//go:build linux

package node

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/control/ports"
	"github.com/writ-sandbox/writ/internal/wire/durable"
)

// locate sets the server's URL, and returns its host. Only on loopback can it do without TLS.
func (s *Server) locate(bound net.Addr, options ServeOptions) (host string, err error) {
	address, addressErr := netip.ParseAddrPort(bound.String())
	if host, _, err = net.SplitHostPort(options.Listen); err == nil && address.Addr().IsUnspecified() {
		host, err = os.Hostname()
	}
	if s.URL = "https://" + net.JoinHostPort(host, fmt.Sprint(address.Port())); options.TLSCert+options.TLSKey == "" && address.Addr().IsLoopback() {
		s.URL = "http://" + address.String()
	}
	return host, errors.Join(addressErr, err)
}

// secure returns the server's TLS settings, if it has any.
func (s *Server) secure(host, dir string, options ServeOptions) (_ *tls.Config, portsURL ports.Template, err error) {
	if portsURL, err = ports.TemplateBeside(s.URL); options.PortsURL != "" {
		portsURL, err = ports.ParseTemplate(options.PortsURL)
	}
	machine, machineErr := os.Hostname()
	public, publicErr := url.Parse(s.node.plane.PublicURL)
	var certificate tls.Certificate
	switch err = errors.Join(err, machineErr, publicErr); {
	case err != nil || strings.HasPrefix(s.URL, "http:"):
		return nil, portsURL, err
	case options.TLSCert+options.TLSKey != "":
		if certificate, err = tls.LoadX509KeyPair(options.TLSCert, options.TLSKey); err != nil {
			err = fmt.Errorf("load the TLS certificate and its key: %w", err)
		}
	default:
		s.CAFile = filepath.Join(dir, "ca.pem")
		certificate, err = s.ownCertificate(host, machine, public.Hostname(), portsURL.Wildcard())
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{certificate}}, portsURL, err
}

// ownCertificate covers the machine's names and addresses as they are now.
func (s *Server) ownCertificate(names ...string) (tls.Certificate, error) {
	keys := s.node.plane.Keyring.Keys()
	addresses, err := net.InterfaceAddrs()
	if err = errors.Join(err, durable.Replace(s.CAFile, keys.APIRoots)); err != nil {
		return tls.Certificate{}, err
	}
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			names = append(names, prefix.Addr().String())
		}
	}
	return keys.API.LeafFor(append(names, "localhost"), time.Now())
}
