package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
)

const placeKind = "DIR|URL"

// parseStore takes a directory, or a bucket's URL.
func parseStore(text string) (string, error) {
	if _, err := parseName(text); err != nil || strings.Contains(text, "://") {
		return text, err
	}
	return filepath.Abs(text)
}

func (p *Places) register(flags *pflag.FlagSet) {
	flags.Var(flagValue(&p.DataDir, "DIR", parseName), "data", "where the server's state is kept (default ~/.local/state/writ/server)")
	flags.Var(flagValue(&p.Database, "URL", parseName), "database", "a postgres:// database that replicas share, or set WRIT_DATABASE (default SQLite in --data)")
	flags.Var(flagValue(&p.Blobs, placeKind, parseStore), "blobs", "where snapshots are kept: a directory or s3://BUCKET/PREFIX (default in --data, or with --database ~/.local/state/writ/snapshots)")
	flags.Var(flagValue(&p.MasterKey, "FILE", parseName), "master-key", "the key that seals secrets (default in --data, or with --database ~/.local/state/writ/master.key)")
}

func (p Places) withEnvironment() Places {
	p.Database = cmp.Or(p.Database, os.Getenv("WRIT_DATABASE"))
	return p
}
