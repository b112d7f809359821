package client

import (
	"context"
	"net/http"
	"net/url"
)

// BrowserInSandbox is the CDP URL for the processes of the step that holds the browser.
const BrowserInSandbox = "ws://browser.writ"

// BrowserEndpoint says where a sandbox's browser is reached from outside.
type BrowserEndpoint struct {
	URL string `json:"url" doc:"A CDP URL. Its token lasts as long as the key, the sandbox and the step, if it names one"`
}

// BrowserEndpoint returns a CDP URL for one step or, if that is empty, for whichever step of this key's holds the browser.
func (c *Client) BrowserEndpoint(ctx context.Context, sandbox, step string) (BrowserEndpoint, error) {
	query := url.Values{}
	if step != "" {
		query.Set("step", step)
	}
	return call[BrowserEndpoint](ctx, c, at(http.MethodGet, "/v1/sandboxes/%s/browser", sandbox).where(query))
}
