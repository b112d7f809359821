package broker

import (
	"context"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// holding is an authority with the upstreams and credentials that it can reach, and no others.
type holding struct {
	terms       grant.Terms
	credentials map[string]*pb.Credential
}

func (b Broker) hold(ctx context.Context, tenant string, run store.RunTerms, authority capability.Authority) (holding, error) {
	h := holding{grant.Terms{Authority: authority, Upstreams: map[string]grant.Upstream{}}, map[string]*pb.Credential{}}
	for host, upstream := range run.Terms.Policy.Upstreams {
		credential, overHTTP := upstream.Credential, authority.ReachesHTTP(host)
		if credential != nil && credential.Placeholder != "" {
			h.terms.Placeholders = append(h.terms.Placeholders, credential.Placeholder)
		}
		overTCP := slices.ContainsFunc(authority.Allow, func(c capability.Capability) bool {
			return c.Type == capability.TCP && capability.MatchHost(c.Host, host)
		})
		if overHTTP || overTCP {
			h.terms.Upstreams[host] = grant.Upstream{Origin: upstream.Origin, CAPEM: run.Certificates[host], Private: tenant == access.DefaultTenant}
		}
		if credential == nil || !overHTTP {
			continue
		}
		secret, err := b.Catalog.Reveal(ctx, tenant, *credential)
		if err != nil {
			return holding{}, err
		}
		header, value := credential.HeaderFor(secret)
		h.credentials[host] = &pb.Credential{Header: header, Value: []byte(value)}
	}
	return h, nil
}

func (h holding) sign(link router.Link) (*pb.Holding, error) {
	token, err := link.Hold(h.terms)
	return &pb.Holding{Grant: token, Credentials: h.credentials}, err
}

// Standing returns what a sandbox holds outside any step, until the end of its lifetime.
func (b Broker) Standing(ctx context.Context, sandbox store.Sandbox, run store.RunTerms) (*pb.Holding, error) {
	h, err := b.hold(ctx, sandbox.Tenant, run, run.Terms.Standing())
	if err != nil {
		return nil, err
	}
	h.terms.Deadline, h.terms.TTL = sandbox.ExpiresAt, time.Until(sandbox.ExpiresAt)
	return h.sign(b.Router.To(sandbox.Route, ""))
}
