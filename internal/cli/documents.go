package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// standardStream stands for standard input or output where a file is expected.
const standardStream = "-"

func (a *app) openInput(name string) (io.ReadCloser, error) {
	if name == standardStream {
		return io.NopCloser(a.Stdin), nil
	}
	return os.Open(name)
}

// readDocument returns a document's value and its text. Errors start with the file's name.
func readDocument[T any](a *app, name string, parse func([]byte) (T, error)) (value T, text []byte, err error) {
	file, err := a.openInput(name)
	if err != nil {
		return value, nil, err
	}
	defer file.Close()
	// A byte more than any document may have lets the parser say that it is too large.
	if text, err = io.ReadAll(io.LimitReader(file, policy.MaxPolicyBytes+1)); err != nil {
		return value, nil, err
	}
	if value, err = parse(text); err != nil {
		return value, nil, fmt.Errorf("%s: %w", name, err)
	}
	return value, text, nil
}

func toAPI(request policy.Request) client.StepRequest {
	converted := client.StepRequest{Step: request.Step, TTLSeconds: request.TTLSeconds, Adopt: request.Adopt}
	for _, c := range request.Capabilities {
		converted.Capabilities = append(converted.Capabilities, client.Capability{
			Type: string(c.Type), Host: c.Host, Methods: c.Methods, Paths: c.Paths,
			Ports: convertPorts[client.Port](c.Ports), Mount: c.Mount, Mode: string(c.Mode),
		})
	}
	return converted
}

func fromAPI(c client.Capability) capability.Capability {
	return capability.Capability{
		Type: capability.Type(c.Type), Host: c.Host, Methods: c.Methods, Paths: c.Paths,
		Ports: convertPorts[int](c.Ports), Mount: c.Mount, Mode: capability.Mode(c.Mode),
	}
}

// convertPorts keeps an empty list, which grants nothing, apart from none, which means 80 and 443.
func convertPorts[To, From ~int](ports []From) []To {
	if ports == nil {
		return nil
	}
	converted := make([]To, len(ports))
	for i, port := range ports {
		converted[i] = To(port)
	}
	return converted
}
