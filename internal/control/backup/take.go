package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"path"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/blobs"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/durable"
	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// hold is how long the blob store stays uncollected after a backup was last heard of.
const hold = 30 * time.Second

// Source is a running installation.
type Source struct {
	Store  *store.Store
	Blobs  blobs.Store
	Master keyring.Master
	// Scratch is a directory on disk. Volumes is the one that has them, or empty.
	Scratch, Volumes string
}

// contents is what the database refers to at one moment.
type contents struct {
	snapshots []store.Snapshot
	blobs     []store.Blob
	volumes   []store.Volume
}

// Take writes a backup while the installation goes on serving.
func (s Source) Take(ctx context.Context, caller access.Caller, to io.Writer) error {
	if err := caller.RequireOperator("take backups"); err != nil {
		return err
	}
	err := s.Store.Write(ctx, func(tx store.Tx) error {
		return cmp.Or(tx.HoldCollection(ctx, time.Now().Add(hold)), caller.Record(ctx, tx, caller.Tenant, ledger.BackupTaken, ""))
	})
	dump, dumpErr := durable.Scratch(s.Scratch)
	if dumpErr != nil {
		return dumpErr
	}
	defer dump.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go s.keepHolding(ctx)
	head := Head{Version, store.Schema, store.Now(), fingerprint(s.Master)}
	var all contents
	if err == nil {
		all, err = s.freeze(ctx, dump)
	}
	size, sizeErr := dump.Seek(0, io.SeekCurrent)
	encoded, encodeErr := json.Marshal(head)
	if err = cmp.Or(err, sizeErr, encodeErr); err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(to, 256<<10)
	w := &writer{archive: tar.NewWriter(buffered), digest: sha256.New(), at: head.TakenAt}
	w.file(headName, int64(len(encoded)), bytes.NewReader(encoded))
	s.addBlobs(ctx, w, all)
	for _, volume := range all.volumes {
		w.volume(s.Volumes, volume.ID)
	}
	w.file(leftOutName, int64(w.leftOut.Len()), &w.leftOut)
	w.file(databaseName, size, io.NewSectionReader(dump, 0, size))
	seal := sealOf(s.Master, w.digest)
	if w.file(sealName, int64(len(seal)), strings.NewReader(seal)); w.err != nil {
		return w.err
	}
	return cmp.Or(w.archive.Close(), buffered.Flush())
}

func (s Source) keepHolding(ctx context.Context) {
	for ticks := time.Tick(hold / 3); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			// If this keeps failing, a part may go missing, which fails the backup.
			_ = s.Store.Write(ctx, func(tx store.Tx) error { return tx.HoldCollection(ctx, time.Now().Add(hold)) })
		}
	}
}

// freeze writes to the disk, so that a slow caller keeps no transaction open.
func (s Source) freeze(ctx context.Context, dump io.Writer) (all contents, err error) {
	err = s.Store.Frozen(ctx, func(db store.Reader) error {
		var snapshotsErr, blobsErr, volumesErr error
		all.snapshots, snapshotsErr = db.NeededSnapshots(ctx)
		all.blobs, blobsErr = db.WholeBlobs(ctx)
		all.volumes, volumesErr = db.AllVolumes(ctx)
		buffered := bufio.NewWriter(dump)
		return cmp.Or(snapshotsErr, blobsErr, volumesErr, db.Dump(ctx, buffered), buffered.Flush())
	})
	return all, err
}

func (s Source) addBlobs(ctx context.Context, w *writer, all contents) {
	add := func(id, part string, size int64) {
		if w.err != nil {
			return
		}
		content, err := s.Blobs.Open(ctx, id, part)
		if err != nil {
			w.err = fmt.Errorf("read %s of %s: %w", part, id, err)
			return
		}
		defer content.Close()
		w.file(path.Join(blobsDir, id, part), size, content)
	}
	for _, snapshot := range all.snapshots {
		manifest, _ := lifecycle.ManifestOf(snapshot) // one that is damaged comes back as it is
		for _, part := range manifest.GetParts() {
			add(snapshot.ID, part.GetName(), part.GetSize())
		}
	}
	for _, blob := range all.blobs {
		add(blob.ID, layout.PartImage, blob.Size)
	}
}

// writer keeps its first error, and does nothing after it.
type writer struct {
	archive *tar.Writer
	digest  hash.Hash
	at      time.Time
	err     error
	// leftOut has a line for each of the first files of volumes that could not be taken.
	leftOut bytes.Buffer
}

func (w *writer) file(name string, size int64, content io.Reader) {
	w.add(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o600, ModTime: w.at}, content)
}

func (w *writer) add(header *tar.Header, content io.Reader) {
	if w.err != nil {
		return
	}
	header.ModTime = header.ModTime.Truncate(time.Second)
	describe(w.digest, header)
	if w.err = w.archive.WriteHeader(header); w.err == nil && header.Size > 0 {
		_, w.err = io.CopyN(io.MultiWriter(w.archive, w.digest), content, header.Size)
	}
	if w.err != nil {
		w.err = fmt.Errorf("back up %.200q: %w", header.Name, w.err)
	}
}
