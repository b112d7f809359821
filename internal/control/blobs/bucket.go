package blobs

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"time"

	"github.com/minio/minio-go/v7"
)

const (
	// An upload holds one chunk in memory.
	chunkSize = 16 << 20
	// maxChunks is S3's limit, so chunks must grow for a part of over 156 GiB.
	maxChunks = 10_000
	// patience bounds the check at opening, and the cleaning up after a failure.
	patience = 10 * time.Second
)

// bucket keeps a part in the object PREFIX/SNAPSHOT/PART.
type bucket struct {
	client       *minio.Core
	name, prefix string
	secrets      []string
}

func (b *bucket) Put(ctx context.Context, snapshot, part string, size int64, content io.Reader) error {
	if err := checkNames(snapshot, part); err != nil {
		return err
	}
	if size < 0 {
		return fmt.Errorf("a part cannot have %d bytes", size)
	}
	key, source := path.Join(b.prefix, snapshot, part), &sized{ctx: ctx, content: content, size: size}
	if size > chunkSize {
		return b.failure("put", key, b.putChunks(ctx, key, source))
	}
	whole, err := source.next(make([]byte, size))
	if err == nil {
		_, err = b.client.PutObject(ctx, b.name, key, bytes.NewReader(whole), size, "", "", minio.PutObjectOptions{})
	}
	return b.failure("put", key, err)
}

// putChunks is not left to the library, which ignores excess content and cannot abort once ctx has ended.
func (b *bucket) putChunks(ctx context.Context, key string, source *sized) (err error) {
	upload, err := b.client.NewMultipartUpload(ctx, b.name, key, minio.PutObjectOptions{})
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
			defer cancel()
			b.client.AbortMultipartUpload(ctx, b.name, key, upload) //nolint:errcheck // Remove drops what is left
		}
	}()
	buffer := make([]byte, max(chunkSize, source.size/maxChunks+1))
	var chunks []minio.CompletePart
	for source.read < source.size {
		chunk, err := source.next(buffer)
		if err != nil {
			return err
		}
		number := len(chunks) + 1
		stored, err := b.client.PutObjectPart(ctx, b.name, key, upload, number, bytes.NewReader(chunk), int64(len(chunk)), minio.PutObjectPartOptions{})
		if err != nil {
			return err
		}
		chunks = append(chunks, minio.CompletePart{PartNumber: number, ETag: stored.ETag})
	}
	_, err = b.client.CompleteMultipartUpload(ctx, b.name, key, upload, chunks, minio.PutObjectOptions{})
	return err
}

func (b *bucket) Open(ctx context.Context, snapshot, part string) (io.ReadCloser, error) {
	if err := checkNames(snapshot, part); err != nil {
		return nil, err
	}
	key := path.Join(b.prefix, snapshot, part)
	content, _, _, err := b.client.GetObject(ctx, b.name, key, minio.GetObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		err = fs.ErrNotExist
	}
	return content, b.failure("open", key, err)
}

func (b *bucket) Remove(ctx context.Context, snapshot string) error {
	if err := checkNames(snapshot); err != nil {
		return err
	}
	prefix := path.Join(b.prefix, snapshot) + "/"
	// Uploads go first, lest one finish between the two.
	if err := b.abortUploads(ctx, prefix); err != nil {
		return b.failure("remove", prefix, err)
	}
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if object.Err != nil {
			return b.failure("remove", prefix, object.Err)
		}
		if err := b.client.RemoveObject(ctx, b.name, object.Key, minio.RemoveObjectOptions{}); err != nil {
			return b.failure("remove", object.Key, err)
		}
	}
	// A listing ends without an error when ctx does.
	return ctx.Err()
}

func (b *bucket) abortUploads(ctx context.Context, prefix string) error {
	const pageSize = 1000
	for page := (minio.ListMultipartUploadsResult{IsTruncated: true}); page.IsTruncated; {
		var err error
		if page, err = b.client.ListMultipartUploads(ctx, b.name, prefix, page.NextKeyMarker, page.NextUploadIDMarker, "", pageSize); err != nil {
			return err
		}
		for _, upload := range page.Uploads {
			err := b.client.AbortMultipartUpload(ctx, b.name, upload.Key, upload.UploadID)
			if err != nil && minio.ToErrorResponse(err).Code != minio.NoSuchUpload {
				return err
			}
		}
	}
	return nil
}
