package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrations embed.FS

// Schema is the number of the last migration.
const Schema = 6

func migrate(ctx context.Context, db *sql.DB, dialect goose.Dialect, wanted int64) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	if dialect == goose.DialectPostgres {
		files = postgresMigrations{files}
	}
	provider, err := goose.NewProvider(dialect, db, files)
	if err != nil {
		return err
	}
	current, known, err := provider.GetVersions(ctx)
	switch {
	case err != nil, current == wanted:
		return err
	case current > known:
		return fmt.Errorf("its schema is version %d, and this Writ knows only %d: upgrade Writ", current, known)
	case current > wanted:
		return errors.New("it is in use; restore into an empty one")
	}
	_, err = provider.UpTo(ctx, wanted)
	return err
}

// postgresMigrations respells SQLite's column types. Text must sort by its bytes, as pages assume.
type postgresMigrations struct{ fs.FS }

var (
	sqliteType    = regexp.MustCompile(`\b(BLOB|TEXT)\b`)
	postgresTypes = map[string]string{"BLOB": "BYTEA", "TEXT": `TEXT COLLATE "C"`}
)

func (m postgresMigrations) Open(name string) (fs.File, error) {
	file, err := m.FS.Open(name)
	if err != nil || path.Ext(name) != ".sql" {
		return file, err
	}
	text, err := io.ReadAll(file)
	if err != nil {
		file.Close()
		return nil, err
	}
	respelt := sqliteType.ReplaceAllStringFunc(string(text), func(name string) string { return postgresTypes[name] })
	return rewrittenFile{file, strings.NewReader(respelt)}, nil
}

type rewrittenFile struct {
	fs.File
	content io.Reader
}

func (f rewrittenFile) Read(buffer []byte) (int, error) { return f.content.Read(buffer) }
