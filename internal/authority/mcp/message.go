// Package mcp reads the Model Context Protocol's streamable HTTP transport, as far as tools need it.
// What a server could take for another message is a fault. No fault repeats any of the request.
package mcp

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/writ-sandbox/writ/internal/authority/arguments"
)

// The methods that are told apart. The last three stand for what has no JSON-RPC method.
const (
	CallTool   = "tools/call"
	ListTools  = "tools/list"
	Response   = "response" // to a request of the server's
	OpenStream = "stream"   // a GET
	EndSession = "end"      // a DELETE
)

const (
	listen     = "subscriptions/listen"
	maxIDBytes = 256
)

// Arguments leads to a call's arguments.
var Arguments = arguments.Name{"params", "arguments"}

// sessionMethods keep a session going, and neither act nor read anything but the list of tools.
var sessionMethods = []string{
	"initialize", "server/discover", "ping", "logging/setLevel", ListTools, listen,
	"notifications/initialized", "notifications/cancelled", "notifications/progress", "notifications/roots/list_changed",
}

var toolName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[A-Za-z0-9_.:/-]{1,128}$`)
})

// IsToolName reports whether a capability can name the tool.
func IsToolName(name string) bool { return toolName().MatchString(name) }

// Message is one request to an MCP endpoint. The zero Message is a request of another kind.
type Message struct {
	Method string // empty if there is a Fault
	Tool   string // of a CallTool
	// ID is that of a JSON-RPC request, which a refusal should answer.
	ID    json.RawMessage
	Fault error
	// Announced is whether a POST has the Accept header that MCP clients send.
	Announced bool
	// Routed is whether its headers could send it to a tool, whatever its body says.
	Routed bool
}

// Read takes a request's headers by canonical name.
func Read(httpMethod string, header map[string][]string, body arguments.Body) (m Message) {
	accepts := func(mediaType string) bool {
		return slices.ContainsFunc(header["Accept"], func(list string) bool { return strings.Contains(list, mediaType) })
	}
	m.Routed = isRouted(header)
	var call *arguments.Value
	switch {
	case httpMethod == "POST":
		m.Announced = accepts("text/event-stream") && accepts("application/json")
		call, m.Fault = m.readBody(body)
	case !body.IsEmpty():
		return m
	case httpMethod == "GET" && accepts("text/event-stream"):
		m.Method = OpenStream
	case httpMethod == "DELETE" && len(header["Mcp-Session-Id"]) == 1:
		m.Method = EndSession
	default:
		return m
	}
	if m.Fault == nil {
		m.Fault = m.checkHeaders(header, call)
	}
	if m.Fault != nil {
		m.Method, m.Tool = "", ""
	}
	return m
}

// readBody returns the arguments of a call.
func (m *Message) readBody(body arguments.Body) (*arguments.Value, error) {
	document, err := body.JSON()
	switch {
	case err != nil:
		return nil, err
	case document.IsArray():
		return nil, errors.New("a batch cannot be checked: send each message by itself")
	case stringAt(document, "jsonrpc") != "2.0":
		return nil, errors.New("the body is not a JSON-RPC 2.0 message")
	case hasOnly(document, "jsonrpc", "id", "result"), hasOnly(document, "jsonrpc", "id", "error"):
		m.Method = Response
		return nil, nil
	}
	m.ID, m.Method = readID(document.At(arguments.Name{"id"})), stringAt(document, "method")
	params := document.At(arguments.Name{"params"})
	switch {
	case !hasOnly(document, "jsonrpc", "id", "method", "params"):
		return nil, errors.New("the message has a member that JSON-RPC does not define")
	case m.Method == CallTool:
		return m.readCall(params)
	case !slices.Contains(sessionMethods, m.Method):
		return nil, errors.New("an mcp capability allows only tools and what a session needs: no resources, prompts, tasks or other methods")
	case m.Method == listen && !hasOnly(params.At(arguments.Name{"notifications"}), "toolsListChanged", "promptsListChanged", "resourcesListChanged"):
		return nil, errors.New("an mcp capability allows listening only for changes to lists")
	}
	return nil, nil
}

func (m *Message) readCall(params *arguments.Value) (*arguments.Value, error) {
	given := params.At(arguments.Name{"arguments"})
	switch m.Tool = stringAt(params, "name"); {
	case !IsToolName(m.Tool):
		return nil, errors.New("a tool's name is 1 to 128 ASCII letters, digits and _ . : / -")
	case !hasOnly(params, "name", "arguments", "_meta", "inputResponses", "requestState"):
		return nil, errors.New("a call takes no parameter but name, arguments, _meta, inputResponses and requestState")
	case given != nil && (given.Kind != arguments.Container || given.IsArray()):
		return nil, errors.New("a call's arguments must be an object")
	}
	return given, nil
}

func readID(id *arguments.Value) json.RawMessage {
	switch {
	case id == nil || len(id.Text) > maxIDBytes:
	case id.Kind == arguments.Number:
		return json.RawMessage(id.Text)
	case id.Kind == arguments.String:
		quoted, _ := json.Marshal(id.Text) // a string always marshals
		return quoted
	}
	return nil
}

func stringAt(object *arguments.Value, name string) string {
	if v := object.At(arguments.Name{name}); v != nil && v.Kind == arguments.String {
		return v.Text
	}
	return ""
}

// hasOnly reports whether the value is an object with no other members.
func hasOnly(object *arguments.Value, names ...string) bool {
	for name := range object.Members() {
		if !slices.Contains(names, name) {
			return false
		}
	}
	return object != nil && object.Kind == arguments.Container
}
