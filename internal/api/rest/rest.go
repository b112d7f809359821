// Package rest is the HTTP API: a thin door onto the control plane.
package rest

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/api/console"
	"github.com/writ-sandbox/writ/internal/api/passage"
	"github.com/writ-sandbox/writ/internal/control"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ports"
	"github.com/writ-sandbox/writ/internal/control/store"
)

type door struct {
	*control.Plane
	api      huma.API
	portsURL ports.Template
}

const consolePath = "/console/"

// Handler serves the API, its OpenAPI document, the console and, under host names of their own, service ports.
func Handler(plane *control.Plane, portsURL ports.Template) http.Handler {
	config := huma.DefaultConfig("Writ", "1")
	// The documentation page would load scripts from elsewhere, and links to schemas would add fields to every body.
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil
	config.RejectUnknownQueryParameters = true
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer"}}
	config.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[client.StepChoice](), reflect.TypeFor[stepChoiceSchema]())
	config.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[client.Port](), reflect.TypeFor[portSchema]())
	config.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[client.Matcher](), reflect.TypeFor[matcherSchema]())
	config.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[json.Number](), reflect.TypeFor[float64]())

	mux := http.NewServeMux()
	d := door{plane, humago.New(mux, config), portsURL}
	d.api.UseMiddleware(d.authenticate)
	d.publicRoutes()
	d.adminRoutes()
	d.runRoutes()
	d.sandboxRoutes()
	d.lifecycleRoutes()
	d.snapshotRoutes()
	d.templateRoutes()
	d.portRoutes()
	d.browserRoutes()
	d.workerRoutes()
	d.stepRoutes()
	d.escalationRoutes()
	d.revocationRoutes()
	d.commandRoutes()
	d.fileRoutes()
	d.desktopRoutes()
	d.e2bRoutes()
	d.sessionRoutes()
	d.operationRoutes()
	d.reviewRoutes()
	mux.Handle("GET /{$}", http.RedirectHandler(consolePath, http.StatusFound))
	mux.Handle("GET "+consolePath, console.Handler())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ports.IsHost(r.Host) {
			d.proxy(w, r)
			return
		}
		passage.Inert(w)
		if err := d.requireOwnPage(r); err != nil {
			d.fail(w, err)
			return
		}
		if _, pattern := mux.Handler(r); pattern == "" {
			d.fail(w, fault.New(fault.NotFound, "there is no such call; /openapi.json lists them"))
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// exchange is a request with its caller. Handlers get it as their context.
type exchange struct {
	context.Context
	caller   access.Caller
	request  *http.Request
	response http.ResponseWriter
}

type exchangeKey struct{}

// operation describes a route. Bodies are read by handlers, with the strict reader that policies have, so body only documents one.
type operation struct {
	route, id, summary string
	status             int
	body               any
	public             bool
}

// bytesBody documents a body that is not JSON.
type bytesBody struct{}

func register[In, Out any](d door, op operation, handle func(exchange, *In) (*Out, error)) *huma.Operation {
	method, path, _ := strings.Cut(op.route, " ")
	described := huma.Operation{Method: method, Path: path, OperationID: op.id, Summary: op.summary, DefaultStatus: op.status}
	if !op.public {
		described.Security = []map[string][]string{{"key": {}}}
	}
	huma.Register(d.api, described, func(ctx context.Context, in *In) (*Out, error) {
		x, _ := ctx.Value(exchangeKey{}).(exchange)
		out, err := handle(x, in)
		if err != nil {
			return nil, d.announce(x.response, err)
		}
		return out, nil
	})
	item := d.api.OpenAPI().Paths[path]
	documented := map[string]**huma.Operation{
		http.MethodGet: &item.Get, http.MethodPut: &item.Put, http.MethodPost: &item.Post, http.MethodDelete: &item.Delete,
	}[method]
	if op.body != nil {
		// A copy, since huma would start reading the body of the operation that it serves.
		*documented = new(**documented)
		(*documented).RequestBody = &huma.RequestBody{Content: d.content("application/json", op.body)}
	}
	return *documented
}

type answer[T any] struct{ Body T }

// serve registers a route that answers with JSON.
func serve[In, Out any](d door, op operation, handle func(exchange, *In) (Out, error)) {
	register(d, op, func(x exchange, in *In) (*answer[Out], error) {
		out, err := handle(x, in)
		return &answer[Out]{out}, err
	})
}

// statused is an answer whose status is 202 while its step is pending.
type statused[T any] struct {
	Status int
	Body   T
}

// serveOrPend registers a route that answers with JSON, or with a pending step.
func serveOrPend[In, Out any](d door, op operation, handle func(exchange, *In) (Out, *store.Step, error)) {
	documented := register(d, op, func(x exchange, in *In) (*statused[any], error) {
		out, pending, err := handle(x, in)
		if pending != nil {
			return &statused[any]{http.StatusAccepted, stepBody(*pending)}, err
		}
		return &statused[any]{op.status, out}, err
	})
	documented.Responses[strconv.Itoa(op.status)].Content = d.content("application/json", *new(Out))
	d.documentPending(documented)
}

func (d door) documentPending(op *huma.Operation) {
	op.Responses["202"] = &huma.Response{Description: "The step waits for approval", Content: d.content("application/json", client.Step{})}
}

// serveEmpty registers a route that answers 204.
func serveEmpty[In any](d door, op operation, handle func(exchange, *In) error) {
	register(d, op, func(x exchange, in *In) (*struct{}, error) { return nil, handle(x, in) })
}

type (
	none struct{}
	byID struct {
		ID string `path:"id"`
	}
	byName struct {
		Name string `path:"name"`
	}
)

// Paged are the parameters of a list. huma reads embedded fields only if they are exported.
type Paged struct {
	After string `query:"after" doc:"The next of the page before"`
	Limit int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

func (p Paged) page() store.Page { return store.Page{After: p.After, Limit: p.Limit} }

func list[From, To any](items []From, convert func(From) To) client.List[To] {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return client.List[To]{Items: converted}
}

func page[From, To any](p Paged, items []From, convert func(From) To, id func(To) string) client.List[To] {
	result := list(items, convert)
	if len(items) == p.Limit {
		result.Next = id(result.Items[len(items)-1])
	}
	return result
}
