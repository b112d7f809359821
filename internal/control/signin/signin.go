// Package signin signs people in through an OpenID Connect provider, by the code flow with PKCE.
package signin

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/keyring"
)

const (
	ticketLifetime = 10 * time.Minute
	ticketPlace    = "sign-in ticket"
	maxName        = 200
)

// Config describes the provider, and this server as its client.
type Config struct {
	Issuer, ClientID, ClientSecret, RedirectURL string
	// Roles are GROUP=ROLE[@TENANT], of which the first that fits counts.
	Roles []string
	// These have defaults.
	Scopes                 []string
	GroupsClaim, NameClaim string
}

// Provider is safe for concurrent use.
type Provider struct {
	// Host is the provider's, for people to know it by.
	Host string

	config     Config
	mappings   []mapping
	master     keyring.Master
	log        *slog.Logger
	client     *http.Client
	pace       pace
	discovered atomic.Pointer[oidc.Provider]
}

// New does not call the provider, whose being down must not keep a server from starting.
func New(config Config, master keyring.Master, log *slog.Logger) (*Provider, error) {
	issuer, err := url.Parse(config.Issuer)
	if err != nil || issuer.Host == "" || (issuer.Scheme != "https" && (issuer.Scheme != "http" || !isLoopback(issuer.Hostname()))) {
		return nil, errors.New("--oidc-issuer needs an https URL, or an http one on loopback")
	}
	if config.ClientID == "" || len(config.Roles) == 0 {
		return nil, errors.New("--oidc-issuer needs --oidc-client and at least one --oidc-role")
	}
	if config.GroupsClaim, config.NameClaim = cmp.Or(config.GroupsClaim, "groups"), cmp.Or(config.NameClaim, "email"); len(config.Scopes) == 0 {
		config.Scopes = []string{"email", "profile", "groups"}
	}
	p := &Provider{
		Host: issuer.Hostname(), config: config, master: master, log: log,
		client: &http.Client{Timeout: 15 * time.Second},
	}
	for _, text := range config.Roles {
		m, err := parseMapping(text)
		if err != nil {
			return nil, err
		}
		p.mappings = append(p.mappings, m)
	}
	return p, nil
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// ticket is all that a sign-in needs to be finished. Its browser keeps it, sealed, so any replica can do that.
type ticket struct {
	Verifier, Nonce string
	ExpiresAt       time.Time
}

// Begin returns where to send a person, the state with which they must come back, and a ticket for Finish.
func (p *Provider) Begin(ctx context.Context) (location, state, sealed string, err error) {
	provider, err := p.discover(ctx)
	if err != nil {
		return "", "", "", err
	}
	t, state := ticket{oauth2.GenerateVerifier(), rand.Text(), time.Now().Add(ticketLifetime)}, rand.Text()
	encoded, err := json.Marshal(t)
	location = p.oauth(provider).AuthCodeURL(state, oauth2.S256ChallengeOption(t.Verifier), oidc.Nonce(t.Nonce))
	return location, state, base64.RawURLEncoding.EncodeToString(p.master.Seal(ticketPlace, encoded)), err
}

// Finish trades the provider's code for the person whom it stands for.
func (p *Provider) Finish(ctx context.Context, address, code, sealed string) (access.Person, error) {
	var t ticket
	raw, _ := base64.RawURLEncoding.DecodeString(sealed) // a damaged one cannot be unsealed
	if encoded, err := p.master.Unseal(ticketPlace, raw); err != nil || json.Unmarshal(encoded, &t) != nil || time.Now().After(t.ExpiresAt) {
		return access.Person{}, fault.New(fault.Unauthenticated, "the sign-in has expired, or was not begun here; begin again")
	}
	provider, err := p.discover(ctx)
	if err = cmp.Or(err, p.pace.admit(address)); err != nil {
		return access.Person{}, err
	}
	subject, claims, err := p.exchange(oidc.ClientContext(ctx, p.client), provider, code, t)
	if err != nil {
		// Its description, and a body that is not an error's, could quote the code.
		if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
			err = errors.New("it answered " + refusal.Response.Status + " " + refusal.ErrorCode)
		}
		p.log.Warn("the provider did not confirm a sign-in", "error", err)
		if _, unreached := errors.AsType[*url.Error](err); unreached {
			return access.Person{}, fault.New(fault.Unavailable, "%s cannot be reached; the server's log says why. A key still works", p.Host)
		}
		return access.Person{}, fault.New(fault.Unauthenticated, "%s did not confirm the sign-in; the server's log says why", p.Host)
	}
	return p.person(subject, claims)
}

