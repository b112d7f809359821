//go:build clients && linux

// Package clients_test runs unmodified programs in real sandboxes, against servers on loopback.
// The script run installs the programs.
package clients_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/writ-sandbox/writ/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// secret is the value of the variable that credentials name. Only writ run's own environment has it.
const secret, secretVariable = "only-the-gateway-knows", "TEST_CREDENTIAL"

type object = map[string]any

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%q is not in:\n%s", part, text)
	}
}

func asJSON(t *testing.T, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	ok(t, err)
	return string(data)
}

// service stands for a host, and remembers what reached it.
type service struct {
	host, origin string
	// credential is the policy's, if the gateway adds one.
	credential object

	mu   sync.Mutex
	seen []string
}

func serve(t *testing.T, host string, handler http.Handler) *service {
	s := &service{host: host}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.seen = append(s.seen, r.Method+" "+r.RequestURI)
		s.mu.Unlock()
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.origin = server.URL
	return s
}

func (s *service) requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.seen)
}

// received checks that these requests arrived, among any others.
func (s *service) received(t *testing.T, want ...string) {
	t.Helper()
	for _, request := range want {
		if !slices.Contains(s.requests(), request) {
			t.Errorf("%s never received %q, only %q", s.host, request, s.requests())
		}
	}
}

// receivedOnly checks that exactly these requests arrived.
func (s *service) receivedOnly(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(s.requests(), want) {
		t.Errorf("%s received %q, want %q", s.host, s.requests(), want)
	}
}

// receivedNothingWith checks that no request with any of these parts arrived.
func (s *service) receivedNothingWith(t *testing.T, parts ...string) {
	t.Helper()
	for _, request := range s.requests() {
		if slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(request, part) }) {
			t.Errorf("%s received %q", s.host, request)
		}
	}
}

// allow returns a capability for the service.
func (s *service) allow(method, path string) object {
	return object{"type": "http", "host": s.host, "methods": []string{method}, "paths": []string{path}}
}

// sandbox describes one writ run.
type sandbox struct {
	services []*service
	// standing is also the policy's scope.
	standing []object
	flags    []string
}

// reading returns a sandbox that may get anything from the service.
func reading(s *service, flags ...string) sandbox {
	return sandbox{[]*service{s}, []object{s.allow("GET", "/**")}, flags}
}

// try runs a script on the standing capabilities.
func (b sandbox) try(t *testing.T, script string) (output string, err error) {
	t.Helper()
	held := append(slices.Clone(b.standing), readMounts)
	return writRun(t, object{"scope": held, "standing": held}, b.services, b.flags, script)
}

var readMounts = object{"type": "fs", "mount": "/mnt", "mode": "read"}

// writRun runs a script in a sandbox's scratch /tmp, with the services as the policy's upstreams.
// This package's testdata is at /mnt/testdata.
func writRun(t *testing.T, policy object, services []*service, flags []string, script string) (output string, err error) {
	t.Helper()
	upstreams := object{}
	for _, s := range services {
		upstream := object{"origin": s.origin}
		if s.credential != nil {
			upstream["credential"] = s.credential
		}
		upstreams[s.host] = upstream
	}
	policy["upstreams"] = upstreams
	dir := t.TempDir()
	file := filepath.Join(dir, "policy.json")
	ok(t, os.WriteFile(file, []byte(asJSON(t, policy)), 0o600))
	args := slices.Concat([]string{"run", "--policy", file, "--mount", "testdata:/mnt/testdata", "--cwd", "/tmp", "--timeout", "5m"},
		flags, []string{"--", "bash", "-euc", script})
	command := exec.Command(filepath.Join(testbed.Binaries(t), "writ"), args...)
	command.Env = append(os.Environ(), "XDG_STATE_HOME="+dir, secretVariable+"="+secret)
	printed, err := command.CombinedOutput()
	return string(printed), err
}

// run returns the output of a script that must succeed.
func (b sandbox) run(t *testing.T, script string) string {
	t.Helper()
	output, err := b.try(t, script)
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return output
}

// tool returns a directory that the script run has filled.
func tool(t *testing.T, name string) string {
	t.Helper()
	if os.Getenv("WRIT_TEST_TOOLS") == "" {
		t.Fatal("WRIT_TEST_TOOLS is not set: run these tests with make test-clients")
	}
	return filepath.Join(os.Getenv("WRIT_TEST_TOOLS"), name)
}

// toolchain returns flags that show the directory which the script run has put in a variable, if it has.
func toolchain(variable string) []string {
	if dir := os.Getenv(variable); dir != "" {
		return []string{"--tool", dir}
	}
	return nil
}
