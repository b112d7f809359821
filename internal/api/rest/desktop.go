package rest

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/wire/relay"
	"github.com/writ-sandbox/writ/internal/wire/screen"
)

// actionsSchema leaves the actions' fields to those who define them. The driver reads them.
type actionsSchema struct{}

func (actionsSchema) Schema(huma.Registry) *huma.Schema {
	action := &huma.Schema{
		Type: huma.TypeObject, AdditionalProperties: true,
		Description: "One of Anthropic's computer-use actions, as its input or its tool_use block; one of OpenAI's; or launch, focus, windows, read_clipboard or write_clipboard",
		Examples:    []any{map[string]any{"action": "left_click", "coordinate": []int{640, 400}}, map[string]any{"type": "keypress", "keys": []string{"CTRL", "S"}}},
	}
	return &huma.Schema{OneOf: []*huma.Schema{action, {Type: huma.TypeArray, Items: action}}}
}

func (d door) desktopRoutes() {
	type ofStep struct {
		ID   string `path:"id"`
		Step string `query:"step" required:"true" minLength:"1" doc:"The open step that holds the desktop"`
	}
	serve(d, operation{route: "POST /v1/sandboxes/{id}/desktop", id: "act-on-desktop", summary: "Perform actions on the desktop, up to the first that fails", body: actionsSchema{}},
		func(x exchange, in *ofStep) (result client.DesktopResult, err error) {
			actions, err := x.body(screen.MaxActionBytes)
			if err != nil {
				return result, err
			}
			var refusal client.Error
			var lost error
			err = d.Steps.Drive(x, x.caller, in.ID, in.Step, capability.Desktop, func(_ context.Context, driver relay.Tunnel) {
				lost = act(driver, actions, &result, &refusal)
			})
			switch {
			case err != nil:
			case lost != nil:
				err = d.Steps.WhyCut(x, x.caller, in.ID, in.Step)
				err = cmp.Or[error](err, fault.New(fault.OutcomeUnknown, "the desktop stopped answering; the actions may have been performed, in whole or in part"))
			case refusal.Code != "":
				err = (*problem)(&refusal)
			}
			return result, err
		})
}

func act(driver relay.Tunnel, actions []byte, result *client.DesktopResult, refusal *client.Error) error {
	request, err := http.NewRequest(http.MethodPost, "http://desktop.writ"+screen.ActionsPath, bytes.NewReader(actions))
	if err == nil {
		err = request.Write(driver)
	}
	if err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(driver, 2*screen.MaxMessage)), request)
	if err != nil {
		return err
	}
	if response.StatusCode == http.StatusOK {
		return json.NewDecoder(response.Body).Decode(result)
	}
	// A step's end can overtake the closing of its connections. Then the control plane knows more.
	if json.NewDecoder(response.Body).Decode(refusal) != nil || refusal.Status < http.StatusBadRequest || http.StatusText(refusal.Status) == "" || refusal.Code == string(fault.StepEnded) {
		return errors.New(response.Status)
	}
	return nil
}
