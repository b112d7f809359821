//go:build linux

package main

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"time"

	"github.com/writ-sandbox/writ/client"
)

//go:embed allowlist.py
var allowlist []byte

const gatewayPolicy = `scope:
  - {type: http, host: api.test, methods: [GET], paths: ["/public/**"]}
standing:
  - {type: http, host: api.test, methods: [GET], paths: ["/public/**"]}
upstreams: {api.test: {origin: %q, ca_file: %q, credential: {secret: bench, header: Authorization, prefix: "Bearer "}}}
`

// serveBytes answers with as many bytes as the path ends in, to those who have the credential.
func serveBytes(w http.ResponseWriter, r *http.Request) {
	size, err := strconv.Atoi(path.Base(r.URL.Path))
	if err != nil || r.Header.Get("Authorization") != "Bearer bench" {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	w.Header().Set("Content-Length", strconv.Itoa(size))
	for piece := make([]byte, min(size, 256<<10)); size > 0; size -= len(piece) {
		_, _ = w.Write(piece[:min(size, len(piece))]) // the client counts
	}
}

// gateway runs one client in a sandbox, and outside any through mitmproxy. Both reach the upstream over TLS.
func (b *bench) gateway() (err error) {
	upstream := httptest.NewTLSServer(http.HandlerFunc(serveBytes))
	defer upstream.Close()
	root, load := filepath.Join(b.dir, "upstream.pem"), filepath.Join(b.tools, "load")
	program, readErr := os.ReadFile(load)
	writeErr := os.WriteFile(root, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: upstream.Certificate().Raw}), 0o600)
	_, secretErr := b.server.Admin.PutSecret(b.ctx, "bench", "bench")
	_, policyErr := b.server.Admin.PutPolicy(b.ctx, "gateway", fmt.Appendf(nil, gatewayPolicy, upstream.URL, root))
	sandbox, err := b.create("gateway")
	if err = cmp.Or(readErr, writeErr, secretErr, policyErr, err); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.server.Admin.DeleteSandbox(b.ctx, sandbox)) }()
	if _, err := b.server.Admin.Files(sandbox, "").Write(b.ctx, "/tmp/load", bytes.NewReader(program), 0o755); err != nil {
		return err
	}
	proxy, stop, err := b.startMitmproxy(root)
	if err != nil {
		return err
	}
	defer stop()

	compare := func(work, unit string, amount, target float64, size int, flags ...string) error {
		flags = append(flags, "-size", strconv.Itoa(size))
		resource := fmt.Sprint("/public/", size)
		times, err := takeTurns(b.rounds/3, func() (time.Duration, error) {
			// A sandbox may record only so many uses a second.
			time.Sleep(time.Second)
			return nanoseconds(b.exec(sandbox, client.ExecRequest{Argv: append(append([]string{"/tmp/load"}, flags...), "https://api.test"+resource)}))
		}, func() (time.Duration, error) {
			command := exec.Command(load, append(flags, "-proxy", proxy, upstream.URL+resource)...)
			command.Env = []string{"SSL_CERT_FILE=" + filepath.Join(b.dir, "mitmproxy", "mitmproxy-ca-cert.pem")}
			return nanoseconds(output(command))
		})
		if err == nil {
			b.table.rates(work, times[0], "mitmproxy", times[1], amount, unit, target)
		}
		return err
	}
	const connections, requests, bulk = 16, 125, 128 << 20
	return cmp.Or(
		compare("Checked HTTPS requests, with a credential and the ledger", "a second", connections*requests, 5, 100,
			"-connections", strconv.Itoa(connections), "-requests", strconv.Itoa(requests)),
		compare("Bulk HTTPS download", "MB/s", bulk/1e6, 3, bulk),
	)
}

func nanoseconds(text string, err error) (time.Duration, error) {
	count, parseErr := strconv.ParseInt(text, 10, 64)
	return time.Duration(count), cmp.Or(err, parseErr)
}

// startMitmproxy keeps it to loopback and to a directory of its own, and has it stream large bodies.
func (b *bench) startMitmproxy(upstreamRoot string) (address string, stop func(), err error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	address, addOn := free.Addr().String(), filepath.Join(b.dir, "allowlist.py")
	host, port, _ := net.SplitHostPort(address)
	command := exec.Command(filepath.Join(b.tools, "peers/venv/bin/mitmdump"), "--quiet", "--listen-host", host, "--listen-port", port, "--scripts", addOn,
		"--set", "confdir="+filepath.Join(b.dir, "mitmproxy"), "--set", "ssl_verify_upstream_trusted_ca="+upstreamRoot, "--set", "stream_large_bodies=1m")
	command.Env, command.Stderr = []string{}, os.Stderr
	if err = errors.Join(free.Close(), os.WriteFile(addOn, allowlist, 0o600)); err == nil {
		err = command.Start()
	}
	if err != nil {
		return "", nil, err
	}
	stop = func() { _, _ = command.Process.Kill(), command.Wait() }
	if err = await("mitmproxy to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}); err != nil {
		stop()
	}
	return address, stop, err
}
