package access_test

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/store"
)

func TestC6APersonKeepsTheirIDAndTheirNameAndNothingOfAnEarlierRole(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	db, dbErr := store.Open(ctx, filepath.Join(dir, "db"))
	master, masterErr := keyring.OpenMaster(filepath.Join(dir, "key"))
	if err := errors.Join(dbErr, masterErr); err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	keys, tokens := access.Keys{Store: db}, access.Tokens{Store: db, Master: master}
	signIn := func(role string) access.Issued {
		issued, err := keys.SignIn(ctx, access.Person{Subject: "1", Name: "one@example.com", Tenant: "t", Role: role})
		if err != nil {
			t.Fatal(err)
		}
		return issued
	}
	isGood := func(token string) bool {
		_, err := tokens.KeyOf(ctx, "thing", token)
		return err == nil
	}

	asker := signIn(access.Agent)
	token := tokens.ForSubject(asker.APIKey, "thing")
	if !isGood(token) || keys.EndSession(ctx, asker.Secret) != nil || isGood(token) {
		t.Error("a person's token must work while they are signed in, and no longer")
	}
	asker, approver := signIn(access.Agent), signIn(access.Approver)
	if _, err := keys.Authenticate(ctx, asker.Secret); err == nil || isGood(token) || approver.ID != asker.ID {
		t.Errorf("after a change of role the old session gives %v, the token is good: %t, and the ID went from %s to %s", err, isGood(token), asker.ID, approver.ID)
	}
	if _, err := keys.SignIn(ctx, access.Person{Subject: "2", Name: approver.Name, Tenant: "t", Role: access.Approver}); !fault.Is(err, fault.Conflict) {
		t.Errorf("somebody else under the same name got %v", err)
	}
}
