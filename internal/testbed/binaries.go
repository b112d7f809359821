// Package testbed builds and runs the real programs for tests.
package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// built is the directory that Main removes.
var built string

var build = sync.OnceValues(func() (string, error) {
	if dir := os.Getenv("WRIT_TEST_BIN"); dir != "" {
		return dir, nil
	}
	var err error
	if built, err = os.MkdirTemp("", "writ-bin-"); err != nil {
		return "", err
	}
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", err
	}
	command := exec.Command("make", "-C", filepath.Dir(string(module)), "build", "BIN="+built)
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the programs: %w\n%s", err, output)
	}
	// Tests also run them as other users.
	return built, os.Chmod(built, 0o755)
})

// Binaries returns a directory with the three programs: WRIT_TEST_BIN, or else one that is built once.
func Binaries(t testing.TB) string {
	t.Helper()
	dir, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// GuestProgram returns a static program for tests to put in sandboxes: one beside the others, or else one that is built now.
func GuestProgram(t testing.TB, source string) string {
	t.Helper()
	program := filepath.Join(Binaries(t), filepath.Base(source))
	if _, err := os.Stat(program); err == nil {
		return program
	}
	program = filepath.Join(t.TempDir(), filepath.Base(source))
	command := exec.Command("go", "build", "-ldflags", "-s -w", "-o", program, source)
	command.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", source, err, output)
	}
	return program
}

// Main runs a package's tests, and removes what Binaries built.
func Main(m *testing.M) {
	m.Run()
	os.RemoveAll(built)
}
