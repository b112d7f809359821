//go:build linux

package testbed

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/worker/evidence"
)

var serverURL = regexp.MustCompile(`https?://\S+`)

// Server is a writ serve on loopback.
type Server struct {
	// Bin has the programs, and Dir the data.
	Bin, Dir string
	// Args are more flags for writ serve.
	Args []string

	URL, AdminKey string
	Admin         *client.Client
	command       *exec.Cmd
}

// Start returns when the server is listening. After a stop it listens where it did before.
func (s *Server) Start() error {
	listen := "127.0.0.1:0"
	if s.URL != "" {
		listen = filepath.Base(s.URL)
	}
	s.command = exec.Command(filepath.Join(s.Bin, "writ"), append([]string{"serve", "--listen", listen, "--data", s.Dir}, s.Args...)...)
	output, err := s.command.StdoutPipe()
	if err != nil {
		return err
	}
	s.command.Stderr = os.Stderr
	if err := s.command.Start(); err != nil {
		return err
	}
	line, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		return fmt.Errorf("writ serve did not start: %w", errors.Join(err, s.command.Wait()))
	}
	go io.Copy(io.Discard, output) //nolint:errcheck // it ends with the server
	key, err := os.ReadFile(filepath.Join(s.Dir, "admin.key"))
	s.URL, s.AdminKey = serverURL.FindString(line), strings.TrimSpace(string(key))
	s.Admin = client.New(s.URL, s.AdminKey)
	return err
}

// PID returns the server's.
func (s *Server) PID() int { return s.command.Process.Pid }

// Signal ends the server with a signal, and leaves its sandboxes running.
func (s *Server) Signal(signal syscall.Signal) {
	_ = s.command.Process.Signal(signal)
	_ = s.command.Wait() // a signal's exit status is no surprise
}

// Stop deletes tenant default's sandboxes, and ends the server.
func (s *Server) Stop() error {
	defer s.Signal(syscall.SIGTERM)
	ctx := context.Background()
	sandboxes, err := s.Admin.Sandboxes(ctx, "", client.Page{Limit: 1000})
	for _, sandbox := range sandboxes.Items {
		err = errors.Join(err, s.Admin.DeleteSandbox(ctx, sandbox.ID))
	}
	return err
}

// ExecutionDir is where the worker keeps a sandbox's record and journal.
func (s *Server) ExecutionDir(sandbox string) string {
	return filepath.Join(s.Dir, "executions", sandbox)
}

// Processes returns a sandbox's host and kernel processes, from the worker's record.
func (s *Server) Processes(sandbox string) (evidence.Sandbox, error) {
	var record struct{ Processes evidence.Sandbox }
	data, err := os.ReadFile(filepath.Join(s.ExecutionDir(sandbox), "record.json"))
	if err == nil {
		err = json.Unmarshal(data, &record)
	}
	return record.Processes, err
}

// Family returns a process with all its descendants.
func Family(pid int) []int {
	children := map[int][]int{}
	statuses, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, name := range statuses {
		var child, parent int
		status, _ := os.ReadFile(name) // it may have just ended
		if end := bytes.LastIndexByte(status, ')'); end > 0 {
			child, _ = strconv.Atoi(filepath.Base(filepath.Dir(name)))
			parent, _ = strconv.Atoi(strings.Fields(string(status[end+1:]))[1])
			children[parent] = append(children[parent], child)
		}
	}
	family := []int{pid}
	for i := 0; i < len(family); i++ {
		family = append(family, children[family[i]]...)
	}
	return family
}
