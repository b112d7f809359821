package backup

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/writ-sandbox/writ/internal/control/blobs"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/durable"
)

// Check reads a whole backup, and fails unless it is exactly what an installation with this master key wrote.
func Check(archive io.Reader, master keyring.Master) (Head, error) {
	return read(archive, master, func(*tar.Header, io.Reader) error { return nil })
}

func read(archive io.Reader, master keyring.Master, each func(*tar.Header, io.Reader) error) (head Head, err error) {
	const maxSmall = 4096
	members, digest := tar.NewReader(bufio.NewReaderSize(archive, 256<<10)), sha256.New()
	for first := true; ; first = false {
		header, err := members.Next()
		switch {
		case first && (err != nil || header.Name != headName):
			return head, errors.New("it is not a backup of Writ's; if it is compressed, unpack it first")
		case err != nil:
			return head, fmt.Errorf("it is cut short or damaged: %w", err)
		case header.Name == sealName:
			if seal, _ := io.ReadAll(io.LimitReader(members, maxSmall)); !hmac.Equal(seal, []byte(sealOf(master, digest))) {
				return head, errors.New("it has been damaged or edited")
			}
			return head, nil
		}
		describe(digest, header)
		content := io.TeeReader(members, digest)
		if first {
			err = readHead(io.LimitReader(content, maxSmall), master, &head)
		} else {
			err = each(header, content)
		}
		if err != nil {
			return head, err
		}
		if _, err := io.Copy(io.Discard, content); err != nil {
			return head, fmt.Errorf("it is cut short: %w", err)
		}
	}
}

func readHead(content io.Reader, master keyring.Master, head *Head) error {
	switch err := json.NewDecoder(content).Decode(head); {
	case err != nil:
		return fmt.Errorf("it is damaged: %w", err)
	case head.Version > Version || head.Schema > store.Schema:
		return fmt.Errorf("it has version %d and schema %d, and this Writ knows only %d and %d: upgrade Writ", head.Version, head.Schema, Version, store.Schema)
	case head.Master != fingerprint(master):
		return errors.New("it was taken under another master key")
	}
	return nil
}

// Target is where an installation is to be, as control.Config has it.
type Target struct{ Database, Blobs, Volumes, Scratch string }

// Load fills empty stores from a backup, which it checks before it writes anything. The database comes last, whole or not at all.
func Load(ctx context.Context, archive io.ReadSeeker, master keyring.Master, into Target) (Head, error) {
	head, err := read(archive, master, func(header *tar.Header, _ io.Reader) error {
		if into.Volumes == "" && strings.HasPrefix(header.Name, volumesDir+"/") {
			return errors.New("it has volumes, which a server with --database cannot have")
		}
		return nil
	})
	if err != nil {
		return head, err
	}
	parts, partsErr := blobs.Open(ctx, into.Blobs)
	_, seekErr := archive.Seek(0, io.SeekStart)
	dump, dumpErr := durable.Scratch(into.Scratch)
	if err := cmp.Or(partsErr, seekErr, dumpErr); err != nil {
		return head, err
	}
	defer dump.Close()
	// The file may have changed since, so the database waits for this reading's verdict.
	var size int64
	head, err = read(archive, master, func(header *tar.Header, content io.Reader) (err error) {
		switch dir, rest, _ := strings.Cut(header.Name, "/"); dir {
		case blobsDir:
			id, part, _ := strings.Cut(rest, "/")
			return parts.Put(ctx, id, part, header.Size, content)
		case volumesDir:
			return loadVolume(into.Volumes, rest, header, content)
		case databaseName:
			size, err = io.Copy(dump, content)
		}
		return err
	})
	if err != nil {
		return head, err
	}
	return head, store.Load(ctx, into.Database, head.Schema, head.TakenAt, io.NewSectionReader(dump, 0, size))
}

func loadVolume(dir, name string, header *tar.Header, content io.Reader) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return unpack(root, name, header, content)
}
