package mcpserver

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// maxListed bounds the denials of a result, and its needs.
const maxListed = 20

// result is what the model reads. It is JSON, so that nothing a sandbox prints can pass for Writ's advice.
type result struct {
	Code    string   `json:"code,omitempty"`
	Error   string   `json:"error,omitempty"`
	Denials []string `json:"denials,omitempty"`
	Needs   []string `json:"needs,omitempty"`
	Advice  []string `json:"advice,omitempty"`

	ExitCode *int   `json:"exit_code,omitempty"`
	Stdout   string `json:"stdout,omitempty"`
	Stderr   string `json:"stderr,omitempty"`

	Path       string   `json:"path,omitempty"`
	Size       *int64   `json:"size,omitempty"`
	Content    *string  `json:"content,omitempty"`
	Base64     bool     `json:"base64,omitempty"`
	Entries    []string `json:"entries,omitzero"`
	NextOffset int64    `json:"next_offset,omitempty"`

	Coordinate []int           `json:"coordinate,omitempty"`
	Text       *string         `json:"text,omitempty"`
	Windows    []client.Window `json:"windows,omitzero"`
	screenshot []byte
}

func (r result) toProtocol() (*mcp.CallToolResult, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(r)
	content := []mcp.Content{&mcp.TextContent{Text: text.String()}}
	if r.screenshot != nil {
		// Given structured content, some clients show the model nothing else.
		return &mcp.CallToolResult{Content: append(content, &mcp.ImageContent{MIMEType: "image/png", Data: r.screenshot})}, err
	}
	return &mcp.CallToolResult{Content: content, StructuredContent: r, IsError: r.Code != "" || r.ExitCode != nil && *r.ExitCode != 0}, err
}

const (
	howToEscalate = `repeat the call with "escalate": {"reason": "why the task needs it"}, which the policy's rules or a person will decide`
	askForNeeds   = `Add what "needs" lists to "allow", and repeat the call if that is safe. If that is refused as beyond the scope, ` + howToEscalate + "."
)

// remedies has the next move for each code of a refusal.
var remedies = map[string]string{
	"escalation_required": `Nothing ran. What "needs" lists is beyond the scope, which list_capabilities shows. Ask for less, or ` + howToEscalate + ".",
	"budget_exhausted": `The run's budget has no room for this. Ask for less or, to ask for more, repeat the call with ` +
		`"escalate": {"reason": "why the task needs it", "budget": {"steps": N, "requests": N, "bytes_out": N}}.`,
	"forbidden":         "The policy forbids this, and no escalation can change that. Do without it, or tell the user.",
	"escalation_denied": "Nothing ran. Do not ask again: do without it, or tell the user.",
	"permission_denied": `The file's mode or owner does not let the user do this. With "root" in "allow" a call acts as root.`,
	"step_ended":        `The step expired or was revoked before the call was done. If it needs longer, raise "ttl_seconds".`,
	"desktop_failed":    "If the desktop crashed, launch its apps again. If it did not start, tell the user.",
	"run_revoked":       "The run was revoked, and nothing more can be done here. Tell the user.",
	"sandbox_ended":     "The sandbox has ended, with its files. Tell the user to restart this server.",
}

func explain(err error) result {
	problem, ok := errors.AsType[*client.Error](err)
	if !ok {
		return result{Code: "unavailable", Error: err.Error()}
	}
	r := result{Code: problem.Code, Error: problem.Detail}
	r.remedy(problem.Code, problem.Needs...)
	return r
}

// explainUnopened says what became of a step that was put to a person.
func explainUnopened(step client.Step) result {
	switch step.State {
	case "pending":
		return result{Code: "approval_pending", Error: "the step waits for a person's approval", Advice: []string{
			"Nothing ran. Tell the user, who can decide with: writ approve " + step.ID, "To go on waiting, repeat the call with exactly the same arguments.",
		}}
	case "denied":
		detail := "the step was denied"
		if e := step.Escalation; e != nil && e.Note != "" {
			detail += ": " + e.Note
		}
		return explain(&client.Error{Code: "escalation_denied", Detail: detail})
	}
	return result{Code: "step_ended", Error: "the step was " + step.State + " before this call could use it", Advice: []string{"Nothing ran. Repeat the call to ask anew."}}
}

func (r *result) deny(d client.Denial) {
	r.Code, r.Error = "denied", "the command ran, but something that it tried was denied"
	r.Denials = addOnce(r.Denials, fmt.Sprintf("%.500s (%s): %.500s", strings.TrimSpace(d.Method+" "+d.Host+d.Path+" "+d.Tool), d.Code, d.Reason))
	if d.Needs == nil {
		r.remedy(d.Code)
	} else {
		r.remedy(d.Code, *d.Needs)
	}
}

func (r *result) remedy(code string, needs ...client.Capability) {
	for _, needed := range needs {
		if c, err := recast[capability.Capability](needed); err == nil {
			r.Needs = addOnce(r.Needs, c.String())
		}
	}
	if remedy, known := remedies[code]; known {
		r.advise(remedy)
	} else if len(needs) > 0 {
		r.advise(askForNeeds)
	}
}

func (r *result) advise(text string) { r.Advice = addOnce(r.Advice, text) }

func addOnce(list []string, item string) []string {
	if len(list) >= maxListed || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
