//go:build clients && linux

package clients_test

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"
)

func TestPresetGoGetsAModuleAndReachesNoOtherBucket(t *testing.T) {
	// The protocol writes a capital letter as "!" and the small one.
	const module, escaped = "modules.test/Greeting", "/modules.test/!greeting"
	const stored, signed = "/proxy-golang-org-prod/8e29db89-modules.test:Greeting-v1.0.0.zip", "?Expires=1&GoogleAccessId=a%40b&Signature=c%2Fd%3D"
	goMod := "module " + module + "\n"
	source := pages{module + "@v1.0.0/go.mod": goMod, module + "@v1.0.0/greeting.go": "// " + greeting + "\npackage greeting\n"}

	routes := http.NewServeMux()
	routes.Handle("/", pages{escaped + "/@v/list": "v1.0.0\n", escaped + "/@v/v1.0.0.info": `{"Version": "v1.0.0"}`, escaped + "/@v/v1.0.0.mod": goMod})
	routes.Handle(escaped+"/@v/v1.0.0.zip", http.RedirectHandler("https://storage.googleapis.com"+stored+signed, http.StatusFound))
	proxy := serve(t, "proxy.golang.org", routes)
	storage := serve(t, "storage.googleapis.com", pages{stored: string(zipped(t, source))})
	sums, key := checksumDatabase(t, "sum.golang.org", escaped+"@v1.0.0",
		fmt.Sprintf("%[1]s v1.0.0 %[2]s\n%[1]s v1.0.0/go.mod %[3]s\n", module, moduleHash(source), moduleHash(pages{"go.mod": goMod})))

	flags := append(toolchain("WRIT_TEST_GO"), "--env", "GOSUMDB="+key)
	output := step{"go", []*service{proxy, storage, sums, unreached(t, "modules.test")}, flags}.run(t, `mkdir app; cd app; go mod init app
go get `+module+`@latest; go mod download; cat ~/go/pkg/mod/modules.test/*/greeting.go
refused env GOPROXY=direct go mod download modules.test/other@v1.0.0
refused env GOPROXY=https://storage.googleapis.com/other-bucket go mod download modules.test/other@v1.0.0
refused curl -fsS -T go.mod https://storage.googleapis.com/proxy-golang-org-prod/upload`,
		"GET modules.test/other", "GET storage.googleapis.com/other-bucket/modules.test/other/@v/v1.0.0.info",
		"PUT storage.googleapis.com/proxy-golang-org-prod/upload")
	contains(t, output, greeting)
	proxy.received(t, "GET /modules.test/%21greeting/@v/list", "GET /modules.test/%21greeting/@v/v1.0.0.zip", "GET /sumdb/sum.golang.org/supported")
	storage.receivedOnly(t, "GET "+stored+signed)
	sums.received(t, "GET /lookup/modules.test/!greeting@v1.0.0", "GET /tile/8/0/000.p/1")
}

// moduleHash is the "h1" hash of go.sum.
func moduleHash(files pages) string {
	summary := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(summary, "%x  %s\n", sha256.Sum256([]byte(files[name])), name)
	}
	return "h1:" + base64.StdEncoding.EncodeToString(summary.Sum(nil))
}

// checksumDatabase serves a signed log of one record, whose hash is therefore the root. The key is a value for GOSUMDB.
func checksumDatabase(t *testing.T, host, version, record string) (database *service, key string) {
	encode := base64.StdEncoding.EncodeToString
	public, private, err := ed25519.GenerateKey(nil)
	ok(t, err)
	tagged := append([]byte{1}, public...) // 1 stands for Ed25519
	keyHash := sha256.Sum256(append([]byte(host+"\n"), tagged...))
	root := sha256.Sum256([]byte("\x00" + record))
	tree := "go.sum database tree\n1\n" + encode(root[:]) + "\n"
	note := tree + "\n— " + host + " " + encode(slices.Concat(keyHash[:4], ed25519.Sign(private, []byte(tree)))) + "\n"
	content := pages{"/lookup" + version: "0\n" + record + "\n" + note, "/tile/8/0/000.p/1": string(root[:])}
	return serve(t, host, content), fmt.Sprintf("%s+%x+%s", host, keyHash[:4], encode(tagged))
}
