package mcp

import (
	"encoding/json"
	"errors"
	"slices"
)

var errUnreadable = errors.New("the server's message is not a JSON object, or its tools are not a list")

// FilterTools returns a server's message without the tools that are not shown. Any other message is returned as it is.
func FilterTools(message []byte, shows func(tool string) bool) ([]byte, error) {
	var envelope, result map[string]json.RawMessage
	if json.Unmarshal(message, &envelope) != nil {
		return nil, errUnreadable
	}
	if isObject := json.Unmarshal(envelope["result"], &result) == nil; !isObject || result["tools"] == nil {
		return message, nil
	}
	var tools []json.RawMessage
	if json.Unmarshal(result["tools"], &tools) != nil {
		return nil, errUnreadable
	}
	tools = slices.DeleteFunc(tools, func(tool json.RawMessage) bool {
		var fields map[string]json.RawMessage
		var name string
		return json.Unmarshal(tool, &fields) != nil || json.Unmarshal(fields["name"], &name) != nil || !IsToolName(name) || !shows(name)
	})
	// What has just been parsed always marshals.
	result["tools"], _ = json.Marshal(tools)
	envelope["result"], _ = json.Marshal(result)
	return json.Marshal(envelope)
}
