//go:build linux

package testbed

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/writ-sandbox/writ/client"
)

var serverURL = regexp.MustCompile(`https?://\S+`)

// smallPool gives tests both warm and cold starts, and spares them boots that they would not use. Args can override it.
const smallPool = "--pool=1"

// Server is a writ serve on loopback.
type Server struct {
	Process
	// AdminKey must be set for a replica that is not the first.
	URL, AdminKey string
	Admin         *client.Client
}

// NewServer returns one that has yet to be started.
func NewServer(bin, dir string, args ...string) *Server {
	return &Server{Process: Process{Bin: bin, Dir: dir, Args: args}}
}

// Start returns when the server is listening. After a stop it listens where it did before.
func (s *Server) Start() error {
	listen := "127.0.0.1:0"
	if s.URL != "" {
		listen = filepath.Base(s.URL)
	}
	line, err := s.launch("serve", "--substrate", Substrate, "--listen", listen, smallPool)
	if err == nil && s.AdminKey == "" {
		var key []byte
		key, err = os.ReadFile(filepath.Join(s.Dir, "admin.key"))
		s.AdminKey = strings.TrimSpace(string(key))
	}
	s.URL = serverURL.FindString(line)
	s.Admin = client.New(s.URL, s.AdminKey)
	return err
}

// Stop deletes tenant default's sandboxes, and ends the server.
func (s *Server) Stop() error {
	defer s.KillHosts()
	defer s.Signal(syscall.SIGTERM)
	ctx := context.Background()
	sandboxes, err := s.Admin.Sandboxes(ctx, "", client.Page{Limit: 1000})
	for _, sandbox := range sandboxes.Items {
		err = errors.Join(err, s.Admin.DeleteSandbox(ctx, sandbox.ID))
	}
	return err
}

// Worker is a writ worker.
type Worker struct {
	Process
	Name, Join, Token string
}

// NewWorker returns one with a token for this server, which has yet to be started.
func (s *Server) NewWorker(name, dir string, args ...string) (*Worker, error) {
	token, err := s.Admin.CreateJoinToken(context.Background())
	return &Worker{Process{Bin: s.Bin, Dir: dir, Args: args}, name, s.URL, token.Token}, err
}

// Start returns when the worker has a lease.
func (w *Worker) Start() error {
	_, err := w.launch("worker", "--substrate", Substrate, "--name", w.Name, "--join", w.Join, "--token", w.Token, smallPool)
	return err
}

// Stop ends the worker and its sandboxes.
func (w *Worker) Stop() {
	w.Signal(syscall.SIGKILL)
	w.KillHosts()
}
