//go:build linux

package e2e_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/testbed"
	"github.com/writ-sandbox/writ/internal/testbed/services"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/worker/uplink"
)

// writ runs a command of the command line's against a server.
func writ(s *testbed.Server, args ...string) (string, error) {
	command := exec.Command(filepath.Join(s.Bin, "writ"), args...)
	command.Env = append(os.Environ(), "WRIT_URL="+s.URL, "WRIT_KEY="+s.AdminKey)
	output, err := command.CombinedOutput()
	return string(output), err
}

func writWorks(t *testing.T, s *testbed.Server, args ...string) string {
	t.Helper()
	output, err := writ(s, args...)
	if err != nil {
		t.Fatalf("writ %s: %v: %s", args, err, output)
	}
	return output
}

func writFails(t *testing.T, s *testbed.Server, text string, args ...string) {
	t.Helper()
	if output, err := writ(s, args...); err == nil || !strings.Contains(output, text) {
		t.Fatalf("writ %s gave %v and %q, want a failure with %q", args, err, output, text)
	}
}

func rotate(t *testing.T, s *testbed.Server, purpose string, withdraw bool) {
	t.Helper()
	must(s.Admin.RotateSigningKey(ctx, client.Rotation{Purpose: purpose, Withdraw: withdraw}))(t)
}

// withSecret has a standing credential for api.test.
func withSecret(t *testing.T, s *testbed.Server, service *upstream, more string) string {
	must(s.Admin.PutSecret(ctx, "api", "the-value"))(t)
	const held = `[{type: http, host: api.test, methods: [GET], paths: ["/**"]}, {type: fs, mount: /work, mode: write}, {type: port, ports: [8000]}]`
	return putPolicy(t, s, "scope: "+held+"\nstanding: "+held+"\nupstreams: {api.test: {origin: "+service.URL+", credential: {secret: api}}}\n"+more)
}

func TestEarlierExportsAndTokensAreGoodUntilTheirKeysAreWithdrawn(t *testing.T) {
	slow(t)
	s := ownServer(t)
	b := newBoxOn(t, s, client.SandboxRequest{})
	before, token := b.export(), must(b.CreatePortToken(ctx, b.ID, 8000, client.PortTokenRequest{}))(t).Token
	admitted := func() bool {
		response := b.portRequest("/", with("Writ-Port-Token", token))
		defer response.Body.Close()
		return response.StatusCode != http.StatusUnauthorized
	}
	oldKeys := publishedKeys(t, s)
	writWorks(t, s, "key", "rotate", "ledger")
	rotate(t, s, "token", false)
	must(ledger.Verify(bytes.NewReader(before), publishedKeys(t, s)))(t)
	equal(t, errorOf(ledger.Verify(bytes.NewReader(b.export()), oldKeys)) != nil, true)
	equal(t, admitted(), true)

	writWorks(t, s, "key", "rotate", "ledger", "--withdraw")
	rotate(t, s, "token", true)
	equal(t, errorOf(ledger.Verify(bytes.NewReader(before), publishedKeys(t, s))) != nil, true)
	must(ledger.Verify(bytes.NewReader(b.export()), publishedKeys(t, s)))(t)
	equal(t, admitted(), false)
	equal(t, len(publishedKeys(t, s)), 2)
	refused(t, errorOf(s.Admin.RotateSigningKey(ctx, client.Rotation{Purpose: "master"})), "invalid_request")
	export, _ := acts(t, s, s.Admin, "")
	equal(t, bytes.Count(export, []byte(ledger.OwnKeyRotated)), 4)
}

func TestASandboxKeepsTheGatewayRootThatItsMemoryTrusts(t *testing.T) {
	slow(t)
	s, service := ownServer(t), newUpstream(t, nil)
	request := client.SandboxRequest{Policy: withSecret(t, s, service, "")}
	rootOf := func(b *box) string {
		t.Helper()
		return b.run("", "curl -sf https://api.test/; cat /etc/ssl/certs/writ-root.pem")
	}
	old := newBoxOn(t, s, request)
	first := rootOf(old)
	rotate(t, s, "gateway-root", false)
	equal(t, rootOf(old), first)
	equal(t, rootOf(newBoxOn(t, s, request)) != first, true)
	old.pause()
	old.resume()
	equal(t, rootOf(old), first)

	rotate(t, s, "gateway-root", true)
	refused(t, errorOf(old.Move(ctx, old.ID, client.Placement{})), "snapshot_incompatible")
	equal(t, old.state().State, "running")
	old.pause()
	refused(t, errorOf(old.Resume(ctx, old.ID, client.Resumption{})), "snapshot_incompatible")
	must(old.Resume(ctx, old.ID, client.Resumption{FromFiles: true}))(t)
	equal(t, rootOf(old), rootOf(newBoxOn(t, s, request)))
}

func TestWorkersFollowTheClusterRootWithNoFailedCall(t *testing.T) {
	slow(t)
	first, second, workers := replicas(t)
	b := newBoxOn(t, first, client.SandboxRequest{Worker: "one"})

	credentials, done := filepath.Join(workers[1].Dir, "worker.json"), make(chan struct{})
	stale := must(uplink.Load(credentials))(t)
	var calling sync.WaitGroup
	for _, replica := range []*testbed.Server{first, second} {
		calling.Go(func() {
			for {
				select {
				case <-done:
					return
				default:
					if _, err := replica.Admin.Files(b.ID, "").Stat(ctx, "/work"); err != nil {
						t.Error(err)
						return
					}
				}
			}
		})
	}
	rotate(t, first, "cluster-root", true)
	close(done)
	calling.Wait()

	// After a restart every connection is new.
	workers[0].Signal(syscall.SIGTERM)
	ok(t, workers[0].Start())
	b.through(second).run("", "true")
	joinWorker(t, second, "three")
	current := must(uplink.Load(credentials))(t)
	admitted := func(c uplink.Credentials) bool {
		c.Root = current.Root
		link := must(uplink.New(c, []string{filepath.Base(first.URL)}))(t)
		defer link.Close()
		return errorOf(link.Listen(ctx, &pb.ListenRequest{})) == nil
	}
	equal(t, admitted(current), true)
	equal(t, admitted(stale), false)
}

