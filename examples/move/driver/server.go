package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/writ-sandbox/writ/client"
)

const (
	serverPort = 8000
	// serverProgram counts in its memory, so an answer shows a request that was lost or served twice.
	serverProgram = `
import http.server, itertools
count = itertools.count(1)
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = str(next(count)).encode()
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)
    def log_message(self, *_): pass
server = http.server.HTTPServer(("127.0.0.1", 8000), Handler)
print("ready", flush=True)
server.serve_forever()
`
)

// server is an HTTP server in the sandbox, behind a service port.
type server struct {
	*demo
	host, token string
	waits       []span
}

func (d *demo) startServer(ctx context.Context) (*server, error) {
	started, err := d.Exec(ctx, d.sandbox.ID, client.ExecRequest{Argv: []string{"python3", "-c", serverProgram}, Background: true})
	if err != nil {
		return nil, err
	}
	output, err := d.Attach(ctx, d.sandbox.ID, started.ID, 0)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	for event := (client.CommandEvent{}); event.Output == nil; {
		if event, err = output.Next(); err != nil {
			return nil, fmt.Errorf("the HTTP server did not start: %w", err)
		}
	}
	token, err := d.CreatePortToken(ctx, d.sandbox.ID, serverPort, client.PortTokenRequest{})
	if err != nil {
		return nil, err
	}
	address, err := url.Parse(token.URL)
	if err != nil {
		return nil, err
	}
	return &server{demo: d, host: address.Host, token: token.Token}, nil
}

func (s *server) poll(ctx context.Context) error {
	// With a new connection each time, Go's client has no failure to hide by trying again.
	caller := &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	return s.repeat(func(n int) error {
		// Not every resolver knows the names below localhost.
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, os.Getenv("WRIT_URL"), nil)
		if err != nil {
			return err
		}
		request.Host = s.host
		request.Header.Set("Writ-Port-Token", s.token)
		began := time.Now()
		response, err := caller.Do(request)
		if err != nil {
			return fmt.Errorf("request %d: %w", n, err)
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err == nil && string(body) != strconv.Itoa(n) {
			err = fmt.Errorf("request %d got %s: %s", n, response.Status, body)
		}
		s.waits = append(s.waits, span{began, time.Now()})
		return err
	})
}
