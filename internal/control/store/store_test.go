package store_test

import (
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/control/store"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *store.Store {
	t.Helper()
	db, err := store.Open(t.Context(), path)
	ok(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func put(t *testing.T, tx store.Tx, name string) error {
	return tx.PutSecret(t.Context(), store.Secret{Tenant: "tenant", Name: name, Sealed: []byte{1}})
}

func holds(t *testing.T, reader store.Reader, want string) {
	t.Helper()
	secrets, err := reader.Secrets(t.Context(), "tenant")
	ok(t, err)
	var names []string
	for _, secret := range secrets {
		names = append(names, secret.Name)
	}
	if got := strings.Join(names, " "); got != want {
		t.Fatalf("the store holds %q, want %q", got, want)
	}
}

func TestADatabaseWithANewerSchemaIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "writ.db")
	ok(t, open(t, path).Close())
	raw, err := sql.Open("sqlite", path)
	ok(t, err)
	_, err = raw.Exec("INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1)")
	ok(t, errors.Join(err, raw.Close()))
	if _, err := store.Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), "version 9999") || !strings.Contains(err.Error(), "upgrade Writ") {
		t.Fatalf("got %v", err)
	}
}

func TestAFailedTransactionLeavesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "writ.db")
	db, failure := open(t, path), errors.New("a later part failed")
	err := db.Write(t.Context(), func(tx store.Tx) error {
		ok(t, put(t, tx, "lost"))
		holds(t, tx.Reader, "lost")
		holds(t, db.Reader, "")
		return failure
	})
	if !errors.Is(err, failure) {
		t.Fatalf("got %v", err)
	}
	holds(t, db.Reader, "")
	ok(t, db.Write(t.Context(), func(tx store.Tx) error { return put(t, tx, "kept") }))
	ok(t, db.Close())
	holds(t, open(t, path).Reader, "kept")
}

func TestTheDatabaseIsPrivateWhateverItsPath(t *testing.T) {
	dir := t.TempDir()
	const name = "a b?c#d%41.db"
	db := open(t, filepath.Join(dir, name))
	ok(t, db.Write(t.Context(), func(tx store.Tx) error { return put(t, tx, "kept") }))
	files, err := os.ReadDir(dir)
	ok(t, err)
	for _, file := range files {
		info, err := file.Info()
		ok(t, err)
		if !strings.HasPrefix(file.Name(), name) || info.Mode().Perm() != 0o600 {
			t.Errorf("%s has the mode %s", file.Name(), info.Mode())
		}
	}
}
