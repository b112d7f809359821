package templates

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/image"
	"github.com/writ-sandbox/writ/internal/control/quota"
	"github.com/writ-sandbox/writ/internal/control/store"
)

func uploadKey(name string) string { return cacheKey("upload", name) }

// Upload keeps a tar archive, which may be compressed, for recipes to name. Without a name, its digest is that.
func (t *Templates) Upload(ctx context.Context, caller access.Caller, name string, archive io.Reader) (string, error) {
	if err := cmp.Or(requireAdmin(caller), quota.RequireStorage(ctx, t.Store.Reader, caller.Tenant)); err != nil {
		return "", err
	}
	file, err := image.Spool(t.Scratch, archive)
	if err != nil {
		return "", blame(err)
	}
	defer file.Close()
	blob, err := t.keepFile(ctx, file, false)
	if err != nil {
		return "", err
	}
	name = cmp.Or(name, blob.Digest)
	return name, t.remember(ctx, caller.Tenant, uploadKey(name), store.Root{Image: blob})
}

func (t *Templates) uploaded(ctx context.Context, tenant, name string) (store.Blob, error) {
	root, found, err := t.recall(ctx, tenant, uploadKey(name))
	if err == nil && !found {
		err = fault.New(fault.NotFound, "no files have been uploaded as %.128q", name)
	}
	return root.Image, err
}

// Ticket says whether an upload is there, and returns what stands for the caller's key in that one upload, for an hour.
func (t *Templates) Ticket(ctx context.Context, caller access.Caller, name string) (ticket string, present bool, err error) {
	if err := requireAdmin(caller); err != nil {
		return "", false, err
	}
	_, present, err = t.recall(ctx, caller.Tenant, uploadKey(name))
	expiry := fmt.Sprint(time.Now().Add(time.Hour).Unix())
	return expiry + "." + t.Tokens.ForSubject(caller.APIKey, ticketSubject(expiry, name)), present, err
}

func ticketSubject(expiry, name string) string { return "upload until " + expiry + " of " + name }

// UploadWith is Upload for whoever has a ticket. A URL may leak, so it replaces nothing; the name is a hash of the files.
func (t *Templates) UploadWith(ctx context.Context, ticket, name string, archive io.Reader) error {
	caller, err := t.redeem(ctx, ticket, name)
	if err != nil {
		return err
	}
	switch _, present, err := t.recall(ctx, caller.Tenant, uploadKey(name)); {
	case err != nil:
		return err
	case present:
		_, err = io.Copy(io.Discard, io.LimitReader(archive, image.DefaultLimits.Bytes))
		return err
	}
	_, err = t.Upload(ctx, caller, name, archive)
	return err
}

func (t *Templates) redeem(ctx context.Context, ticket, name string) (access.Caller, error) {
	refusal := fault.New(fault.Unauthenticated, "the upload's URL is not valid, or no longer")
	expiry, token, _ := strings.Cut(ticket, ".")
	if seconds, _ := strconv.ParseInt(expiry, 10, 64); seconds < time.Now().Unix() {
		return access.Caller{}, refusal
	}
	key, err := t.Tokens.KeyOf(ctx, ticketSubject(expiry, name), token)
	if errors.Is(err, store.ErrNotFound) {
		err = refusal
	}
	return access.Caller{APIKey: key}, err
}
