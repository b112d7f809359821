package e2b

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// A template's ID is its name.

type tagging struct {
	Target string   `json:"target"`
	Name   string   `json:"name"`
	Tags   []string `json:"tags"`
}

type tagInfo struct {
	Tag       string    `json:"tag"`
	BuildID   string    `json:"buildID"`
	CreatedAt time.Time `json:"createdAt"`
}

func (d *door) templateRoutes() {
	d.buildRoutes()
	// As patterns of their own, aliases/{name} and {template}/tags would overlap.
	d.route("GET /templates/{first}/{second}", func(c call) (reply, error) {
		switch first, second := c.request.PathValue("first"), c.request.PathValue("second"); {
		case first == "aliases":
			return d.alias(c, second)
		case second == "tags":
			found, err := d.tagsOf(c, first)
			return reply{http.StatusOK, convert(found, func(t store.Template) tagInfo { return tagInfo{t.Tag, t.Build, t.CreatedAt} })}, err
		}
		return reply{}, unknownCall(http.MethodGet, c.request.URL.Path)
	})
	d.route("POST /templates/tags", func(c call) (reply, error) {
		body, err := decodeTagging(c)
		if err != nil {
			return reply{}, err
		}
		template, err := d.Templates.Tag(c, c.caller, body.Target, body.Tags)
		return reply{http.StatusCreated, map[string]any{"buildID": template.Build, "tags": body.Tags}}, err
	})
	d.route("DELETE /templates/tags", func(c call) (reply, error) {
		body, err := decodeTagging(c)
		for i := 0; i < len(body.Tags) && err == nil; i++ {
			err = d.Templates.Delete(c, c.caller, body.Name+":"+body.Tags[i])
		}
		return noContent, err
	})
}

// decodeTagging takes tags with or without their template's name.
func decodeTagging(c call) (tagging, error) {
	body, err := decode[tagging](c)
	name, _, _ := strings.Cut(cmp.Or(body.Target, body.Name), ":")
	body.Tags = convert(body.Tags, func(tag string) string { return strings.TrimPrefix(tag, name+":") })
	if err == nil && (name == "" || len(body.Tags) == 0 || slices.Contains(body.Tags, "")) {
		err = fault.New(fault.Invalid, "name a template and its tags")
	}
	return body, err
}

func (d *door) tagsOf(c call, name string) ([]store.Template, error) {
	found, err := d.Templates.List(c, c.caller, name)
	if err == nil && len(found) == 0 && name != lifecycle.BaseTemplate {
		err = fault.Unknown("template")
	}
	return found, err
}

func (d *door) alias(c call, reference string) (_ reply, err error) {
	name, _, hasTag := strings.Cut(reference, ":")
	if hasTag {
		_, err = d.Templates.Find(c, c.caller, reference)
	} else {
		_, err = d.tagsOf(c, name)
	}
	return reply{http.StatusOK, map[string]any{"templateID": name, "public": false}}, err
}
