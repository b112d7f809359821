//go:build clients && linux

package clients_test

import (
	"archive/tar"
	"compress/gzip"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	layers "github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/writ-sandbox/writ/internal/testbed/images"
)

// startRegistry returns the address of the Distribution project's server.
func startRegistry(t *testing.T) string {
	t.Helper()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	ok(t, err)
	address, dir := free.Addr().String(), t.TempDir()
	ok(t, free.Close())
	config := fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: %q}\n", dir, address)
	ok(t, os.WriteFile(dir+"/config.yml", []byte(config), 0o600))
	server := exec.CommandContext(t.Context(), "docker-registry", "serve", dir+"/config.yml")
	ok(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	for range 200 {
		if response, err := http.Get("http://" + address + "/v2/"); err == nil {
			response.Body.Close()
			return address
		}
		time.Sleep(50 * time.Millisecond)
	}
	t.Fatal("the registry did not start")
	return ""
}

func TestDebianRunsFromARegistry(t *testing.T) {
	t.Parallel()
	packed := filepath.Join(t.TempDir(), "debian.tar")
	ok(t, exec.Command("tar", "-cf", packed, "-C", tool(t, "debian"), "--exclude=./usr/share", "--exclude=./var/lib/apt", ".").Run())
	debian, err := layers.LayerFromFile(packed, layers.WithCompressionLevel(gzip.BestSpeed), layers.WithCompressedCaching)
	ok(t, err)
	marked := images.File("opt/marked", "")
	marked.PAXRecords = map[string]string{"SCHILY.xattr.user.origin": "from the layer"}
	changes := images.Layer(marked, images.File("usr/bin/.wh.tac", ""), images.Link(tar.TypeSymlink, "opt/bin", "/usr/bin"))
	image, err := images.New(v1.Config{Env: []string{"PATH=/opt/bin:/bin"}})
	ok(t, err)
	image, err = mutate.AppendLayers(image, debian, static.NewLayer(changes, types.DockerUncompressedLayer))
	ok(t, err)
	reference, err := name.ParseReference(startRegistry(t) + "/debian:bookworm")
	ok(t, err)
	ok(t, remote.Write(reference, image))

	getxattr := map[string]int{"amd64": 191, "arm64": 8}[runtime.GOARCH]
	output, err := writRun(t, object{"version": 1}, nil, []string{"--image", reference.String()}, fmt.Sprintf(`
		test ! -e /usr/bin/tac
		echo "user $(whoami), $(stat -c '%%u %%A' /bin/su), $(bash -lc 'command -v perl')"
		perl -e 'my @a = ("/opt/marked", "user.origin", " " x 14); syscall(%d, @a, 14); print "$a[2]\n"'
		getent hosts example.test`, getxattr))
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for _, want := range []string{"layer 2 of 2", "user user, 0 -rwsr-xr-x, /opt/bin/perl", "from the layer", "example.test"} {
		contains(t, output, want)
	}
}
