package rest

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/store"
)

type health struct {
	Status string `json:"status"`
}

func (d door) publicRoutes() {
	serve(d, operation{route: "GET /healthz", id: "health", summary: "Say that the server is up", public: true},
		func(exchange, *none) (health, error) { return health{"ok"}, nil })
	serve(d, operation{route: "GET /.well-known/jwks.json", id: "published-keys", summary: "The keys that verify ledgers and minted tokens", public: true},
		func(exchange, *none) (json.RawMessage, error) { return json.Marshal(d.Keyring.Keys().Published) })
}

func (d door) adminRoutes() {
	d.policyRoutes()
	d.secretRoutes()
	d.keyRoutes()

}

func (d door) policyRoutes() {
	serve(d, operation{route: "PUT /v1/policies/{name}", id: "put-policy", summary: "Store a policy, in YAML or JSON", body: map[string]any{}},
		func(x exchange, in *byName) (client.Policy, error) {
			stored, err := parse(x, policy.MaxPolicyBytes, func(text []byte) (store.Policy, error) {
				return d.Catalog.PutPolicy(x, x.caller, in.Name, text)
			})
			return policyBody(stored), err
		})
	serve(d, operation{route: "GET /v1/policies/{name}", id: "get-policy", summary: "Read a policy, in canonical form"},
		func(x exchange, in *byName) (client.Policy, error) {
			stored, err := d.Catalog.Policy(x, x.caller, in.Name)
			body := policyBody(stored)
			if err == nil {
				body.Document, err = json.Marshal(stored.Document)
			}
			return body, err
		})
	serve(d, operation{route: "GET /v1/policies", id: "list-policies", summary: "List policies"},
		func(x exchange, _ *none) (client.List[client.Policy], error) {
			policies, err := d.Catalog.Policies(x, x.caller)
			return list(policies, policyBody), err
		})
	serveEmpty(d, operation{route: "DELETE /v1/policies/{name}", id: "delete-policy", summary: "Remove a policy"},
		func(x exchange, in *byName) error { return d.Catalog.DeletePolicy(x, x.caller, in.Name) })
}

func policyBody(p store.Policy) client.Policy {
	return client.Policy{Name: p.Name, Version: p.Version, Hash: p.Hash}
}

func (d door) secretRoutes() {
	serve(d, operation{route: "PUT /v1/secrets/{name}", id: "put-secret", summary: "Store a secret", body: client.SecretValue{}},
		func(x exchange, in *byName) (client.Secret, error) {
			value, err := decode(x, maxBody, onlyField("value"))
			if mistake, ok := errors.AsType[*document.Error](err); ok {
				// The mistake could quote the secret.
				err = &document.Error{Line: mistake.Line, Field: "value", Message: `the body must be {"value": "..."} and nothing else`}
			}
			if err != nil {
				return client.Secret{}, err
			}
			secret, err := d.Catalog.PutSecret(x, x.caller, in.Name, value, nil)
			return secretBody(secret), err
		})
	serve(d, operation{route: "GET /v1/secrets", id: "list-secrets", summary: "List secrets, without their values"},
		func(x exchange, _ *none) (client.List[client.Secret], error) {
			secrets, err := d.Catalog.Secrets(x, x.caller)
			return list(secrets, secretBody), err
		})
	serveEmpty(d, operation{route: "DELETE /v1/secrets/{name}", id: "delete-secret", summary: "Remove a secret"},
		func(x exchange, in *byName) error { return d.Catalog.DeleteSecret(x, x.caller, in.Name) })
}

func secretBody(s store.Secret) client.Secret {
	return client.Secret{Name: s.Name, UpdatedAt: s.UpdatedAt}
}

func (d door) keyRoutes() {
	serve(d, operation{route: "POST /v1/keys", id: "create-key", summary: "Make an API key", status: http.StatusCreated, body: client.KeyRequest{}},
		func(x exchange, _ *none) (client.Key, error) {
			request, err := decode(x, maxBody, decodeKeyRequest)
			if err != nil {
				return client.Key{}, err
			}
			return issuedAnswer(d.Keys.Create(x, x.caller, request))
		})
	serve(d, operation{route: "GET /v1/keys", id: "list-keys", summary: "List API keys"},
		func(x exchange, _ *none) (client.List[client.Key], error) {
			keys, err := d.Keys.List(x, x.caller)
			return list(keys, keyBody), err
		})
	serveEmpty(d, operation{route: "DELETE /v1/keys/{id}", id: "delete-key", summary: "Remove an API key, and the keys of its runs"},
		func(x exchange, in *byID) error { return d.Keys.Delete(x, x.caller, in.ID) })
}

func decodeKeyRequest(n *document.Node) access.KeyRequest {
	const maxPolicies = 100
	n.Required().OnlyFields([]string{"name", "tenant", "role", "policies"})
	return access.KeyRequest{
		Name: n.Get("name").Required().Text(), Tenant: n.Get("tenant").Text(), Role: n.Get("role").Required().Text(),
		Policies: texts(n.Get("policies"), maxPolicies),
	}
}

func keyBody(k store.APIKey) client.Key {
	return client.Key{ID: k.ID, Name: k.Name, Tenant: k.Tenant, Role: k.Role, Policies: k.Policies, CreatedAt: k.CreatedAt, Person: k.Subject != ""}
}

func issuedAnswer(issued access.Issued, err error) (client.Key, error) {
	body := keyBody(issued.APIKey)
	body.Key = issued.Secret
	return body, err
}
