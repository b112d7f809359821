//go:build linux

package node

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/writ-sandbox/writ/internal/control/ports"
	"github.com/writ-sandbox/writ/internal/wire/durable"
)

// secure sets the server's URL, and returns its TLS settings. Only on loopback can it do without.
func (s *Server) secure(bound net.Addr, dir string, options ServeOptions) (_ *tls.Config, portsURL ports.Template, err error) {
	address, addressErr := netip.ParseAddrPort(bound.String())
	host, _, hostErr := net.SplitHostPort(options.Listen)
	machine, machineErr := os.Hostname()
	if err := errors.Join(addressErr, hostErr, machineErr); err != nil {
		return nil, portsURL, err
	}
	if address.Addr().IsUnspecified() {
		host = machine
	}
	given := options.TLSCert != "" || options.TLSKey != ""
	plain := !given && address.Addr().IsLoopback()
	if s.URL = "https://" + net.JoinHostPort(host, fmt.Sprint(address.Port())); plain {
		s.URL = "http://" + address.String()
	}
	if portsURL, err = ports.TemplateBeside(s.URL); options.PortsURL != "" {
		portsURL, err = ports.ParseTemplate(options.PortsURL)
	}
	var certificate tls.Certificate
	switch {
	case err != nil || plain:
		return nil, portsURL, err
	case given:
		if certificate, err = tls.LoadX509KeyPair(options.TLSCert, options.TLSKey); err != nil {
			err = fmt.Errorf("load the TLS certificate and its key: %w", err)
		}
	default:
		s.CAFile = filepath.Join(dir, "ca.pem")
		certificate, err = s.ownCertificate(host, machine, portsURL.Wildcard())
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{certificate}}, portsURL, err
}

// ownCertificate covers the machine's names and addresses as they are now.
func (s *Server) ownCertificate(names ...string) (tls.Certificate, error) {
	root := s.node.plane.Keyring.Keys().API
	addresses, err := net.InterfaceAddrs()
	if err = errors.Join(err, durable.Replace(s.CAFile, root.PEM())); err != nil {
		return tls.Certificate{}, err
	}
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			names = append(names, prefix.Addr().String())
		}
	}
	return root.LeafFor(append(names, "localhost"), time.Now())
}
