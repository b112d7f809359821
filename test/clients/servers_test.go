//go:build clients && linux

package clients_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

// greeting is what every package and repository here holds.
const greeting = "hello from upstream"

// pages serves contents by their decoded paths.
type pages map[string]string

func (p pages) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if content, found := p[r.URL.Path]; found {
		_, _ = io.WriteString(w, content)
	} else {
		http.NotFound(w, r)
	}
}

// greeter answers every request with the greeting, and echoes one message of a WebSocket.
func greeter(t *testing.T, host string) *service {
	return serve(t, host, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "" {
			_, _ = io.WriteString(w, greeting)
			return
		}
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer conn.Close(websocket.StatusNormalClosure, "")
		if kind, message, err := conn.Read(r.Context()); err == nil {
			_ = conn.Write(r.Context(), kind, append([]byte("echo "), message...))
		}
	}))
}

const wheelPath = "/packages/b1/fe/e8c672695b37/greeting-1.0-py3-none-any.whl"

// pythonPages has the package greeting under /simple/. The link to its wheel starts with filesURL.
func pythonPages(t *testing.T, filesURL string) pages {
	const info = "greeting-1.0.dist-info/"
	wheel := zipped(t, pages{
		"greeting.py":     fmt.Sprintf("print(%q)\n", greeting),
		info + "METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
		info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		info + "RECORD":   "greeting.py,,\n" + info + "METADATA,,\n" + info + "WHEEL,,\n" + info + "RECORD,,\n",
	})
	link := fmt.Sprintf(`<!DOCTYPE html><a href="%s#sha256=%x">%s</a>`, filesURL+wheelPath, sha256.Sum256(wheel), filepath.Base(wheelPath))
	return pages{"/simple/greeting/": link, wheelPath: string(wheel)}
}

const npmTarballPath = "/@scope/greeting/-/greeting-1.0.0.tgz"

// npmRegistry has the package @scope/greeting.
func npmRegistry(t *testing.T, host string) *service {
	manifest := object{"name": "@scope/greeting", "version": "1.0.0"}
	archive := tarball(t, pages{"package/package.json": asJSON(t, manifest), "package/index.js": fmt.Sprintf("console.log(%q)", greeting)})
	sum := sha512.Sum512(archive)
	manifest["dist"] = object{"tarball": "https://" + host + npmTarballPath, "integrity": "sha512-" + base64.StdEncoding.EncodeToString(sum[:])}
	return serve(t, host, pages{
		"/@scope/greeting": asJSON(t, object{"name": manifest["name"], "dist-tags": object{"latest": "1.0.0"}, "versions": object{"1.0.0": manifest}}),
		npmTarballPath:     string(archive),
	})
}

const cratePath = "/crates/greeting/1.0.0/download"

// cargoRegistry has the crate greeting, in a sparse index under /index/.
func cargoRegistry(t *testing.T, host string) *service {
	archive := tarball(t, pages{
		"greeting-1.0.0/Cargo.toml": "[package]\nname = \"greeting\"\nversion = \"1.0.0\"\n",
		"greeting-1.0.0/src/lib.rs": fmt.Sprintf("pub const TEXT: &str = %q;\n", greeting),
	})
	version := object{"name": "greeting", "vers": "1.0.0", "deps": []any{}, "features": object{}, "cksum": fmt.Sprintf("%x", sha256.Sum256(archive))}
	return serve(t, host, pages{
		"/index/config.json":    asJSON(t, object{"dl": "https://" + host + "/crates"}),
		"/index/gr/ee/greeting": asJSON(t, version) + "\n",
		cratePath:               string(archive),
	})
}

func zipped(t *testing.T, files pages) []byte {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for name, content := range files {
		file, err := archive.Create(name)
		ok(t, err)
		_, err = io.WriteString(file, content)
		ok(t, err)
	}
	ok(t, archive.Close())
	return data.Bytes()
}

func tarball(t *testing.T, files pages) []byte {
	var data bytes.Buffer
	compressed := gzip.NewWriter(&data)
	archive := tar.NewWriter(compressed)
	for name, content := range files {
		ok(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
		_, err := io.WriteString(archive, content)
		ok(t, err)
	}
	ok(t, archive.Close())
	ok(t, compressed.Close())
	return data.Bytes()
}

// repository is /acme/site.git, whose branch main has a README.
type repository struct {
	*service
	dir string
}

// gitServer serves the repository, and a copy as /acme/site-private.git, to requests with exactly the given Authorization header.
func gitServer(t *testing.T, host, authorization string) repository {
	root, seed := t.TempDir(), t.TempDir()
	ok(t, os.WriteFile(filepath.Join(seed, "README"), []byte(greeting), 0o644))
	git(t, seed, "init", "--initial-branch=main")
	git(t, seed, "add", "README")
	git(t, seed, "-c", "user.name=Test", "-c", "user.email=test@git.test", "commit", "--message=Begin")
	git(t, root, "clone", "--bare", seed, "acme/site.git")
	git(t, root, "clone", "--bare", seed, "acme/site-private.git")
	backend := &cgi.Handler{
		Path: filepath.Join(git(t, root, "--exec-path"), "git-http-backend"),
		Env:  []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test"},
	}
	return repository{dir: filepath.Join(root, "acme/site.git"), service: serve(t, host, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != authorization {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		// CGI takes no chunked body, which is how git sends a large pack.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		backend.ServeHTTP(w, r)
	}))}
}

// git runs outside the sandbox, without the user's settings.
func git(t *testing.T, dir string, args ...string) string {
	t.Helper()
	command := exec.Command("git", args...)
	command.Dir, command.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("git %s: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}
