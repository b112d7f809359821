// Package mcpserver offers one sandbox to MCP clients. Each tool call is one step, which the model declares.
package mcpserver

import (
	"context"
	"errors"
	"io"
	"reflect"
	"slices"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// Options say what a Server offers.
type Options struct {
	Client  *client.Client
	Sandbox client.Sandbox
	Version string
	// Cwd is where commands start, if not in the user's home.
	Cwd string
	Waiting
}

// Server has the tools of one sandbox.
type Server struct {
	Options
	protocol *mcp.Server

	// life ends the calls under way, which the protocol would wait for.
	life context.Context
	end  context.CancelFunc

	// calls is read-locked by each call, so that Close can wait for their steps to close.
	calls sync.RWMutex

	mu sync.Mutex
	// pending has the steps that calls have stopped waiting for, so that the same call can wait again.
	// Equal calls that were made at once have a step each.
	pending map[fingerprint][]string
}

const instructions = `These tools work in a Writ sandbox. Each call is one step, which holds only the capabilities that its "allow" declares. ` +
	`Nothing carries over: when the call ends its processes are killed, and files last only under a directory that it could write. ` +
	`Declare the least that the call needs. If something is denied, the result's "needs" and "advice" say what to ask for.`

// New returns a server whose calls end with ctx.
func New(ctx context.Context, o Options) (*Server, error) {
	scope, drivers, err := describeScope(ctx, o.Client, o.Sandbox.Run)
	if err != nil {
		return nil, err
	}
	s := &Server{Options: o, pending: map[fingerprint][]string{}}
	s.life, s.end = context.WithCancel(ctx)
	s.protocol = mcp.NewServer(&mcp.Implementation{Name: "writ", Version: o.Version}, &mcp.ServerOptions{Instructions: instructions + "\n\n" + scope})
	// Not every client shows the model a server's instructions.
	mcp.AddTool(s.protocol, &mcp.Tool{
		Name: "list_capabilities", Description: `Show what the other tools' "allow" may ask for.`, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true},
	}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: scope}}}, nil, nil
	})
	if slices.Contains(drivers, capability.Desktop) {
		err = addTool(s, "desktop", desktopDescription, s.useDesktop)
	}
	// No other tool is marked read-only, since any of them may escalate or put a label on the run.
	return s, errors.Join(err,
		addTool(s, "run_command", runCommandDescription, s.runCommand),
		addTool(s, "read_file", `Read a file of the sandbox. It needs "read PATH" in allow.`, s.readFile),
		addTool(s, "write_file", `Make or replace a file of the sandbox, and its parents. It needs "write DIR" in allow, for a directory above the file.`, s.writeFile),
		addTool(s, "list_directory", `List a directory of the sandbox. It needs "read PATH" in allow.`, s.listDirectory),
	)
}

// addTool offers work as a tool that runs inside the step that its arguments declare.
func addTool[In arguments](s *Server, name, description string, work func(ctx context.Context, step string, in In) (result, error)) error {
	schema, err := jsonschema.For[In](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[allowList](): {Type: "array", Items: &jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: "string"}, {Type: "object"}}}},
	}})
	if err != nil {
		return err
	}
	mcp.AddTool(s.protocol, &mcp.Tool{Name: name, Description: description, InputSchema: schema},
		func(ctx context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
			s.calls.RLock()
			defer s.calls.RUnlock()
			if err := s.life.Err(); err != nil {
				return nil, nil, err
			}
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(s.life, cancel)()
			outcome, err := s.inStep(ctx, name, in, func(step string) (result, error) { return work(ctx, step, in) })
			if err != nil {
				outcome = explain(err)
			}
			answer, err := outcome.toProtocol()
			return answer, nil, err
		})
	return nil
}

// ServeStdio serves one client, until it closes the input or the server ends.
func (s *Server) ServeStdio(in io.Reader, out io.Writer) error {
	err := s.protocol.Run(s.life, &mcp.IOTransport{Reader: io.NopCloser(in), Writer: unclosed{out}})
	if s.life.Err() != nil {
		return nil
	}
	return err
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

// Close ends the calls under way, and withdraws the steps that still wait for approval.
func (s *Server) Close() (err error) {
	s.end()
	s.calls.Lock()
	defer s.calls.Unlock()
	for _, steps := range s.pending {
		for _, step := range steps {
			err = errors.Join(err, s.closeStep(s.life, step))
		}
	}
	return err
}
