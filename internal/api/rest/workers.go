package rest

import (
	"net/http"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/control/store"
)

func (d door) workerRoutes() {
	serve(d, operation{route: "GET /v1/workers", id: "list-workers", summary: "List workers"},
		func(x exchange, _ *none) (client.List[client.Worker], error) {
			workers, err := d.Workers(x, x.caller)
			return list(workers, workerBody), err
		})
	serve(d, operation{route: "POST /v1/workers/tokens", id: "create-join-token", summary: "Make a token that admits one worker", status: http.StatusCreated},
		func(x exchange, _ *none) (token client.JoinToken, err error) {
			token.Token, token.ExpiresAt, err = d.NewJoinToken(x, x.caller)
			return token, err
		})
	serveEmpty(d, operation{route: "POST /v1/workers/{name}/drain", id: "drain-worker", summary: "Move a worker's sandboxes away, and give it no more"},
		func(x exchange, in *byName) error { return d.Sandboxes.Drain(x, x.caller, in.Name) })
	serveEmpty(d, operation{route: "POST /v1/workers/{name}/undrain", id: "undrain-worker", summary: "Give a worker sandboxes again"},
		func(x exchange, in *byName) error { return d.Sandboxes.SetDraining(x, x.caller, in.Name, false) })
	serveEmpty(d, operation{route: "DELETE /v1/workers/{name}", id: "remove-worker", summary: "Forget a worker that is empty or silent"},
		func(x exchange, in *byName) error { return d.Sandboxes.RemoveWorker(x, x.caller, in.Name) })
}

func workerBody(w store.Worker) client.Worker {
	body := client.Worker{
		Name: w.Name, State: string(w.State), Substrate: w.Substrate, Unenforced: w.Unenforced, Address: w.Address,
		Machine: w.Machine, Sandboxes: w.Sandboxes, Slots: w.Slots, PromisedMB: w.PromisedMB, MemoryMB: w.MemoryMB, Pod: w.Pod,
	}
	if w.State == store.WorkerReady && w.Draining {
		body.State = "draining"
	}
	return body
}
