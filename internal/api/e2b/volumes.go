package e2b

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/quota"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/control/volumes"
)

type volumeInfo struct {
	VolumeID string `json:"volumeID"`
	Name     string `json:"name"`
	Token    string `json:"token,omitempty"`
}

func (d *door) volumeRoutes() {
	withToken := func(c call, v store.Volume) volumeInfo {
		return volumeInfo{v.ID, v.Name, d.Volumes.Token(c.caller, v.ID)}
	}
	d.route("POST /volumes", func(c call) (reply, error) {
		body, err := decode[volumeInfo](c)
		if err != nil {
			return reply{}, err
		}
		volume, err := d.Volumes.Create(c, c.caller, body.Name)
		return reply{http.StatusCreated, withToken(c, volume)}, err
	})
	d.route("GET /volumes", func(c call) (reply, error) {
		all, err := d.Volumes.List(c, c.caller)
		return reply{http.StatusOK, convert(all, func(v store.Volume) volumeInfo { return volumeInfo{VolumeID: v.ID, Name: v.Name} })}, err
	})
	d.route("GET /volumes/{id}", func(c call) (reply, error) {
		volume, err := d.Volumes.Find(c, c.caller, c.request.PathValue("id"))
		return reply{http.StatusOK, withToken(c, volume)}, err
	})
	d.route("DELETE /volumes/{id}", func(c call) (reply, error) {
		return noContent, d.Volumes.Delete(c, c.caller, c.request.PathValue("id"))
	})
	d.content("GET file", func(c call, files volumes.Files, name string) (reply, error) {
		file, err := files.Read(name)
		if err != nil {
			return reply{}, err
		}
		defer file.Close()
		c.response.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(c.response, c.request, "", time.Time{}, file)
		return reply{}, nil
	})
	d.content("PUT file", func(c call, files volumes.Files, name string) (reply, error) {
		attributes, err := attributesIn(c.request.URL.Query())
		if err == nil {
			err = files.Write(name, c.request.Body, attributes, c.request.URL.Query().Get("force") == "true")
		}
		return describeEntry(http.StatusCreated, files, name, err)
	})
	d.content("POST dir", func(c call, files volumes.Files, name string) (reply, error) {
		attributes, err := attributesIn(c.request.URL.Query())
		if err == nil {
			err = files.MakeDirectory(name, attributes, c.request.URL.Query().Get("force") == "true")
		}
		return describeEntry(http.StatusCreated, files, name, err)
	})
	d.content("GET dir", func(c call, files volumes.Files, name string) (reply, error) {
		depth, _ := strconv.Atoi(c.request.URL.Query().Get("depth")) // it is then one
		entries, err := files.List(name, max(depth, 1))
		return reply{http.StatusOK, entries}, err
	})
	d.content("GET path", func(_ call, files volumes.Files, name string) (reply, error) {
		return describeEntry(http.StatusOK, files, name, nil)
	})
	d.content("PATCH path", func(c call, files volumes.Files, name string) (reply, error) {
		attributes, err := decode[volumes.Attributes](c)
		if err == nil {
			err = files.Change(name, attributes)
		}
		return describeEntry(http.StatusOK, files, name, err)
	})
	d.content("DELETE path", func(_ call, files volumes.Files, name string) (reply, error) { return noContent, files.Remove(name) })
}

// content serves a call that needs a volume's token. One that has answered itself gives no status.
func (d *door) content(route string, handle func(call, volumes.Files, string) (reply, error)) {
	method, kind, _ := strings.Cut(route, " ")
	d.api.HandleFunc(method+" /volumecontent/{id}/"+kind, func(w http.ResponseWriter, r *http.Request) {
		files, caller, err := d.Volumes.Open(r.Context(), r.PathValue("id"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		var answer reply
		if err == nil {
			defer files.Close()
			_, err = d.Admit(r.Context(), caller, quota.Work)
		}
		if err == nil {
			answer, err = handle(call{Context: r.Context(), request: r, response: w}, files, r.URL.Query().Get("path"))
		}
		if err != nil || answer.status != 0 {
			d.answer(w, answer, err)
		}
	})
}

func describeEntry(status int, files volumes.Files, name string, err error) (reply, error) {
	if err != nil {
		return reply{}, err
	}
	entry, err := files.Stat(name)
	return reply{status, entry}, err
}

func attributesIn(query url.Values) (a volumes.Attributes, err error) {
	for name, field := range map[string]**uint32{"uid": &a.UID, "gid": &a.GID, "mode": &a.Mode} {
		if query.Has(name) {
			number, err := strconv.ParseUint(query.Get(name), 10, 32)
			if err != nil {
				return a, fault.New(fault.Invalid, "%s must be a whole number", name)
			}
			*field = new(uint32(number))
		}
	}
	return a, nil
}
