//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/writ-sandbox/writ/client"
)

const workPolicy = `scope: %[1]s
standing: %[1]s
upstreams: {registry.test: {origin: %[2]q}}
`

const workCapabilities = `[{type: http, host: registry.test, methods: [GET], paths: ["/**"]}, {type: fs, mount: /work, mode: write}]`

// layOutWork makes a repository of 2,000 files, and a C program of 200 functions.
const layOutWork = `git init -q repository; cd repository
for d in {1..40}; do mkdir $d; for f in {1..50}; do echo $d $f >$d/$f; done; done
git add .; git -c user.name=bench -c user.email=bench@example.com commit -qm files; cd ..
{ echo '#include <stdio.h>'; for f in {1..200}; do echo "int f$f(int n) { return printf(\"%d\", n * $f); }"; done; echo 'int main() {}'; } >main.c`

var realWork = [][2]string{
	{"Python, importing 7 modules", `python3 -c 'import argparse, asyncio, json, logging, re, ssl, subprocess'`},
	{"`git status` of 2,000 files", `git -C repository status`},
	{"`npm install` of 20 packages from a local registry", `rm -rf app; mkdir app; cd app; echo {} >package.json
npm install --registry $REGISTRY --cache cache --no-audit --no-fund --no-update-notifier p{1..20}`},
	{"`gcc -O2` of 200 functions", `gcc -O2 main.c`},
}

// servePackage is an npm registry that has every name, each with 20 files.
func servePackage(w http.ResponseWriter, r *http.Request) {
	name, isArchive := strings.CutSuffix(r.URL.Path[1:], ".tgz")
	manifest := fmt.Sprintf(`{"name": %q, "version": "1.0.0", "dist": {"tarball": "http://%s/%[1]s.tgz"}}`, name, r.Host)
	if !isArchive {
		fmt.Fprintf(w, `{"name": %q, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": %s}}`, name, manifest)
		return
	}
	compressed := gzip.NewWriter(w)
	defer compressed.Close()
	archive := tar.NewWriter(compressed)
	defer archive.Close()
	for i := range 20 {
		file, content := fmt.Sprint(i, ".js"), bytes.Repeat([]byte("// code\n"), 500)
		if i == 0 {
			file, content = "package.json", []byte(manifest)
		}
		// npm reports an archive that is cut short.
		_ = archive.WriteHeader(&tar.Header{Name: "package/" + file, Mode: 0o644, Size: int64(len(content))})
		_, _ = archive.Write(content)
	}
}

// work runs the machine's own programs on both sides.
func (b *bench) work() (err error) {
	registry := httptest.NewServer(http.HandlerFunc(servePackage))
	defer registry.Close()
	dir := filepath.Join(b.dir, "work")
	_, policyErr := b.server.Admin.PutPolicy(b.ctx, "work", fmt.Appendf(nil, workPolicy, workCapabilities, registry.URL))
	sandbox, err := b.create("work")
	if err = cmp.Or(policyErr, err, os.Mkdir(dir, 0o700)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.server.Admin.DeleteSandbox(b.ctx, sandbox)) }()
	both := func(script string, rounds int) ([]samples, error) {
		return takeTurns(rounds, timed(func() error {
			_, err := b.exec(sandbox, client.ExecRequest{
				Argv: []string{"bash", "-ec", script}, Cwd: "/work", Env: map[string]string{"PATH": "/usr/bin", "REGISTRY": "http://registry.test"},
			})
			return err
		}), timed(func() error {
			command := exec.Command("bash", "-ec", script)
			command.Dir, command.Env = dir, []string{"PATH=/usr/bin", "HOME=" + dir, "REGISTRY=" + registry.URL}
			_, err := output(command)
			return err
		}))
	}
	if _, err := both(layOutWork, 0); err != nil {
		return err
	}
	for _, work := range realWork {
		times, err := both(work[1], b.rounds/3)
		if err != nil {
			return err
		}
		b.table.compare(work[0], times[0], "with no sandbox", times[1], 0)
	}
	return nil
}
