package grant_test

import (
	"errors"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/signing"
)

func TestARememberedGrantIsStillHeldToItsKeyAgeAndPurpose(t *testing.T) {
	var (
		signer   grant.Signer
		verifier grant.Verifier
	)
	old, next, now := signing.KeyFromSeed([32]byte{1}), signing.KeyFromSeed([32]byte{2}), time.Unix(1e9, 0)
	keys := signing.KeySet{old.ID: old.Public()}
	files := grant.Grant{Route: identity.Route{Sandbox: "s", Generation: 1, Worker: "w", Substrate: "g", Attempt: 1}, Purpose: grant.Files}
	token, _ := signer.Sign(old, files, now)
	for range 2 {
		if got, err := verifier.Verify(keys, token, grant.Files, now); err != nil || got != files {
			t.Fatal(got, err)
		}
	}
	_, withdrawn := verifier.Verify(signing.KeySet{old.ID: next.Public()}, token, grant.Files, now)
	_, expired := verifier.Verify(keys, token, grant.Files, now.Add(grant.Lifetime+grant.Skew+time.Second))
	_, misused := verifier.Verify(keys, token, grant.Commands, now)
	for i, err := range []error{withdrawn, expired, misused} {
		if !errors.Is(err, identity.ErrDeny) {
			t.Errorf("case %d: got %v", i, err)
		}
	}
	soon, _ := signer.Sign(old, files, now.Add(time.Second))
	rotated, _ := signer.Sign(next, files, now)
	later, _ := signer.Sign(next, files, now.Add(time.Minute))
	if soon != token || rotated == token || later == rotated {
		t.Error("a token is to be handed out again only soon, and under the same key")
	}
}
