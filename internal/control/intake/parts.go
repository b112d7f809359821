package intake

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

var errNotYours = errors.New("this worker has no business with that snapshot")

// putPart takes a part of a snapshot that the calling worker is taking. Workers thus hold no credential for the blob store.
func (i Intake) putPart(w http.ResponseWriter, r *http.Request) {
	ctx, part := r.Context(), r.PathValue("part")
	snapshot, err := i.Store.Snapshot(ctx, r.PathValue("snapshot"))
	switch most := layout.MaxPart(snapshot.Limits.MemoryMB<<20, snapshot.Limits.DiskMB<<20); {
	case err != nil || snapshot.Whole() || snapshot.Worker != caller(ctx).name || !slices.Contains(layout.Parts, part):
		relay.Fail(w, r, connect.CodePermissionDenied, errNotYours)
	case r.ContentLength < 0 || r.ContentLength > most:
		relay.Fail(w, r, connect.CodeResourceExhausted, fmt.Errorf("a part needs a length of at most %d bytes", most))
	default:
		if err := i.Blobs.Put(ctx, snapshot.ID, part, r.ContentLength, r.Body); err != nil {
			i.failPart(w, r, err)
		}
	}
}

// getPart gives a part of a snapshot, or an image, that a sandbox is starting from on the calling worker.
func (i Intake) getPart(w http.ResponseWriter, r *http.Request) {
	ctx, id := r.Context(), r.PathValue("snapshot")
	residents, err := i.Store.Residents(ctx, caller(ctx).name)
	needs := func(s store.Sandbox) bool {
		return s.State == store.Starting && (s.Snapshot == id || s.Settings.Root.Image.ID == id)
	}
	if err != nil || !slices.ContainsFunc(residents, needs) {
		relay.Fail(w, r, connect.CodePermissionDenied, errNotYours)
		return
	}
	content, err := i.Blobs.Open(ctx, id, r.PathValue("part"))
	if errors.Is(err, fs.ErrNotExist) {
		relay.Fail(w, r, connect.CodeNotFound, fs.ErrNotExist)
		return
	} else if err != nil {
		i.failPart(w, r, err)
		return
	}
	defer content.Close()
	if _, err := io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{content}, make([]byte, 256<<10)); err != nil {
		panic(http.ErrAbortHandler) // a part that is cut short must not look damaged
	}
}

// failPart keeps the store's own words from tenants, whom a worker's errors reach.
func (i Intake) failPart(w http.ResponseWriter, r *http.Request, err error) {
	i.Log.Error("the snapshot store failed", "error", err)
	relay.Fail(w, r, connect.CodeUnavailable, errors.New("the snapshot store failed; the server's log says why"))
}
