package rest

import (
	"context"
	"math"
	"net/http"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/review"
	"github.com/writ-sandbox/writ/internal/control/store"
)

type ofRun struct {
	Paged
	Run string `query:"run"`
}

type sandboxSearch struct {
	Paged
	Run   string `query:"run"`
	Text  string `query:"q" maxLength:"200" doc:"A part of their ID, template or worker, or of their run's ID, policy, labels or metadata"`
	State string `query:"state" maxLength:"32"`
}

func (d door) findSandboxes(x exchange, in *sandboxSearch) ([]store.Sandbox, error) {
	if in.Text == "" && in.State == "" {
		return d.Sandboxes.List(x, x.caller, in.Run, in.page())
	}
	return review.SearchSandboxes(x, d.Runs.Store.Reader, x.caller, in.Run, in.Text, in.State, in.page())
}

func (d door) sandboxRoutes() {
	serve(d, operation{route: "POST /v1/sandboxes", id: "create-sandbox", summary: "Start a sandbox", status: http.StatusCreated, body: client.SandboxRequest{}},
		func(x exchange, _ *none) (client.Sandbox, error) {
			request, err := decode(x, maxBody, decodeSandboxRequest)
			if err != nil {
				return client.Sandbox{}, err
			}
			sandbox, err := d.Sandboxes.Create(x, x.caller, request)
			return d.sandboxBody(x, sandbox), err
		})
	serve(d, operation{route: "GET /v1/sandboxes", id: "list-sandboxes", summary: "List sandboxes"},
		func(x exchange, in *sandboxSearch) (client.List[client.Sandbox], error) {
			found, err := d.findSandboxes(x, in)
			body := func(s store.Sandbox) client.Sandbox { return d.sandboxBody(x, s) }
			return page(in.Paged, found, body, func(s client.Sandbox) string { return s.ID }), err
		})
	serve(d, operation{route: "GET /v1/sandboxes/{id}", id: "get-sandbox", summary: "Read a sandbox's state"},
		func(x exchange, in *byID) (client.Sandbox, error) {
			sandbox, err := d.Sandboxes.Find(x, x.caller, in.ID)
			return d.sandboxBody(x, sandbox), err
		})
	serveEmpty(d, operation{route: "DELETE /v1/sandboxes/{id}", id: "delete-sandbox", summary: "End a sandbox, and drop its files"},
		func(x exchange, in *byID) error { return d.Sandboxes.Delete(x, x.caller, in.ID) })
}

func decodeSandboxRequest(n *document.Node) lifecycle.Request {
	n.OnlyFields([]string{"run", "policy", "template", "worker", "limits", "lifetime_seconds", "snapshot", "from_files", "idle_seconds", "resume_on_demand"})
	limits := n.Get("limits")
	limits.OnlyFields([]string{"cpus", "memory_mb", "processes", "disk_mb"})
	return lifecycle.Request{
		Run: n.Get("run").Name(), Policy: n.Get("policy").Name(), Template: n.Get("template").Name(), Worker: n.Get("worker").Name(),
		LifetimeSeconds: int64(n.Get("lifetime_seconds").Count()),
		Snapshot:        n.Get("snapshot").Name(), FromFiles: n.Get("from_files").Bool(),
		IdleSeconds: int64(n.Get("idle_seconds").Count()), ResumeOnDemand: n.Get("resume_on_demand").Bool(),
		Limits: store.Limits{
			CPUs: limits.Get("cpus").Number(math.MaxInt32), MemoryMB: int64(limits.Get("memory_mb").Count()),
			Processes: int64(limits.Get("processes").Count()), DiskMB: int64(limits.Get("disk_mb").Count()),
		},
	}
}

func (d door) sandboxBody(ctx context.Context, s store.Sandbox) client.Sandbox {
	return client.Sandbox{
		ID: s.ID(), Run: s.Run, State: string(s.State), Reason: s.Reason, Template: s.Template, CreatedAt: s.CreatedAt, ExpiresAt: s.ExpiresAt,
		Execution: executionBody(s.Route),
		Limits:    client.Limits(s.Limits), Unenforced: d.Unenforced(ctx, s.Route.Worker),
		Snapshot: s.Snapshot, IdleSeconds: s.IdleSeconds, ResumeOnDemand: s.ResumeOnDemand, PublicPorts: s.PublicPorts,
	}
}

func executionBody(r identity.Route) client.Execution {
	return client.Execution{Generation: r.Generation, Worker: r.Worker, Substrate: r.Substrate, Attempt: r.Attempt, Pod: r.Pod}
}