func (p *Provider) exchange(ctx context.Context, provider *oidc.Provider, code string, t ticket) (subject string, claims map[string]json.RawMessage, err error) {
	tokens, err := p.oauth(provider).Exchange(ctx, code, oauth2.VerifierOption(t.Verifier))
	if err != nil {
		return "", nil, err
	}
	raw, _ := tokens.Extra("id_token").(string)
	verified, err := provider.Verifier(&oidc.Config{ClientID: p.config.ClientID}).Verify(ctx, raw)
	if err != nil {
		return "", nil, err
	}
	if verified.Nonce != t.Nonce || verified.Subject == "" {
		return "", nil, errors.New("the ID token is for another sign-in")
	}
	// In the code flow a provider may keep everything but the subject out of the ID token.
	if err = verified.Claims(&claims); err != nil || (claims[p.config.GroupsClaim] != nil && claims[p.config.NameClaim] != nil) || provider.UserInfoEndpoint() == "" {
		return verified.Subject, claims, err
	}
	info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
	if err != nil || info.Subject != verified.Subject {
		return "", nil, cmp.Or(err, errors.New("the user's information is about somebody else"))
	}
	return verified.Subject, claims, info.Claims(&claims)
}

func (p *Provider) person(subject string, claims map[string]json.RawMessage) (access.Person, error) {
	var name string
	var groups jwt.ClaimStrings
	// What is missing or of another type leaves a person without a name, or without groups.
	_, _ = json.Unmarshal(claims[p.config.NameClaim], &name), json.Unmarshal(claims[p.config.GroupsClaim], &groups)
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
	switch verified := strings.Trim(string(claims["email_verified"]), `"`); {
	case name == "" || len(name) > maxName || strings.ContainsFunc(name, unprintable):
		return access.Person{}, fault.New(fault.NotPermitted, "%s gave no usable claim %q, so the ledger could not name you", p.Host, p.config.NameClaim)
	case p.config.NameClaim == "email" && verified != "true":
		return access.Person{}, fault.New(fault.NotPermitted, "%s does not say that it has verified the address %s", p.Host, name)
	case !strings.Contains(name, "@"):
		name += "@" + p.Host
	}
	m := roleOf(p.mappings, groups)
	return access.Person{Subject: p.config.Issuer + " " + subject, Name: name, Tenant: m.tenant, Role: m.role}, nil
}

func (p *Provider) oauth(provider *oidc.Provider) *oauth2.Config {
	return &oauth2.Config{
		ClientID: p.config.ClientID, ClientSecret: p.config.ClientSecret, Endpoint: provider.Endpoint(), RedirectURL: p.config.RedirectURL,
		Scopes: append([]string{oidc.ScopeOpenID}, p.config.Scopes...),
	}
}

func (p *Provider) discover(ctx context.Context) (*oidc.Provider, error) {
	if known := p.discovered.Load(); known != nil {
		return known, nil
	}
	if err := p.pace.admit("discovery"); err != nil {
		return nil, err
	}
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, p.client), p.config.Issuer)
	if err != nil {
		p.log.Error("the sign-in provider cannot be used", "error", err)
		return nil, fault.New(fault.Unavailable, "%s cannot be used at present; the server's log says why. A key still works", p.Host)
	}
	p.discovered.Store(provider)
	return provider, nil
}
