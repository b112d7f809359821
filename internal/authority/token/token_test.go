package token_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/authority/token"
)

var (
	key  = signing.KeyFromSeed([32]byte{1})
	keys = signing.KeySet{key.ID: key.Public()}
	now  = time.Unix(1e9, 0)
	get  = token.Request{Host: "api.test", Method: "GET", Path: "/a"}
)

func list(t *testing.T, texts ...string) (parsed []capability.Capability) {
	t.Helper()
	for _, text := range texts {
		c, err := capability.ParseAllow(text)
		if err != nil {
			t.Fatal(err)
		}
		parsed = append(parsed, c)
	}
	return parsed
}

func subject(a capability.Authority) token.Subject {
	return token.Subject{Audience: "billing", Host: "api.test", Step: "step", Authority: a, Deadline: now.Add(10900 * time.Millisecond)}
}

func mint(t *testing.T, a capability.Authority) string {
	t.Helper()
	text, err := token.Mint(key, subject(a), now)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestTokenReachesWhatTheStepHolds(t *testing.T) {
	everything := list(t, "* *.test")
	forbidding := func(c capability.Capability) capability.Authority {
		c.Type = capability.HTTP
		c, err := c.CanonicalForbid()
		if err != nil {
			t.Fatal(err)
		}
		return capability.Authority{Allow: everything, Forbid: []capability.Capability{c}}
	}
	for name, test := range map[string]struct {
		capability.Authority
		allowed, refused []string
	}{
		"nothing": {refused: []string{"GET /a"}},
		"methods stay with their paths": {
			capability.Authority{Allow: list(t, "GET api.test/a/*", "POST api.test:8443/b", "PUT other.test", "tcp api.test:443")},
			[]string{"GET /a/1", "POST /b"}, []string{"POST /a/1", "GET /b", "PUT /b", "GET /a/1/2", "GET /a/..", "GET /a/1%2F2", "GET "},
		},
		"within": {
			capability.Authority{Allow: list(t, "GET,PUT api.test/*/x"), Within: new(list(t, "GET api.test/a/**", "PUT other.test"))},
			[]string{"GET /a/x"}, []string{"GET /b/x", "GET /a/y", "PUT /a/x"},
		},
		"within elsewhere": {capability.Authority{Allow: everything, Within: new(list(t, "GET other.test"))}, nil, []string{"GET /a"}},
		"forbid is loose": {
			forbidding(capability.Capability{Methods: []string{"GET"}, Paths: []string{"/admin/**"}}),
			[]string{"GET /a", "PUT /admin"}, []string{"GET /admin/x", "HEAD /admin", "GET /ADMIN;x"},
		},
		"forbid everything":     {forbidding(capability.Capability{Host: "api.test"}), nil, []string{"GET /a"}},
		"forbid elsewhere":      {forbidding(capability.Capability{Host: "other.test"}), []string{"GET /a"}, nil},
		"forbid each held port": {forbidding(capability.Capability{Ports: capability.Ports{80, 443}}), nil, []string{"GET /a"}},
		"forbid one held port":  {forbidding(capability.Capability{Ports: capability.Ports{80}}), []string{"GET /a"}, nil},
		"forbid an argument":    {forbidding(capability.Capability{Query: map[string]capability.Matcher{"force": {Any: true}}}), []string{"GET /a"}, nil},
		"matchers are left out": {capability.Authority{Allow: list(t, `POST api.test/a json={"/n":{"max":5}}`)}, []string{"POST /a"}, nil},
	} {
		text := mint(t, test.Authority)
		for want, requests := range map[error][]string{nil: test.allowed, token.ErrNotGranted: test.refused} {
			for _, request := range requests {
				method, path, _ := strings.Cut(request, " ")
				if _, err := token.Verify(keys, text, "billing", token.Request{Host: "API.test", Method: method, Path: path}, now); !errors.Is(err, want) {
					t.Errorf("%s: %s: got %v, want %v", name, request, err, want)
				}
			}
		}
	}
}

func TestVerifyChecksEveryBinding(t *testing.T) {
	text := mint(t, capability.Authority{Allow: list(t, "GET *.test")})
	deadline := now.Add(10 * time.Second)
	claims, err := token.Verify(keys, text, "billing", get, deadline.Add(-time.Nanosecond))
	if err != nil || claims.Subject != "step" || claims.ID == "" || token.KeyID(text) != key.ID {
		t.Fatal(claims, err)
	}
	resigned := func(tokenType string, change func(*token.Claims)) string {
		changed := claims
		change(&changed)
		text, _ := key.Sign(tokenType, changed)
		return text
	}
	errorOf := func(_ token.Claims, err error) error { return err }
	verify := func(text string) error { return errorOf(token.Verify(keys, text, "billing", get, now)) }
	for name, err := range map[string]error{
		"at the deadline, rounded down": errorOf(token.Verify(keys, text, "billing", get, deadline)),
		"another audience":              errorOf(token.Verify(keys, text, "payroll", get, now)),
		"no audience":                   errorOf(token.Verify(keys, text, "", get, now)),
		"another key":                   errorOf(token.Verify(signing.KeySet{key.ID: signing.KeyFromSeed([32]byte{2}).Public()}, text, "billing", get, now)),
		"another type":                  verify(resigned("writ-grant-v1+jwt", func(*token.Claims) {})),
		"another issuer":                verify(resigned(token.Type, func(c *token.Claims) { c.Issuer = "other" })),
		"no deadline":                   verify(resigned(token.Type, func(c *token.Claims) { c.ExpiresAt = nil })),
		"too long":                      verify(resigned(token.Type, func(c *token.Claims) { c.StepName = strings.Repeat("x", token.MaxBytes) })),
	} {
		if !errors.Is(err, token.ErrInvalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := token.Verify(keys, text, "billing", token.Request{Host: "other.test", Method: "GET", Path: "/a"}, now); !errors.Is(err, token.ErrNotGranted) {
		t.Errorf("another host of the wildcard: got %v", err)
	}
}

func TestMintRefusesWhatNoHeaderTakes(t *testing.T) {
	var a capability.Authority
	for i := range 20 {
		a.Allow = append(a.Allow, list(t, fmt.Sprint("GET api.test/", strings.Repeat("x", 500), i))...)
	}
	if _, err := token.Mint(key, subject(a), now); err == nil {
		t.Fatal("it was minted")
	}
}

func TestTokenReachesWhatItsBrowserMaySend(t *testing.T) {
	many := "browser navigate,download"
	for i := range capability.MaxDriverItems {
		many += fmt.Sprint(" api.test/catalogue/items/", i)
	}
	text := mint(t, capability.Authority{
		Allow:  list(t, many, "browser submit api.test/cart/*", "browser clipboard api.test/notes", "browser submit other.test"),
		Forbid: list(t, "POST api.test/cart/pay"),
	}.WithBrowsing())
	for request, want := range map[string]error{
		"GET /catalogue/items/63": nil, "POST /cart/add": nil,
		"POST /catalogue/items/63": token.ErrNotGranted, "POST /cart/pay": token.ErrNotGranted, "GET /notes": token.ErrNotGranted,
	} {
		method, path, _ := strings.Cut(request, " ")
		if _, err := token.Verify(keys, text, "billing", token.Request{Host: "api.test", Method: method, Path: path}, now); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", request, err, want)
		}
	}
}
