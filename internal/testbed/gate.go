//go:build linux

package testbed

import (
	"cmp"
	"context"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/gate/gatetest"
)

// Gate is a writ gate before gatetest's arm, with timing that suits a busy machine.
type Gate struct {
	Process
	Name string
	Arm  *gatetest.Controller
	// Rosbridge must be closed.
	Rosbridge *httptest.Server
}

// NewGate returns one with a token for this server, which has yet to be started.
func (s *Server) NewGate(name, dir string, args ...string) (*Gate, error) {
	token, err := s.Admin.CreateJoinToken(context.Background())
	g := &Gate{Name: name, Arm: gatetest.NewController(10 * time.Millisecond)}
	g.Rosbridge = httptest.NewServer(g.Arm)
	g.Process = Process{Bin: s.Bin, Dir: dir, Args: append(args,
		"--name", name, "--join", s.URL, "--token", token.Token, "--controller", strings.Replace(g.Rosbridge.URL, "http", "ws", 1))}
	return g, cmp.Or(err,
		os.WriteFile(filepath.Join(dir, "boom.urdf"), []byte(gatetest.URDF), 0o600),
		os.WriteFile(filepath.Join(dir, "boom.yaml"), []byte(gatetest.Description+"  latency: 200ms\n  stale_after: 10s\n"), 0o600))
}

// Start returns when the gate has a lease.
func (g *Gate) Start() error {
	_, err := g.launch("gate", filepath.Join(g.Dir, "boom.yaml"))
	return err
}
