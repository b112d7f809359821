package e2b

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
)

type secretInfo struct {
	SecretID       string            `json:"secretID"`
	Name           string            `json:"name"`
	CurrentVersion int64             `json:"currentVersion"`
	Metadata       map[string]string `json:"metadata"`
	CreatedAt      time.Time         `json:"createdAt"`
	UpdatedAt      time.Time         `json:"updatedAt"`
}

func describeSecret(s store.Secret) secretInfo {
	if s.Metadata == nil {
		s.Metadata = map[string]string{}
	}
	return secretInfo{s.Name, s.Name, s.Version, s.Metadata, s.CreatedAt, s.UpdatedAt}
}

// secretRoutes serve the tenant's own secrets, whose IDs are their names.
func (d *door) secretRoutes() {
	d.route("POST /secrets", d.putSecret)
	d.route("POST /secrets/{name}", d.putSecret)
	d.route("GET /secrets", func(c call) (reply, error) {
		all, err := d.Catalog.Secrets(c, c.caller)
		if err == nil {
			all, err = paginate(c, all, func(s store.Secret) string { return s.Name })
		}
		return reply{http.StatusOK, convert(all, describeSecret)}, err
	})
	d.route("GET /secrets/{name}", func(c call) (reply, error) {
		secret, err := d.findSecret(c, c.request.PathValue("name"))
		return reply{http.StatusOK, describeSecret(secret)}, err
	})
	d.route("DELETE /secrets/{name}", func(c call) (reply, error) {
		return noContent, d.Catalog.DeleteSecret(c, c.caller, c.request.PathValue("name"))
	})
}

func (d *door) findSecret(c call, name string) (store.Secret, error) {
	all, err := d.Catalog.Secrets(c, c.caller)
	at := slices.IndexFunc(all, func(s store.Secret) bool { return s.Name == name })
	if at < 0 {
		return store.Secret{}, cmp.Or[error](err, fault.Unknown("secret"))
	}
	return all[at], nil
}

func (d *door) putSecret(c call) (reply, error) {
	body, err := decode[struct {
		Name, Value string
		Metadata    map[string]string
	}](c)
	if err != nil {
		// The mistake could quote the secret.
		return reply{}, fault.New(fault.Invalid, "the body must have a name and a value, as texts")
	}
	name, status := c.request.PathValue("name"), http.StatusOK
	_, err = d.findSecret(c, cmp.Or(name, body.Name))
	switch {
	case name != "":
	case err == nil:
		err = fault.New(fault.Conflict, "there is such a secret already")
	case fault.Is(err, fault.NotFound):
		name, status, err = body.Name, http.StatusCreated, nil
	}
	if err != nil {
		return reply{}, err
	}
	secret, err := d.Catalog.PutSecret(c, c.caller, name, body.Value, body.Metadata)
	return reply{status, describeSecret(secret)}, err
}
