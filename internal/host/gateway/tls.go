package gateway

import (
	"crypto/tls"
	"fmt"
	"sync"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/certs"
)

// terminateTLS answers for any name, granted or not, so that a denial can be explained over HTTP.
func (c *connection) terminateTLS(conn halfCloser, patience time.Duration, notOpaque *capability.Denial) {
	secured := tls.Server(conn, &tls.Config{
		MinVersion:     tls.VersionTLS12,
		NextProtos:     []string{"h2", "http/1.1"},
		GetCertificate: c.certificateFor,
		// A resumed handshake would skip certificateFor.
		SessionTicketsDisabled: true,
	})
	_ = conn.SetDeadline(time.Now().Add(HeaderTimeout))
	if err := secured.Handshake(); err != nil {
		denial := deny(CodeHandshakeFailed, "the TLS handshake failed: "+err.Error())
		denial.Needs = notOpaque.Needs // A client that pins its certificates needs an opaque connection.
		c.step.recordRefusal(c.newRecord(protocolTLS), denial)
		return
	}
	_ = conn.SetDeadline(time.Time{})
	c.secure = true
	if secured.ConnectionState().NegotiatedProtocol != "" {
		patience = 0 // It has promised HTTP, so silence is only an idle connection.
	}
	c.inspect(secured, patience, notOpaque)
}

func (c *connection) certificateFor(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if hello.ServerName == "" {
		return c.gateway.leaves.get(c.host)
	}
	name, err := capability.CanonicalHost(hello.ServerName)
	if err != nil {
		return nil, fmt.Errorf("server name: %w", err)
	}
	c.serverName = name
	return c.gateway.leaves.get(name)
}

type leafCache struct {
	issuer certs.Issuer

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

func newLeafCache(issuer certs.Issuer) *leafCache {
	return &leafCache{issuer: issuer, leaves: map[string]*tls.Certificate{}}
}

func (c *leafCache) get(host string) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if leaf := c.leaves[host]; leaf != nil {
		return leaf, nil
	}
	leaf, err := c.issuer.Leaf(host, time.Now())
	if err != nil {
		return nil, err
	}
	if len(c.leaves) >= MaxCachedCertificates {
		clear(c.leaves)
	}
	c.leaves[host] = &leaf
	return &leaf, nil
}
