package client

import (
	"encoding/json"
	"slices"
)

// Capability is one thing that a step may do. Which fields apply depends on its Type: http, tcp, mcp, port, fs, root, browser, desktop or robot.
type Capability struct {
	Type    string   `json:"type,omitempty" enum:"http,tcp,mcp,port,fs,root,browser,desktop,robot"`
	Host    string   `json:"host,omitempty" doc:"A name, *.suffix or *"`
	Methods []string `json:"methods,omitzero"`
	Paths   []string `json:"paths,omitzero" doc:"* is one segment, ** any number"`
	Ports   []Port   `json:"ports,omitzero"`
	Tools   []string `json:"tools,omitzero" doc:"Whole names, or * for any"`
	Mount   string   `json:"mount,omitempty"`
	Mode    string   `json:"mode,omitempty" enum:"read,write"`

	// Query, Form, JSON and Args name every argument that a request may carry, by name or JSON pointer.
	Query map[string]Matcher `json:"query,omitzero"`
	Form  map[string]Matcher `json:"form,omitzero"`
	JSON  map[string]Matcher `json:"json,omitzero"`
	Args  map[string]Matcher `json:"args,omitzero"`

	MaxRequests *int64 `json:"max_requests,omitempty"`
	MaxBytesOut *int64 `json:"max_bytes_out,omitempty"`

	Actions      []string `json:"actions,omitzero" doc:"A browser's: navigate, submit, download, upload, clipboard. A desktop's: screenshot, pointer, keyboard, clipboard, launch"`
	URLs         []string `json:"urls,omitzero" doc:"Each is host/path, with the wildcards of host and paths"`
	Subresources []string `json:"subresources,omitzero" doc:"What pages may load besides urls"`
	Apps         []string `json:"apps,omitzero" doc:"Programs' names, or * for any"`
	Region       *Region  `json:"region,omitempty"`

	Arm       string  `json:"arm,omitempty"`
	Workspace []Box   `json:"workspace,omitzero"`
	KeepOut   []Box   `json:"keep_out,omitzero"`
	MaxSpeed  float64 `json:"max_speed,omitempty" doc:"Metres a second"`
	MaxForce  float64 `json:"max_force,omitempty" doc:"Newtons"`

	// Preset stands in for Type. Host, Port and Repo are its parameters.
	Preset string `json:"preset,omitempty"`
	Port   int    `json:"port,omitempty"`
	Repo   string `json:"repo,omitempty"`
}

// Matcher limits one argument: to anything, to the values In, or to the numbers from Min to Max.
type Matcher struct {
	Any bool              `json:"-"`
	In  []json.RawMessage `json:"in,omitzero"`
	Min json.Number       `json:"min,omitempty"`
	Max json.Number       `json:"max,omitempty"`
}

type plainMatcher Matcher

var anyJSON = []byte(`"any"`)

// MarshalJSON implements json.Marshaler.
func (m Matcher) MarshalJSON() ([]byte, error) {
	if m.Any {
		return anyJSON, nil
	}
	return json.Marshal(plainMatcher(m))
}

// UnmarshalJSON implements json.Unmarshaler.
func (m *Matcher) UnmarshalJSON(data []byte) error {
	if m.Any = slices.Equal(data, anyJSON); m.Any {
		return nil
	}
	return json.Unmarshal(data, (*plainMatcher)(m))
}

// Port is a TCP port, or AnyPort.
type Port int

// AnyPort is written "*".
const AnyPort Port = -1

var anyPortJSON = []byte(`"*"`)

// MarshalJSON implements json.Marshaler.
func (p Port) MarshalJSON() ([]byte, error) {
	if p == AnyPort {
		return anyPortJSON, nil
	}
	return json.Marshal(int(p))
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *Port) UnmarshalJSON(data []byte) error {
	if slices.Equal(data, anyPortJSON) {
		*p = AnyPort
		return nil
	}
	return json.Unmarshal(data, (*int)(p))
}

// HTTP allows one method on some paths of a host, on ports 80 and 443.
func HTTP(method, host string, paths ...string) Capability {
	return Capability{Type: "http", Host: host, Methods: []string{method}, Paths: paths}
}

// TCP allows opaque connections, which never get a credential.
func TCP(host string, ports ...Port) Capability {
	return Capability{Type: "tcp", Host: host, Ports: ports}
}

// MCP allows calling some tools of the MCP server at a host's / or /mcp.
func MCP(host string, tools ...string) Capability {
	return Capability{Type: "mcp", Host: host, Tools: tools}
}

// Serve lets callers reach ports of the guest from outside. AnyPort stands for all of them.
func Serve(ports ...Port) Capability { return Capability{Type: "port", Ports: ports} }

// Read allows reading a directory or file.
func Read(mount string) Capability { return Capability{Type: "fs", Mount: mount, Mode: "read"} }

// Write allows reading and writing a directory, which is made if it is missing.
func Write(mount string) Capability { return Capability{Type: "fs", Mount: mount, Mode: "write"} }

// Root allows being uid 0 inside the guest.
func Root() Capability { return Capability{Type: "root"} }

// Region is a part of a desktop's screen, in pixels from its top left corner.
type Region struct {
	X      int `json:"x"`
	Y      int `json:"y"`
	Width  int `json:"width"`
	Height int `json:"height"`
}

// Box has its sides along the axes of an arm's base, in metres.
type Box struct {
	Min [3]float64 `json:"min"`
	Max [3]float64 `json:"max"`
}

// Browser allows actions of the sandbox's browser at some URLs.
func Browser(actions []string, urls ...string) Capability {
	return Capability{Type: "browser", Actions: actions, URLs: urls}
}

// Desktop allows actions on some apps of the sandbox's desktop.
func Desktop(actions []string, apps ...string) Capability {
	return Capability{Type: "desktop", Actions: actions, Apps: apps}
}

// Robot allows an arm to move within a workspace, up to a speed in metres a second and a force in newtons.
func Robot(arm string, maxSpeed, maxForce float64, workspace ...Box) Capability {
	return Capability{Type: "robot", Arm: arm, MaxSpeed: maxSpeed, MaxForce: maxForce, Workspace: workspace}
}
