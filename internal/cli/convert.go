package cli

import (
	"encoding/json"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

func toAPI(request policy.Request) client.StepRequest {
	converted := client.StepRequest{
		Step: request.Step, Capabilities: convertAll(request.Capabilities, capabilityToAPI), TTLSeconds: request.TTLSeconds, Adopt: request.Adopt,
	}
	if e := request.Escalate; e != nil {
		converted.Escalate = &client.Escalate{Reason: e.Reason, Budget: amountsToAPI(e.Budget)}
	}
	return converted
}

func amountsToAPI(a budget.Amounts) client.Amounts {
	return client.Amounts{
		Steps: a.Steps, Requests: a.Requests, BytesOut: a.BytesOut, Escalations: a.Escalations,
		Sums: convertValues(a.Sums, func(d budget.Decimal) json.Number { return json.Number(d.String()) }),
	}
}

func capabilityToAPI(c capability.Capability) client.Capability {
	matcher := func(m capability.Matcher) client.Matcher {
		return client.Matcher{Any: m.Any, In: convertAll(m.In, func(v string) json.RawMessage { return json.RawMessage(v) }), Min: m.Min, Max: m.Max}
	}
	box := func(b capability.Box) client.Box { return client.Box(b) }
	return client.Capability{
		Type: string(c.Type), Host: c.Host, Methods: c.Methods, Paths: c.Paths, Mount: c.Mount, Mode: string(c.Mode),
		Ports: convertAll(c.Ports, func(port int) client.Port { return client.Port(port) }),
		Query: convertValues(c.Query, matcher), Form: convertValues(c.Form, matcher), JSON: convertValues(c.JSON, matcher),
		Tools: c.Tools, Args: convertValues(c.Args, matcher), MaxRequests: c.MaxRequests, MaxBytesOut: c.MaxBytesOut,
		Actions: c.Actions, URLs: c.URLs, Subresources: c.Subresources, Apps: c.Apps, Region: (*client.Region)(c.Region),
		Arm: c.Arm, Workspace: convertAll(c.Workspace, box), KeepOut: convertAll(c.KeepOut, box), MaxSpeed: c.MaxSpeed, MaxForce: c.MaxForce,
	}
}

func fromAPI(c client.Capability) capability.Capability {
	matcher := func(m client.Matcher) capability.Matcher {
		return capability.Matcher{Any: m.Any, In: convertAll(m.In, func(v json.RawMessage) string { return string(v) }), Min: m.Min, Max: m.Max}
	}
	box := func(b client.Box) capability.Box { return capability.Box(b) }
	return capability.Capability{
		Type: capability.Type(c.Type), Host: c.Host, Methods: c.Methods, Paths: c.Paths, Mount: c.Mount, Mode: capability.Mode(c.Mode),
		Ports: convertAll(c.Ports, func(port client.Port) int { return int(port) }),
		Query: convertValues(c.Query, matcher), Form: convertValues(c.Form, matcher), JSON: convertValues(c.JSON, matcher),
		Tools: c.Tools, Args: convertValues(c.Args, matcher), MaxRequests: c.MaxRequests, MaxBytesOut: c.MaxBytesOut,
		Actions: c.Actions, URLs: c.URLs, Subresources: c.Subresources, Apps: c.Apps, Region: (*capability.Region)(c.Region),
		Arm: c.Arm, Workspace: convertAll(c.Workspace, box), KeepOut: convertAll(c.KeepOut, box), MaxSpeed: c.MaxSpeed, MaxForce: c.MaxForce,
	}
}

// convertAll keeps an empty list, which grants nothing, apart from none, which means a default.
func convertAll[From, To any](list []From, convert func(From) To) []To {
	if list == nil {
		return nil
	}
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

// convertValues likewise keeps an empty map, which allows no argument, apart from none.
func convertValues[From, To any](values map[string]From, convert func(From) To) map[string]To {
	if values == nil {
		return nil
	}
	converted := make(map[string]To, len(values))
	for name, value := range values {
		converted[name] = convert(value)
	}
	return converted
}
