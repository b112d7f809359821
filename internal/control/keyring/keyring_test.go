package keyring_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/guard"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newMaster(t *testing.T) keyring.Master {
	t.Helper()
	master, err := keyring.OpenMaster(filepath.Join(t.TempDir(), "master.key"))
	ok(t, err)
	return master
}

type installation struct {
	*keyring.Keyring
	db     *store.Store
	master keyring.Master
}

func install(t *testing.T) *installation {
	t.Helper()
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "writ.db"))
	ok(t, err)
	t.Cleanup(func() { db.Close() })
	i := &installation{db: db, master: newMaster(t)}
	i.restart(t)
	return i
}

func (i *installation) restart(t *testing.T) {
	t.Helper()
	var err error
	i.Keyring, err = keyring.Open(t.Context(), i.db, i.master)
	ok(t, err)
}

// expect checks which key signs grants, how many workers accept, and that these are among them.
func (i *installation) expect(t *testing.T, signer string, count int, others ...string) {
	t.Helper()
	accepted, err := guard.DecodeKeys(i.Keys().GrantKeys)
	ok(t, err)
	if i.Keys().Grant.ID != signer || len(accepted) != count {
		t.Fatalf("%s signs and %d keys are accepted, want %s and %d", i.Keys().Grant.ID, len(accepted), signer, count)
	}
	for _, id := range append(others, signer) {
		if accepted[id] == nil {
			t.Fatalf("%s is not accepted", id)
		}
	}
}

func TestAnotherMasterKeyOpensNothingAndHarmsNothing(t *testing.T) {
	i := install(t)
	signer := i.Keys().Grant.ID
	if _, err := keyring.Open(t.Context(), i.db, newMaster(t)); err == nil || !strings.Contains(err.Error(), "master key") {
		t.Fatalf("got %v", err)
	}
	i.restart(t)
	i.expect(t, signer, 1)
}

func TestADamagedMasterKeyIsRefusedAndKept(t *testing.T) {
	for _, content := range []string{"", `{"version":1,"key":"AAAA"}`, `{"version":2,"key":"` + strings.Repeat("A", 43) + `="}`} {
		path := filepath.Join(t.TempDir(), "master.key")
		ok(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := keyring.OpenMaster(path)
		if kept, _ := os.ReadFile(path); err == nil || string(kept) != content {
			t.Errorf("%q gave %v, and is now %q", content, err, kept)
		}
	}
}

func TestC5ASealedValueOpensOnlyUnchangedAndInItsPlace(t *testing.T) {
	master, value := newMaster(t), []byte("the credential")
	sealed := master.Seal("here", value)
	if got, err := master.Unseal("here", sealed); err != nil || !bytes.Equal(got, value) || bytes.Contains(sealed, value) {
		t.Fatalf("%q gave %q and %v", sealed, got, err)
	}
	if _, err := master.Unseal("there", sealed); err == nil {
		t.Error("it opened in another place")
	}
	for i := range sealed {
		edited := bytes.Clone(sealed)
		edited[i] ^= 1
		for _, bad := range [][]byte{edited, sealed[:i]} {
			if _, err := master.Unseal("here", bad); err == nil {
				t.Errorf("it opened though changed or cut at byte %d", i)
			}
		}
	}
}

func TestAKeyCopiedToAnotherRowIsRefused(t *testing.T) {
	i := install(t)
	rows, err := i.db.PrivateKeys(t.Context())
	ok(t, err)
	rows[0].ID = "copy"
	ok(t, i.db.Write(t.Context(), func(tx store.Tx) error { return tx.PutPrivateKey(t.Context(), rows[0]) }))
	if _, err := keyring.Open(t.Context(), i.db, i.master); err == nil || !strings.Contains(err.Error(), "cannot decrypt") {
		t.Fatalf("got %v", err)
	}
}

func TestW1RotationKeepsTheOldKeyUntilItsGrantsHaveExpired(t *testing.T) {
	i := install(t)
	before, began := i.Keys(), time.Now()
	old := before.Grant.ID
	next, err := i.rotateGrants(t, func(_ context.Context, version int64) error {
		i.expect(t, old, 2)
		if version <= before.GrantKeys.GetVersion() || version != i.Keys().GrantKeys.GetVersion() {
			t.Errorf("it waits for version %d, after %d", version, before.GrantKeys.GetVersion())
		}
		return nil
	})
	ok(t, err)
	select {
	case <-before.Replaced:
	default:
		t.Error("those who wait for new keys were not woken")
	}
	i.expect(t, next, 2, old)
	i.restart(t)
	ok(t, i.Retire(t.Context(), began.Add(grant.Lifetime+grant.Skew)))
	i.expect(t, next, 2, old)
	ok(t, i.Retire(t.Context(), time.Now().Add(time.Hour)))
	i.expect(t, next, 1)
}

func TestW1ARotationThatIsNotDeliveredKeepsTheOldKeySigning(t *testing.T) {
	i, silent := install(t), errors.New("a worker is silent")
	old := i.Keys().Grant.ID
	if _, err := i.rotateGrants(t, func(context.Context, int64) error { return silent }); !errors.Is(err, silent) {
		t.Fatalf("got %v", err)
	}
	i.expect(t, old, 2)
	i.restart(t)
	ok(t, i.Retire(t.Context(), time.Now().Add(time.Hour)))
	i.expect(t, old, 1)
}

func (i *installation) rotateGrants(t *testing.T, delivered func(context.Context, int64) error) (string, error) {
	unrecorded := func(store.Tx, ledger.Kind, ...string) error { return nil }
	return i.Rotate(t.Context(), keyring.Rotation{Purpose: keyring.ForGrants, Delivered: delivered, Record: unrecorded})
}
