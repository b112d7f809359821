// Package backup writes all that an installation has stored, but its master key, as one tar archive, and reads that back.
package backup

import (
	"archive/tar"
	"encoding/hex"
	"fmt"
	"hash"
	"time"

	"github.com/writ-sandbox/writ/internal/control/keyring"
)

// Version is the format's.
const Version = 1

// The members, in their order. The last vouches for all the others.
const (
	headName     = "backup.json"
	blobsDir     = "blobs"
	volumesDir   = "volumes"
	leftOutName  = "left-out.txt"
	databaseName = "database.jsonl"
	sealName     = "seal"
)

// Head describes a backup.
type Head struct {
	Version int       `json:"version"`
	Schema  int64     `json:"schema"`
	TakenAt time.Time `json:"taken_at"`
	// Master tells a wrong master key from damage.
	Master string `json:"master"`
}

func fingerprint(master keyring.Master) string { return master.Tag("backup master") }

// describe adds to a digest all that a restore takes from a member's header.
func describe(digest hash.Hash, h *tar.Header) {
	fmt.Fprintf(digest, "%q %d %q %o %d %d %d %d\n", h.Name, h.Typeflag, h.Linkname, h.Mode, h.Uid, h.Gid, h.ModTime.Unix(), h.Size)
}

func sealOf(master keyring.Master, digest hash.Hash) string {
	return master.Tag("backup " + hex.EncodeToString(digest.Sum(nil)))
}
