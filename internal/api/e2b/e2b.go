// Package e2b is a door through which E2B's SDKs, unmodified, reach the same control plane and the same checks.
package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/writ-sandbox/writ/internal/api/passage"
	"github.com/writ-sandbox/writ/internal/control"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ports"
	"github.com/writ-sandbox/writ/internal/control/quota"
)

// envdVersion is the one from which the SDKs use all that this door has.
const envdVersion = "0.6.4"

const maxBody = 1 << 20

type door struct {
	*control.Plane
	portsURL ports.Template
	api      *http.ServeMux
	// inside has the routes of each of a sandbox's ports that this door serves itself.
	inside   map[int]*http.ServeMux
	watchers watchers
	// creating holds the idempotency keys of the creations that are under way.
	creating sync.Map
	signers  signers
}

// Handler serves what is E2B's, and leaves the rest to next.
func Handler(plane *control.Plane, portsURL ports.Template, next http.Handler) http.Handler {
	d := &door{Plane: plane, portsURL: portsURL, api: http.NewServeMux()}
	d.inside = map[int]*http.ServeMux{envdPort: d.envdRoutes(), interpreterPort: d.interpreterRoutes()}
	d.sandboxRoutes()
	d.listRoutes()
	d.networkRoutes()
	d.snapshotRoutes()
	d.templateRoutes()
	d.secretRoutes()
	d.volumeRoutes()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if d.serveSandbox(w, r) {
			return
		}
		if _, pattern := d.api.Handler(r); ports.IsHost(r.Host) || (pattern == "" && r.Header.Get("X-Api-Key") == "") {
			next.ServeHTTP(w, r)
		} else if passage.Inert(w); pattern == "" {
			d.fail(w, unknownCall(r.Method, r.URL.Path))
		} else {
			d.api.ServeHTTP(w, r)
		}
	})
}

// call is a request with its caller. Handlers get it as their context.
type call struct {
	context.Context
	caller   access.Caller
	request  *http.Request
	response http.ResponseWriter
}

// reply is a status, and a body unless that is nil.
type reply struct {
	status int
	body   any
}

var noContent = reply{status: http.StatusNoContent}

// route serves a call that needs an API key.
func (d *door) route(pattern string, handle func(call) (reply, error)) {
	d.api.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		key := cmp.Or(strings.TrimSpace(r.Header.Get("X-Api-Key")), passage.KeyIn(r.Header.Get("Authorization")))
		caller, err := d.Keys.Authenticate(r.Context(), key)
		if fault.Is(err, fault.Unauthenticated) {
			err = fault.New(fault.Unauthenticated, "the call needs a valid key of Writ's in E2B_API_KEY")
		}
		ctx, kind := r.Context(), quota.Work
		if r.Method == http.MethodDelete {
			kind = quota.Ending
		}
		if err == nil {
			ctx, err = d.Admit(ctx, caller, kind)
		}
		var answer reply
		if err == nil {
			answer, err = handle(call{ctx, caller, r, w})
		}
		d.answer(w, answer, err)
	})
}

func (d *door) answer(w http.ResponseWriter, answer reply, err error) {
	switch {
	case err != nil:
		d.fail(w, err)
	case answer.body == nil:
		w.WriteHeader(answer.status)
	default:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(answer.status)
		_ = json.NewEncoder(w).Encode(answer.body) // the caller may have gone
	}
}

// decode passes over fields that it does not know, since the SDKs gain some with each release. A body may be empty.
func decode[T any](c call) (body T, err error) {
	err = json.NewDecoder(http.MaxBytesReader(c.response, c.request.Body, maxBody)).Decode(&body)
	if err != nil && !errors.Is(err, io.EOF) {
		return body, fault.New(fault.Invalid, "the body cannot be read: %v", err)
	}
	return body, nil
}

func unknownCall(method, path string) error {
	return fault.New(fault.NotFound, "Writ does not support this call of E2B's: %s %.200s", method, path)
}

func unsupported(feature, instead string) error {
	return fault.New(fault.Invalid, "Writ does not support %s: %s", feature, instead)
}

// paginate returns the items after the call's token, and names the next.
func paginate[T any](c call, items []T, id func(T) string) ([]T, error) {
	query := c.request.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), "100"))
	if err != nil || limit < 1 {
		return nil, fault.New(fault.Invalid, "limit must be a whole number above zero")
	}
	// The item that a token names may have gone, but IDs are in order, one way or the other.
	if token := query.Get("nextToken"); token != "" {
		order, after := token[0], token[1:]
		items = slices.DeleteFunc(items, func(item T) bool { return id(item) == after || (id(item) < after) == (order == 'a') })
	}
	if len(items) > limit {
		order := map[bool]string{true: "a", false: "d"}[id(items[0]) < id(items[limit])]
		c.response.Header().Set("X-Next-Token", order+id(items[limit-1]))
	}
	return items[:min(len(items), limit)], nil
}

func convert[From, To any](items []From, each func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = each(item)
	}
	return converted
}
