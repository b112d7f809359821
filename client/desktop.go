package client

import (
	"context"
	"net/http"
)

// DesktopResult has the latest of each thing that a call's actions returned.
type DesktopResult struct {
	Screenshot []byte   `json:"screenshot,omitempty" doc:"A PNG, from screenshot or zoom"`
	Coordinate []int    `json:"coordinate,omitempty" doc:"x and y, from cursor_position"`
	Text       *string  `json:"text,omitempty" doc:"From read_clipboard"`
	Windows    []Window `json:"windows,omitzero" doc:"From back to front: those that the step may see, from windows, or the new ones, from launch"`
}

// Window is one of an app's, with its frame.
type Window struct {
	App     string `json:"app"`
	Title   string `json:"title,omitempty" doc:"Only if the step may see the whole window. It is the app's to choose"`
	Focused bool   `json:"focused,omitempty"`
	Region
}

// Act performs an action on the desktop that an open step holds, or a list of them up to the first that fails.
// An action is any value with the JSON of one of Anthropic's or OpenAI's, such as a map, a json.RawMessage or their SDKs' types.
func (c *Client) Act(ctx context.Context, sandbox, step string, actions any) (DesktopResult, error) {
	return call[DesktopResult](ctx, c, at(http.MethodPost, "/v1/sandboxes/%s/desktop", sandbox).where(query("step", step)).with(actions))
}
