package rest

import (
	"net/http"

	"github.com/writ-sandbox/writ/client"
)

func (d door) e2bRoutes() {
	serve(d, operation{route: "GET /v1/e2b", id: "get-e2b-settings", summary: "Say what E2B's SDKs need to know", status: http.StatusOK},
		func(exchange, *none) (client.E2BSettings, error) {
			return client.E2BSettings{Domain: d.portsURL.Domain(), TLS: d.portsURL.TLS()}, nil
		})
}
