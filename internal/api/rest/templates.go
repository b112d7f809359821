package rest

import (
	"net/http"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/recipe"
	"github.com/writ-sandbox/writ/internal/control/store"
)

func (d door) templateRoutes() {
	serve(d, operation{route: "GET /v1/templates", id: "list-templates", summary: "List templates"},
		func(x exchange, _ *none) (client.List[client.Template], error) {
			found, err := d.Templates.List(x, x.caller, "")
			return list(found, templateBody), err
		})
	serve(d, operation{route: "GET /v1/templates/{name}", id: "get-template", summary: "Describe a template"},
		func(x exchange, in *byName) (client.Template, error) {
			template, err := d.Templates.Find(x, x.caller, in.Name)
			return templateBody(template), err
		})
	serveEmpty(d, operation{route: "DELETE /v1/templates/{name}", id: "delete-template", summary: "Remove a template, or one of its tags"},
		func(x exchange, in *byName) error { return d.Templates.Delete(x, x.caller, in.Name) })
	serve(d, operation{route: "POST /v1/uploads", id: "upload-build-files", summary: "Store a tar archive for recipes", status: http.StatusCreated, body: bytesBody{}},
		func(x exchange, _ *none) (client.Upload, error) {
			id, err := d.Templates.Upload(x, x.caller, "", x.request.Body)
			return client.Upload{ID: id}, err
		})
	d.buildRoutes()
}

func (d door) buildRoutes() {
	serve(d, operation{route: "POST /v1/templates/{name}/builds", id: "start-build", summary: "Begin to build a template", status: http.StatusAccepted, body: client.Recipe{}},
		func(x exchange, in *byName) (client.Build, error) {
			r, err := parse(x, recipe.MaxBytes, recipe.Parse)
			if err != nil {
				return client.Build{}, err
			}
			build, err := d.Templates.Reserve(x, x.caller, in.Name, nil, store.Limits{})
			if err == nil {
				build, err = d.Templates.Begin(x, x.caller, build.ID, r)
			}
			return buildBody(build), err
		})
	serve(d, operation{route: "GET /v1/builds/{id}", id: "get-build", summary: "Read a build's state"},
		func(x exchange, in *byID) (client.Build, error) {
			build, err := d.Templates.FindBuild(x, x.caller, in.ID)
			return buildBody(build), err
		})
	type fromLine struct {
		ID     string `path:"id"`
		Offset int64  `query:"offset" minimum:"0" doc:"How many lines to pass over"`
	}
	serveStream(d, operation{route: "GET /v1/builds/{id}/log", id: "follow-build", summary: "Stream a build's log, and then its end"}, client.BuildEvent{},
		func(x exchange, in *fromLine, out *stream) error {
			build, err := d.Templates.Follow(x, x.caller, in.ID, in.Offset, func(line store.BuildLine) error {
				return out.send(client.BuildEvent{Time: line.Time, Line: line.Text})
			})
			if err != nil {
				return err
			}
			return out.send(client.BuildEvent{Ended: new(buildBody(build))})
		})
}

func templateBody(t store.Template) client.Template {
	body := client.Template{
		Name: t.Name, Tag: t.Tag, Build: t.Build, Size: t.Root.Image.Size, User: t.Root.User, Workdir: t.Root.Workdir,
		Warm: t.Start != "", Limits: client.Limits(t.Root.Limits), Labels: t.Root.Labels, CreatedAt: t.CreatedAt,
	}
	if t.Root.HasImage() {
		body.Digest = "sha256:" + t.Root.Image.Digest
	}
	return body
}

func buildBody(b store.Build) client.Build {
	return client.Build{ID: b.ID, Name: b.Name, Tags: b.Tags, State: string(b.State), Run: b.Run, Failure: b.Failure}
}
