//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/writ-sandbox/writ/internal/control"
	"github.com/writ-sandbox/writ/internal/control/backup"
	"github.com/writ-sandbox/writ/internal/control/catalog"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/durable"
)

// Places are those of a server that is not running, as ServeOptions has them.
type Places struct{ DataDir, Database, Blobs, MasterKey string }

// hold keeps a server out of the data directory until the node is closed.
func (n *node) hold(at Places) (dir string, config control.Config, err error) {
	if dir, err = orStateDir(at.DataDir, serverDir); err == nil {
		dir, err = n.claim(dir)
	}
	if errors.Is(err, errInUse) {
		err = fmt.Errorf("%w: stop the server first", err)
	}
	if err == nil {
		config, err = planeConfig(dir, ServeOptions{Database: at.Database, Blobs: at.Blobs, MasterKey: at.MasterKey})
	}
	return dir, within(dir, config), err
}

// Restored describes a backup. A check alone counts nothing.
type Restored struct {
	TakenAt          time.Time
	Ledgers, Entries int64
}

// CheckBackup changes nothing.
func CheckBackup(archive io.Reader, masterKey string) (Restored, error) {
	master, err := keyring.ReadMaster(masterKey)
	if err != nil {
		return Restored{}, err
	}
	head, err := backup.Check(archive, master)
	return Restored{TakenAt: head.TakenAt}, err
}

// Restore fills the empty stores of a server from a backup, and verifies every ledger.
func Restore(ctx context.Context, archive io.ReadSeeker, at Places) (restored Restored, err error) {
	n := node{log: slog.Default()}
	defer func() { err = errors.Join(err, n.close()) }()
	dir, config, err := n.hold(at)
	if err != nil {
		return restored, err
	}
	if present, _ := os.ReadDir(dir); len(present) > 1 || (len(present) == 1 && present[0].Name() != masterKeyFile) {
		return restored, fmt.Errorf("%s is not empty; restore into a new --data", dir)
	}
	master, err := keyring.ReadMaster(config.MasterKey)
	if err != nil {
		return restored, fmt.Errorf("--master-key must name the key that the backup was taken under: %w", err)
	}
	head, err := backup.Load(ctx, archive, master, backup.Target{Database: config.Database, Blobs: config.Blobs, Volumes: config.Volumes, Scratch: dir})
	if err == nil && at.Database == "" {
		err = keepCopy(config.MasterKey, filepath.Join(dir, masterKeyFile))
	}
	if err == nil {
		err = n.openPlane(ctx, dir, config)
	}
	if restored.TakenAt = head.TakenAt; err == nil {
		restored.Ledgers, restored.Entries, err = backup.Verify(ctx, n.plane.Runs)
	}
	return restored, err
}

// keepCopy lets a restored server start with no other flag than --data.
func keepCopy(from, to string) error {
	data, err := os.ReadFile(from)
	if err == nil {
		err = durable.Create(to, data)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// RotateMaster returns the new key's file, and the old one's. No replica may be running, since it would go on sealing with the old.
func RotateMaster(ctx context.Context, at Places, by string, withdraw bool) (file, kept string, err error) {
	var n node
	defer func() { err = errors.Join(err, n.close()) }()
	_, config, err := n.hold(at)
	if _, missing := os.Stat(config.Database); err != nil || (at.Database == "" && missing != nil) {
		return "", "", cmp.Or(err, missing)
	}
	if shared, err := url.Parse(config.Database); err == nil && shared.Scheme != "" {
		options := shared.Query()
		options.Set("application_name", "writ-key-rotate")
		shared.RawQuery = options.Encode()
		config.Database = shared.String()
	}
	db, err := store.Open(ctx, config.Database)
	if err != nil {
		return "", "", err
	}
	defer db.Close()
	if others, err := db.OtherSessions(ctx); err != nil || others > 0 {
		return "", "", cmp.Or(err, fmt.Errorf("the database has %d other connections: stop every replica first", others))
	}
	kept, err = keyring.ReplaceMaster(config.MasterKey, func(from, to keyring.Master) error { return catalog.Reseal(ctx, db, from, to, by, withdraw) })
	return config.MasterKey, kept, err
}
