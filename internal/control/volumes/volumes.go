// Package volumes keeps directories that outlast sandboxes. They lie on the server, whose own worker alone can mount them.
package volumes

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/layout"
)

const (
	maxPerTenant = 1000
	maxMounts    = 16
)

// Volumes is the volumes of every tenant.
type Volumes struct {
	Store  *store.Store
	Master keyring.Master
	// Dir is empty if this server can have none.
	Dir string
}

// Create makes one. Nothing bounds its size, so that takes an administrator.
func (v Volumes) Create(ctx context.Context, caller access.Caller, name string) (store.Volume, error) {
	if err := cmp.Or(caller.Require("make volumes", access.Admin), ids.CheckName("volume", name)); err != nil {
		return store.Volume{}, err
	}
	if v.Dir == "" {
		return store.Volume{}, fault.New(fault.Invalid, "volumes are not supported with --database or --no-worker: they lie on the server, for its own worker")
	}
	volume := store.Volume{ID: ids.New("vol"), Tenant: caller.Tenant, Name: name, CreatedBy: caller.ID}
	return volume, v.Store.Write(ctx, func(tx store.Tx) error {
		switch others, err := tx.Volumes(ctx, caller.Tenant); {
		case err != nil:
			return err
		case slices.ContainsFunc(others, func(other store.Volume) bool { return other.Name == name }):
			return fault.New(fault.Conflict, "there is a volume %s already", name)
		case len(others) >= maxPerTenant:
			return fault.New(fault.LimitExceeded, "the tenant has %d volumes, which is the limit", maxPerTenant)
		}
		return cmp.Or(os.MkdirAll(v.Dir, 0o700), os.Mkdir(filepath.Join(v.Dir, volume.ID), 0o755), tx.AddVolume(ctx, volume),
			caller.Record(ctx, tx, caller.Tenant, ledger.VolumeCreated, name, "id", volume.ID))
	})
}

// List returns the tenant's. A run's key, which a model may hold, has none.
func (v Volumes) List(ctx context.Context, caller access.Caller) ([]store.Volume, error) {
	if err := caller.Require("use volumes", access.Admin, access.Agent); err != nil {
		return nil, err
	}
	return v.Store.Volumes(ctx, caller.Tenant)
}

// Find takes an ID or a name.
func (v Volumes) Find(ctx context.Context, caller access.Caller, name string) (store.Volume, error) {
	all, err := v.List(ctx, caller)
	at := slices.IndexFunc(all, func(volume store.Volume) bool { return volume.ID == name || volume.Name == name })
	if at < 0 {
		return store.Volume{}, cmp.Or[error](err, fault.Unknown("volume"))
	}
	return all[at], nil
}

// Delete removes one that no sandbox mounts, with its files.
func (v Volumes) Delete(ctx context.Context, caller access.Caller, id string) error {
	volume, err := v.Find(ctx, caller, id)
	if err = cmp.Or(err, caller.Require("delete volumes", access.Admin)); err != nil {
		return err
	}
	err = v.Store.Write(ctx, func(tx store.Tx) error {
		live, err := tx.LiveSandboxes(ctx, &store.Visible{Tenant: caller.Tenant})
		for _, sandbox := range live {
			if slices.ContainsFunc(sandbox.Settings.Volumes, func(m store.Mount) bool { return m.Volume == volume.ID }) {
				return fault.New(fault.Conflict, "sandbox %s mounts the volume", sandbox.ID())
			}
		}
		return cmp.Or(err, tx.DeleteVolume(ctx, volume.ID), caller.Record(ctx, tx, caller.Tenant, ledger.VolumeDeleted, volume.Name, "id", volume.ID))
	})
	if err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(v.Dir, volume.ID))
}

// Mounts finds the volumes that mounts name, and puts parents first. A step sees one only as far as it is granted its path.
func (v Volumes) Mounts(ctx context.Context, caller access.Caller, mounts []store.Mount) ([]store.Mount, error) {
	if len(mounts) > maxMounts {
		return nil, fault.New(fault.Invalid, "a sandbox mounts at most %d volumes", maxMounts)
	}
	for i, mount := range mounts {
		volume, err := v.Find(ctx, caller, mount.Name)
		if err != nil {
			return nil, err
		}
		// No capability can name /proc, /sys, /dev or Writ's own directory.
		place, err := capability.Capability{Type: capability.FS, Mount: mount.Path, Mode: capability.Write}.Canonical()
		top, _, _ := strings.Cut(strings.TrimPrefix(place.Mount, "/"), "/")
		if err != nil || top == "" || top == "etc" || slices.Contains(layout.ProgramDirs, "/"+top) {
			return nil, fault.New(fault.Invalid, "a volume cannot be mounted at %.200q", mount.Path)
		}
		mounts[i] = store.Mount{Volume: volume.ID, Name: volume.Name, Path: place.Mount}
	}
	slices.SortFunc(mounts, func(a, b store.Mount) int { return strings.Compare(a.Path, b.Path) })
	for i := 1; i < len(mounts); i++ {
		// A sandbox could put a link where the inner one is to go.
		if slices.ContainsFunc(mounts[:i], func(outer store.Mount) bool { return strings.HasPrefix(mounts[i].Path+"/", outer.Path+"/") }) {
			return nil, fault.New(fault.Invalid, "a volume cannot be mounted at %s, within another", mounts[i].Path)
		}
	}
	return mounts, nil
}

// Token is good for a volume's files, for as long as the caller's key is.
func (v Volumes) Token(caller access.Caller, id string) string {
	return v.tokens().ForSubject(caller.APIKey, "volume "+id)
}

func (v Volumes) tokens() access.Tokens { return access.Tokens{Store: v.Store, Master: v.Master} }

// Open returns the files of a token's volume, and whose the token is.
func (v Volumes) Open(ctx context.Context, id, token string) (files Files, caller access.Caller, err error) {
	if caller.APIKey, err = v.tokens().KeyOf(ctx, "volume "+id, token); errors.Is(err, store.ErrNotFound) {
		err = fault.New(fault.Unauthenticated, "the call needs the volume's token")
	}
	if err == nil {
		_, err = v.Find(ctx, caller, id)
	}
	if err == nil {
		files.root, err = os.OpenRoot(filepath.Join(v.Dir, id))
	}
	return files, caller, err
}