func TestTheMasterKeyIsReplacedWhileSandboxesRun(t *testing.T) {
	t.Parallel()
	s, service := ownServer(t), newUpstream(t, nil)
	b := newBoxOn(t, s, client.SandboxRequest{Policy: withSecret(t, s, service, "")})
	hidden := e2bBoxOn(t, s, `{"templateID": "base", "envVars": {"KEPT": "sealed"}}`)
	before := b.export()
	writFails(t, s, "stop the server first", "key", "rotate", "master", "--data", s.Dir)

	s.Signal(syscall.SIGTERM)
	writWorks(t, s, "key", "rotate", "master", "--data", s.Dir)
	old := must(filepath.Glob(filepath.Join(s.Dir, "master.key.until-*")))(t)[0]
	writFails(t, s, "the master key is not the one", "serve", "--data", s.Dir, "--listen", "127.0.0.1:0", "--master-key", old)
	ok(t, s.Start())
	b.run(b.open(getAPI), "curl -sf https://api.test/")
	equal(t, service.received(), "GET api.test/ the-value")
	equal(t, hidden.run("", "echo $KEPT"), "sealed")
	must(ledger.Verify(bytes.NewReader(before), publishedKeys(t, s)))(t)

	// The first master key gives away the first keys of ledgers and tokens.
	s.Signal(syscall.SIGTERM)
	writWorks(t, s, "key", "rotate", "master", "--data", s.Dir, "--withdraw")
	ok(t, s.Start())
	equal(t, errorOf(ledger.Verify(bytes.NewReader(before), publishedKeys(t, s))) != nil, true)
	equal(t, len(publishedKeys(t, s)), 2)
}

func TestTheMasterKeyIsNotReplacedUnderARunningReplica(t *testing.T) {
	slow(t)
	args := []string{"--database", services.Database(t), "--blobs", t.TempDir(), "--master-key", filepath.Join(t.TempDir(), "key")}
	s, rotation := ownServer(t, append(args, "--no-worker")...), append([]string{"key", "rotate", "master", "--data", t.TempDir()}, args...)
	writFails(t, s, "stop every replica first", rotation...)
	s.Signal(syscall.SIGTERM)
	eventually(t, "the database let go of the replica", func() bool { return errorOf(writ(s, rotation...)) == nil })
	ok(t, s.Start())
}

func TestClientsThatHaveTheNewAPIRootsOutlastTheRestart(t *testing.T) {
	slow(t)
	// A certificate of its own takes an address beyond loopback, which only a namespace may have.
	if !inOwnNamespaces(t) {
		return
	}
	s := testbed.NewServer(testbed.Binaries(t), t.TempDir(), "--no-worker", "--listen", "0.0.0.0:7070")
	ok(t, s.Start())
	defer func() { s.Signal(syscall.SIGTERM) }()
	trusting := func(roots []byte) *client.Client {
		pool := x509.NewCertPool()
		pool.AppendCertsFromPEM(roots)
		return client.New("https://127.0.0.1:7070", s.AdminKey, client.WithHTTPClient(&http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: pool}}}))
	}
	old := must(os.ReadFile(filepath.Join(s.Dir, "ca.pem")))(t)
	both := []byte(must(trusting(old).RotateSigningKey(ctx, client.Rotation{Purpose: "api-root"}))(t).Certificates)
	must(trusting(both).Me(ctx))(t)
	s.Signal(syscall.SIGTERM)
	ok(t, s.Start())
	must(trusting(both).Me(ctx))(t)
	equal(t, errorOf(trusting(old).Me(ctx)) != nil, true)
}

func TestAnUpgradeKeepsSandboxesRunning(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	ok(t, os.Chmod(filepath.Dir(bin), 0o755))
	install := func(release string) {
		for _, name := range []string{"writ", "writ-host", "writ-guest"} {
			// Bytes after its end make a program another file that does the same.
			copying := `cat "$1" >"$2.new" && echo "$3" >>"$2.new" && chmod 755 "$2.new" && mv "$2.new" "$2"`
			ok(t, exec.Command("sh", "-c", copying, "sh", filepath.Join(testbed.Binaries(t), name), filepath.Join(bin, name), release).Run())
		}
	}
	install("old")
	s, service := testbed.NewServer(bin, t.TempDir()), newUpstream(t, nil)
	ok(t, s.Start())
	t.Cleanup(func() { ok(t, s.Stop()) })
	request := client.SandboxRequest{Policy: withSecret(t, s, service, "")}
	running, paused := newBoxOn(t, s, request), newBoxOn(t, s, request)
	running.background("", "exec sleep 1001")
	paused.background("", "exec sleep 1001")
	paused.pause()
	step := running.open(getAPI)

	install("newer")
	s.Signal(syscall.SIGTERM)
	ok(t, s.Start())
	running.run(step, "curl -sf https://api.test/")
	equal(t, running.state().Execution.Generation, 1)
	running.move("")
	paused.resume()
	for _, b := range []*box{running, paused} {
		b.run("", `grep -qa '^sleep.1001' /proc/[0-9]*/cmdline; curl -sf https://api.test/`)
		b.run(b.open(getAPI), "curl -sf https://api.test/")
	}
}
