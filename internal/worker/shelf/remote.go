package shelf

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

// Remote is the control plane's store, reached through it.
type Remote struct{ Control connect.HTTPClient }

// Put implements Shelf.
func (r Remote) Put(ctx context.Context, snapshot, part string, file *os.File, size int64) error {
	body, err := r.call(ctx, http.MethodPut, guard.PartPath(snapshot, part), io.NewSectionReader(file, 0, size), size)
	if err != nil {
		return err
	}
	return body.Close()
}

// Get implements Shelf.
func (r Remote) Get(ctx context.Context, snapshot string, part *pb.Part, to string) error {
	body, err := r.call(ctx, http.MethodGet, guard.PartPath(snapshot, part.GetName()), nil, 0)
	if connect.CodeOf(err) == connect.CodeNotFound {
		return fs.ErrNotExist
	} else if err != nil {
		return err
	}
	defer body.Close()
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, io.LimitReader(body, part.GetSize()+1))
	return errors.Join(err, file.Close())
}

func (r Remote) call(ctx context.Context, method, path string, body io.Reader, size int64) (io.ReadCloser, error) {
	if size == 0 {
		body = http.NoBody
	}
	request, err := http.NewRequestWithContext(ctx, method, mtls.ControlURL+path, body)
	if err != nil {
		return nil, err
	}
	request.ContentLength = size
	response, err := r.Control.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, relay.Failure(response)
	}
	return response.Body, nil
}
