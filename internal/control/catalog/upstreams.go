package catalog

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/address"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
)

const maxCAFile = 512 << 10

// checkUpstreams applies the rules that depend on who stores a policy and where, and reads each ca_file.
func (c Catalog) checkUpstreams(caller access.Caller, upstreams map[string]policy.Upstream) (map[string][]byte, error) {
	certificates := map[string][]byte{}
	for _, host := range slices.Sorted(maps.Keys(upstreams)) {
		upstream := upstreams[host]
		var err error
		switch {
		case upstream.CAFile != "":
			err = caller.RequireOperator("name a file of the server's in ca_file")
		case isPrivate(host) || isPrivate(originHost(upstream.Origin)):
			err = caller.RequireOperator("name an upstream on a private address")
		}
		if err != nil {
			return nil, err
		}
		if err := c.checkCredential(upstream.Credential); err != nil {
			return nil, fault.New(fault.Invalid, "upstreams.%s.credential: %v", host, err)
		}
		if upstream.CAFile != "" {
			if certificates[host], err = c.readCAFile(upstream.CAFile); err != nil {
				return nil, fault.New(fault.Invalid, "upstreams.%s.ca_file: %v", host, err)
			}
		}
	}
	return certificates, nil
}

func originHost(origin string) string {
	parsed, err := url.Parse(origin)
	if err != nil {
		return ""
	}
	return parsed.Hostname()
}

// isPrivate gives an early error. What a name resolves to is checked by the gateway as it dials.
func isPrivate(host string) bool {
	literal, err := netip.ParseAddr(host)
	return (err == nil && !address.Public(literal)) || strings.HasSuffix("."+host, ".localhost")
}

func (c Catalog) checkCredential(credential *policy.Credential) error {
	switch {
	case credential == nil || credential.Token != nil:
	case c.Local == nil && credential.Env != "":
		return errors.New("env works only under writ run; store the value as a secret")
	case c.Local != nil && credential.Secret != "" && !c.Local.HasSecrets:
		return errors.New("writ run has no stored secrets; use env: NAME")
	case credential.Env != "":
		_, err := c.fromEnvironment(credential.Env)
		return err
	}
	return nil
}

func (c Catalog) readCAFile(name string) ([]byte, error) {
	if !filepath.IsAbs(name) {
		if c.Local == nil {
			return nil, errors.New("give an absolute path on the server")
		}
		name = filepath.Join(c.Local.PolicyDir, name)
	}
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxCAFile {
		return nil, fmt.Errorf("%s is not a file of at most %d KiB", name, maxCAFile>>10)
	}
	content, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return onlyCertificates(name, content)
}

// onlyCertificates leaves out a private key that shares the file.
func onlyCertificates(name string, content []byte) ([]byte, error) {
	var certificates []byte
	for block, rest := pem.Decode(bytes.TrimPrefix(content, []byte("\uFEFF"))); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	if !x509.NewCertPool().AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("%s has no PEM certificate", name)
	}
	return certificates, nil
}
