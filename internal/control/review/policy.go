package review

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"go.yaml.in/yaml/v3"

	"github.com/writ-sandbox/writ/internal/authority/advice"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
)

// Trial is a policy's text and, in Request or Allow, perhaps something to ask of it.
type Trial struct {
	Policy, Request string
	Allow           []string
	State           policy.State
}

// Check is what became of a Trial.
type Check struct {
	Mistake, RequestMistake *document.Error
	Hash                    string
	Warnings                []advice.Warning
	Explanation             *advice.Explanation
}

// Check is writ policy check.
func (r *Reviewer) Check(ctx context.Context, caller access.Caller, trial Trial) (check Check, err error) {
	if err := caller.Require("check policies", access.Admin, access.Approver); err != nil {
		return check, err
	}
	if trial.Request != "" && len(trial.Allow) > 0 {
		return check, fault.New(fault.Invalid, "give request or allow, and not both")
	}
	err = r.inTurn(ctx, partyOf(caller), func(context.Context) error {
		check = trial.check()
		return nil
	})
	return check, err
}

func (t Trial) check() Check {
	parsed, err := advice.Parse([]byte(t.Policy))
	if err != nil {
		return Check{Mistake: mistakeOf(err)}
	}
	check := Check{Hash: parsed.Policy.Hash(), Warnings: parsed.Warnings()}
	if t.Request == "" && len(t.Allow) == 0 {
		return check
	}
	var explanation advice.Explanation
	request, err := t.request()
	if err == nil {
		explanation, err = parsed.Explain(request, t.State)
	}
	if err != nil {
		check.RequestMistake = mistakeOf(err)
	} else {
		check.Explanation = &explanation
	}
	return check
}

func (t Trial) request() (policy.Request, error) {
	if t.Request != "" {
		return policy.ParseRequest([]byte(t.Request))
	}
	request := policy.Request{Step: "check"}
	for i, text := range t.Allow {
		c, err := capability.ParseAllow(text)
		if err != nil {
			return request, &document.Error{Line: i + 1, Message: err.Error()}
		}
		request.Capabilities = append(request.Capabilities, c)
	}
	return request, nil
}

func mistakeOf(err error) *document.Error {
	if mistake, ok := errors.AsType[*document.Error](err); ok {
		return mistake
	}
	return &document.Error{Message: err.Error()}
}

// Text writes a policy as YAML with a line for each capability or, should that read back as another policy, as JSON.
func Text(p policy.Policy) (string, error) {
	canonical, err := json.MarshalIndent(p, "", "  ")
	if err != nil {
		return "", err
	}
	var root yaml.Node
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if yaml.Unmarshal(canonical, &root) == nil && encoder.Encode(restyle(&root)) == nil && encoder.Close() == nil {
		if again, err := policy.Parse(text.Bytes()); err == nil && again.Hash() == p.Hash() {
			return text.String(), nil
		}
	}
	return string(canonical) + "\n", nil
}

func restyle(n *yaml.Node) *yaml.Node {
	n.Style = 0
	for _, child := range n.Content {
		restyle(child)
	}
	isCapability := n.Kind == yaml.MappingNode && len(n.Content) > 0 && n.Content[0].Value == "type"
	if isCapability || n.Kind == yaml.SequenceNode && len(n.Content) > 0 && n.Content[0].Kind == yaml.ScalarNode {
		n.Style = yaml.FlowStyle
	}
	return n
}
