package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/authority/token"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/control/terms"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// holding is an authority with the upstreams and credentials that it can reach, and no others.
type holding struct {
	terms       grant.Terms
	credentials map[string]*pb.Credential
	headers     map[string]*pb.Headers
	arms        []store.Arm
}

// hold prepares what a step's host gets. If a credential cannot be had, it returns the rest with the error.
func (b *Broker) hold(ctx context.Context, sandbox store.Sandbox, run *terms.Compiled, step store.Step, authority capability.Authority) (h holding, err error) {
	h = holding{grant.Terms{
		Authority: authority, Upstreams: map[string]grant.Upstream{}, Adopt: step.Request.Adopt, Borrower: step.Borrower,
		Revision: step.Revision, Deadline: step.ExpiresAt, TTL: time.Until(step.ExpiresAt),
	}, map[string]*pb.Credential{}, map[string]*pb.Headers{}, nil}
	authority = authority.WithBrowsing()
	for host, upstream := range run.Terms.Policy.Upstreams {
		credential, overHTTP := upstream.Credential, authority.ReachesHTTP(host)
		if credential != nil && credential.Placeholder != "" {
			h.terms.Placeholders = append(h.terms.Placeholders, credential.Placeholder)
		}
		overTCP := slices.ContainsFunc(authority.Allow, func(c capability.Capability) bool {
			return c.Type == capability.TCP && capability.MatchHost(c.Host, host)
		})
		if overHTTP || overTCP {
			h.terms.Upstreams[host] = grant.Upstream{Origin: upstream.Origin, CAPEM: run.Certificates[host], Private: sandbox.Tenant == access.DefaultTenant}
		}
		if credential == nil || !overHTTP {
			continue
		}
		secret, missing := b.valueOf(ctx, *credential, token.Subject{
			Host: host, Tenant: sandbox.Tenant, Run: sandbox.Run, Sandbox: sandbox.ID(), Step: step.ID, StepName: step.Request.Step,
			Authority: authority, Deadline: step.ExpiresAt,
		})
		if missing != nil {
			err = missing
			continue
		}
		header, value := credential.HeaderFor(secret)
		h.credentials[host] = &pb.Credential{Header: header, Value: []byte(value)}
	}
	return h, err
}

func (b *Broker) valueOf(ctx context.Context, credential policy.Credential, subject token.Subject) (string, error) {
	if credential.Token == nil {
		return b.Catalog.Reveal(ctx, subject.Tenant, credential)
	}
	subject.Audience = credential.Token.Audience
	minted, err := token.Mint(b.Router.Keyring.Keys().Token, subject, time.Now())
	if err != nil {
		return "", fault.New(fault.TooComplex, "no token can be minted for %s: %v", subject.Host, err)
	}
	return minted, nil
}

func (h holding) sign(link router.Link) (*pb.Holding, error) {
	signed, err := link.Hold(h.terms)
	return &pb.Holding{Grant: signed, Credentials: h.credentials, Headers: h.headers}, err
}

// deliver reaches only the execution that the deciding transaction saw. A later one is granted the step as it starts.
func (b *Broker) deliver(ctx context.Context, sandbox store.Sandbox, step string, held holding) error {
	for _, arm := range held.arms {
		if err := b.gates().Deliver(ctx, arm, held.terms); err != nil {
			return err
		}
	}
	err := b.Router.Fleet.WhileHeard(ctx, sandbox.Route.Worker, func(ctx context.Context) error {
		return b.Router.At(ctx, sandbox, step, func(ctx context.Context, link router.Link) error {
			signed, err := held.sign(link)
			if err == nil {
				_, err = router.Call(ctx, link.Steps().Open, signed)
			}
			return err
		})
	})
	if errors.Is(err, router.ErrGone) {
		return nil
	}
	return err
}

// standing is what a sandbox holds outside any step under its run's present labels, until the end of its lifetime.
func (b *Broker) standing(ctx context.Context, sandbox store.Sandbox, run store.Run, compiled *terms.Compiled) (holding, error) {
	asStep := store.Step{Revision: int64(len(run.Labels)) + sandbox.Settings.Revision, ExpiresAt: sandbox.ExpiresAt}
	h, err := b.hold(ctx, sandbox, compiled, asStep, compiled.Standing(run.State()).Authority)
	h.terms.StepsFromInside, h.terms.Egress = compiled.Terms.Policy.StepsFromInside, sandbox.Settings.Egress
	hidden, hiddenErr := b.Catalog.Unhide(sandbox.Tenant, sandbox.Settings.Hidden)
	for host, values := range hidden.Headers {
		h.headers[host] = &pb.Headers{Values: values}
	}
	return h, cmp.Or(hiddenErr, err)
}
