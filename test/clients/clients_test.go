//go:build clients && linux

package clients_test

import (
	"encoding/base64"
	"strings"
	"testing"
)

// public returns a sandbox that may get only what is under /public.
func public(api *service, flags ...string) sandbox {
	return sandbox{[]*service{api}, []object{api.allow("GET", "/public/**")}, flags}
}

func TestNodeNeedsNoProxyVariable(t *testing.T) {
	api := greeter(t, "api.test")
	output := public(api).run(t, `test -z "$(env | grep -i _proxy=)"; node /mnt/testdata/get.js`)
	contains(t, output, "https 200 "+greeting+"\nfetch 200 "+greeting+"\nadmin 403\n")
	api.receivedOnly(t, "GET /public/https", "GET /public/fetch")
}

func TestNodeOpensAWebSocket(t *testing.T) {
	api := greeter(t, "api.test")
	box := public(api, "--mount", tool(t, "node")+":/mnt/node", "--env", "NODE_PATH=/mnt/node/node_modules")
	output := box.run(t, `node /mnt/testdata/socket.js wss://api.test/public/socket; node /mnt/testdata/socket.js wss://api.test/admin`)
	contains(t, output, "echo ping\nrefused 403\n")
	api.receivedOnly(t, "GET /public/socket")
}

func TestJavaTrustsTheGateway(t *testing.T) {
	api := greeter(t, "api.test")
	output := public(api).run(t, `java /mnt/testdata/Get.java https://api.test/public/java https://api.test/admin`)
	contains(t, output, "200 "+greeting+"\n403\n")
	api.receivedOnly(t, "GET /public/java")
}

func TestPythonAcceptsTheCertificatesWhenStrict(t *testing.T) {
	api := greeter(t, "api.test")
	contains(t, public(api).run(t, `python3 /mnt/testdata/strict.py https://api.test/public/python`), greeting)
	api.receivedOnly(t, "GET /public/python")
}

const cloneAndCommit = "git clone -q https://git.test/acme/site.git; cd site; cat README\n" + commit

// commit adds a file so large that git pushes it in chunks.
const commit = `head -c 3000000 /dev/urandom >large; git add large
git -c user.name=Test -c user.email=test@git.test commit -qm Add
echo " commit $(git rev-parse HEAD)"
`

func TestC5GitClonesAndPushesWithAnInjectedCredential(t *testing.T) {
	basic := base64.StdEncoding.EncodeToString([]byte("robot:" + secret))
	for authorization, credential := range map[string]object{
		"Bearer " + secret: {"env": secretVariable, "prefix": "Bearer "},
		"Basic " + basic:   {"env": secretVariable, "basic": object{"user": "robot"}},
	} {
		t.Run(strings.Fields(authorization)[0], func(t *testing.T) {
			remote := gitServer(t, "git.test", authorization)
			remote.credential = credential
			box := sandbox{services: []*service{remote.service}, standing: []object{remote.allow("*", "/acme/site.git/**")}}
			output := box.run(t, cloneAndCommit+`GIT_TRACE_CURL=1 GIT_TRACE_CURL_NO_DATA=1 GIT_TRACE_REDACT=0 git push -q; env; cat .git/config`)
			contains(t, output, greeting+" commit "+git(t, remote.dir, "rev-parse", "main"))
			remote.received(t, "POST /acme/site.git/git-upload-pack", "POST /acme/site.git/git-receive-pack")
			if strings.Contains(output, secret) || strings.Contains(output, basic) {
				t.Errorf("the sandbox saw the credential:\n%s", output)
			}
		})
	}
}

func TestUVTrustsTheGateway(t *testing.T) {
	index := serve(t, "python.test", pythonPages(t, ""))
	box := reading(index, "--tool", tool(t, "uv"))
	box.standing = append(box.standing, index.allow("HEAD", "/**"))
	output := box.run(t, `uv venv -q --no-python-downloads; uv pip install -q --index-url https://python.test/simple greeting; .venv/bin/python -m greeting`)
	contains(t, output, greeting)
	index.received(t, "GET /simple/greeting/", "GET "+wheelPath)
}

func TestCargoTrustsTheGateway(t *testing.T) {
	registry := cargoRegistry(t, "cargo.test")
	// Cargo takes sparse indexes from 1.68 on. Debian 12 has 1.65, which needs them switched on.
	output := reading(registry, toolchain("WRIT_TEST_RUST")...).run(t, `cargo init -q --vcs none --lib app; cd app
echo 'greeting = { version = "1", registry = "local" }' >>Cargo.toml
if [[ $(cargo -V) =~ \ 1\.6[0-7]\. ]]; then export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_SPARSE_REGISTRY=true; fi
CARGO_REGISTRIES_LOCAL_INDEX=sparse+https://cargo.test/index/ cargo fetch
cat ~/.cargo/registry/src/*/greeting-1.0.0/src/lib.rs`)
	contains(t, output, greeting)
	registry.received(t, "GET /index/config.json", "GET /index/gr/ee/greeting", "GET "+cratePath)
}
