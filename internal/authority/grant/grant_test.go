package grant_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/signing"
)

var (
	key      = signing.KeyFromSeed([32]byte{1})
	keys     = signing.KeySet{key.ID: key.Public()}
	now      = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	route    = identity.Route{Sandbox: "box", Generation: 7, Worker: "one", Substrate: "gvisor", Attempt: 2}
	commands = grant.Grant{Route: route, Purpose: grant.Commands}
)

func sign(t *testing.T, key signing.Key, g grant.Grant) string {
	t.Helper()
	token, err := grant.Sign(key, g, now)
	if err != nil {
		t.Fatal(err)
	}
	return token
}

// admitted also checks that a refusal is a denial, and gives nothing of the grant.
func admitted(t *testing.T, token string, purpose grant.Purpose, at time.Time) bool {
	t.Helper()
	g, err := grant.Verify(keys, token, purpose, at)
	if err != nil && (!errors.Is(err, identity.ErrDeny) || g != grant.Grant{}) {
		t.Errorf("a refusal gave %+v and %v", g, err)
	}
	return err == nil
}

func TestW1AGrantCarriesItsWholeRouteAndTerms(t *testing.T) {
	want := grant.Grant{Route: route, Purpose: grant.Holding, Step: "step", Terms: &grant.Terms{
		Authority: capability.Authority{Allow: []capability.Capability{{Type: capability.FS, Mount: "/work", Mode: capability.Read}}, Within: &[]capability.Capability{}},
		Upstreams: map[string]grant.Upstream{"api.test": {Origin: "https://origin.test", CAPEM: []byte("pem"), Private: true}},
		Adopt:     3, Revision: 4, Deadline: now, TTL: time.Minute, Placeholders: []string{"TOKEN"},
	}}
	if got, err := grant.Verify(keys, sign(t, key, want), grant.Holding, now); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v and %v, want %+v", got, err, want)
	}
}

func TestW1AGrantLasts120SecondsWith15OfSkew(t *testing.T) {
	token := sign(t, key, commands)
	for age, want := range map[time.Duration]bool{-16: false, -14: true, 0: true, 120 + 14: true, 120 + 16: false} {
		if got := admitted(t, token, grant.Commands, now.Add(age*time.Second)); got != want {
			t.Errorf("at %d s: admitted is %t", age, got)
		}
	}
}

func TestW1AGrantIsGoodForOnePurpose(t *testing.T) {
	purposes := []grant.Purpose{grant.Lifecycle, grant.Steps, grant.Commands, grant.Files, grant.Holding}
	for _, signed := range purposes {
		g := grant.Grant{Route: route, Purpose: signed}
		if signed == grant.Holding {
			g.Terms = &grant.Terms{}
		}
		for _, wanted := range purposes {
			if got := admitted(t, sign(t, key, g), wanted, now); got != (signed == wanted) {
				t.Errorf("a grant for %s, offered for %s: admitted is %t", signed, wanted, got)
			}
		}
	}
}

func TestW1AnIncompleteGrantIsDenied(t *testing.T) {
	grants := []grant.Grant{{Route: route, Purpose: grant.Holding}, {Route: route, Purpose: grant.Files, Terms: &grant.Terms{}}}
	for field := range reflect.TypeFor[identity.Route]().Fields() {
		if field.Name == "Pod" { // only a pod has one
			continue
		}
		g := commands
		reflect.ValueOf(&g.Route).Elem().FieldByIndex(field.Index).SetZero()
		grants = append(grants, g)
	}
	for _, g := range grants {
		if admitted(t, sign(t, key, g), g.Purpose, now) {
			t.Errorf("admitted %+v", g)
		}
	}
}

func TestW5WhatIsNotASignedGrantIsDenied(t *testing.T) {
	signed := func(token string, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		return token
	}
	const grantType = "writ-grant-v1+jwt"
	claims := jwt.MapClaims{"route": route, "purpose": grant.Commands, "exp": now.Unix() + 60}
	if !admitted(t, signed(key.Sign(grantType, claims)), grant.Commands, now) {
		t.Fatal("the claims that the cases start from are not a grant's")
	}
	unsigned := jwt.NewWithClaims(jwt.SigningMethodNone, claims)
	unsigned.Header["typ"], unsigned.Header["kid"] = grantType, key.ID
	var head ledger.Entry
	line, err := ledger.SignHead(key, "run", ledger.Tip{}, now)
	if err := errors.Join(err, json.Unmarshal(line, &head)); err != nil {
		t.Fatal(err)
	}
	for name, token := range map[string]string{
		"an unknown key":                      sign(t, signing.KeyFromSeed([32]byte{2}), commands),
		"alg none":                            signed(unsigned.SignedString(jwt.UnsafeAllowNoneSignatureType)),
		"no expiry":                           signed(key.Sign(grantType, jwt.MapClaims{"route": route, "purpose": grant.Commands})),
		"a ledger's head":                     head.Signature,
		"a head's type with a grant's claims": signed(key.Sign("writ-ledger-head-v1+jwt", claims)),
		"nothing":                             "",
	} {
		if admitted(t, token, grant.Commands, now) {
			t.Errorf("admitted %s", name)
		}
	}
}

func TestC2TermsAllowNoSkewAndNoMoreThanTheirTTL(t *testing.T) {
	terms := grant.Terms{Deadline: now.Add(time.Minute), TTL: time.Minute}
	for age, want := range map[time.Duration]time.Duration{-3600: 60, 0: 60, 45: 15, 60: 0, 61: -1} {
		if got := terms.Remaining(now.Add(age * time.Second)); got != want*time.Second {
			t.Errorf("at %d s, %s remain, want %d s", age, got, want)
		}
	}
}
