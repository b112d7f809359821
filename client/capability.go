package client

import (
	"encoding/json"
	"slices"
)

// Capability is one thing that a step may do. Which fields apply depends on its Type: http, tcp, fs or root.
type Capability struct {
	Type    string   `json:"type" enum:"http,tcp,fs,root"`
	Host    string   `json:"host,omitempty" doc:"A name, *.suffix or *"`
	Methods []string `json:"methods,omitzero"`
	Paths   []string `json:"paths,omitzero" doc:"* is one segment, ** any number"`
	Ports   []Port   `json:"ports,omitzero"`
	Mount   string   `json:"mount,omitempty"`
	Mode    string   `json:"mode,omitempty" enum:"read,write"`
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

// Read allows reading a directory or file.
func Read(mount string) Capability { return Capability{Type: "fs", Mount: mount, Mode: "read"} }

// Write allows reading and writing a directory, which is made if it is missing.
func Write(mount string) Capability { return Capability{Type: "fs", Mount: mount, Mode: "write"} }

// Root allows being uid 0 inside the guest.
func Root() Capability { return Capability{Type: "root"} }
