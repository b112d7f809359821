package rest

import (
	"net/http"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/store"
)

func (d door) lifecycleRoutes() {
	change := func(verb, summary string, body any, fields []string, act func(exchange, string, client.Resumption) (store.Sandbox, error)) {
		op := operation{route: "POST /v1/sandboxes/{id}/" + verb, id: verb + "-sandbox", summary: summary, body: body}
		if verb == "fork" {
			op.status = http.StatusCreated
		}
		serve(d, op, func(x exchange, in *byID) (client.Sandbox, error) {
			request, err := decode(x, maxBody, func(n *document.Node) client.Resumption {
				n.OnlyFields(fields)
				return client.Resumption{Worker: n.Get("worker").Name(), FromFiles: n.Get("from_files").Bool()}
			})
			if err != nil {
				return client.Sandbox{}, err
			}
			sandbox, err := act(x, in.ID, request)
			return d.sandboxBody(x, sandbox), err
		})
	}
	change("pause", "Save a sandbox, and end its execution", nil, nil,
		func(x exchange, id string, _ client.Resumption) (store.Sandbox, error) {
			return d.Sandboxes.Pause(x, x.caller, id)
		})
	change("resume", "Give a paused sandbox a new execution", client.Resumption{}, []string{"worker", "from_files"},
		func(x exchange, id string, r client.Resumption) (store.Sandbox, error) {
			return d.Sandboxes.Resume(x, x.caller, id, r.Worker, r.FromFiles)
		})
	change("move", "Give a running sandbox a new execution", client.Placement{}, []string{"worker"},
		func(x exchange, id string, r client.Resumption) (store.Sandbox, error) {
			return d.Sandboxes.Move(x, x.caller, id, r.Worker)
		})
	change("fork", "Start a copy of a sandbox, without its steps", client.Placement{}, []string{"worker"},
		func(x exchange, id string, r client.Resumption) (store.Sandbox, error) {
			return d.Sandboxes.Fork(x, x.caller, id, r.Worker)
		})
	change("reactivate", "Raise a sandbox's attempt, which voids its grants and keeps its streams", nil, nil,
		func(x exchange, id string, _ client.Resumption) (store.Sandbox, error) {
			return d.Sandboxes.Reactivate(x, x.caller, id)
		})
}

func (d door) snapshotRoutes() {
	serve(d, operation{route: "POST /v1/sandboxes/{id}/snapshots", id: "create-snapshot", summary: "Save a sandbox, which goes on", status: http.StatusCreated},
		func(x exchange, in *byID) (client.Snapshot, error) {
			if _, err := decode(x, maxBody, func(n *document.Node) none { n.OnlyFields(nil); return none{} }); err != nil {
				return client.Snapshot{}, err
			}
			snapshot, err := d.Sandboxes.Snapshot(x, x.caller, in.ID)
			return snapshotBody(snapshot), err
		})
	serve(d, operation{route: "GET /v1/snapshots", id: "list-snapshots", summary: "List the snapshots that are kept"},
		func(x exchange, in *ofRun) (client.List[client.Snapshot], error) {
			found, err := d.Sandboxes.Snapshots(x, x.caller, in.Run, in.page())
			return page(in.Paged, found, snapshotBody, func(s client.Snapshot) string { return s.ID }), err
		})
	serve(d, operation{route: "GET /v1/snapshots/{id}", id: "get-snapshot", summary: "Describe a snapshot"},
		func(x exchange, in *byID) (client.Snapshot, error) {
			snapshot, err := d.Sandboxes.FindSnapshot(x, x.caller, in.ID)
			return snapshotBody(snapshot), err
		})
	serveEmpty(d, operation{route: "DELETE /v1/snapshots/{id}", id: "delete-snapshot", summary: "Stop keeping a snapshot"},
		func(x exchange, in *byID) error { return d.Sandboxes.DeleteSnapshot(x, x.caller, in.ID) })
}

func snapshotBody(s store.Snapshot) client.Snapshot {
	manifest, _ := lifecycle.ManifestOf(s) // starting from it says what is wrong
	return client.Snapshot{
		ID: s.ID, Size: s.Size, Run: s.Run, Sandbox: s.Sandbox, Generation: s.Generation, Template: s.Template, Limits: client.Limits(s.Limits),
		Labels: append([]string{}, s.Labels...), CreatedAt: s.CreatedAt, Version: int(manifest.GetVersion()), HasFiles: lifecycle.HasFiles(manifest),
	}

}
