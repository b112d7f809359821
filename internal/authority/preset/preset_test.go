package preset_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/preset"
)

// allows takes a request as "METHOD host/path?query".
func allows(t *testing.T, list []capability.Capability, request string) bool {
	t.Helper()
	method, target, _ := strings.Cut(request, " ")
	target, query, hasQuery := strings.Cut(target, "?")
	host, rest, _ := strings.Cut(target, "/")
	path, err := capability.ParsePath("/" + rest)
	if err != nil {
		t.Fatal(err)
	}
	r := capability.HTTPRequest{Host: host, Port: 443, Method: method, Path: path, HasQuery: hasQuery, Query: query}
	return capability.Authority{Allow: list}.CheckHTTP(r) == nil
}

// test/clients runs the real clients. These are the routes that those runs do not reach.
func TestRoutes(t *testing.T) {
	for name, routes := range map[string]map[string]bool{
		"apt": {
			"GET security.debian.org/dists/stable-security/InRelease":       true,
			"GET ports.ubuntu.com/ubuntu-ports/pool/main/a/a/a_1_arm64.deb": true,
			"GET deb.debian.org/debian/README":                              false,
			"PUT deb.debian.org/debian/pool/main/a/a/a_1_all.deb":           false,
		},
		"go": {
			"GET sum.golang.org/latest":                            true,
			"GET storage.googleapis.com/proxy-golang-org-prod-2/a": false,
		},
		"npm": {
			"GET registry.npmjs.org/left-pad":                      true,
			"GET registry.npmjs.org/left-pad/latest":               true,
			"GET registry.npmjs.org/left-pad/-/left-pad-1.3.0.tgz": true,
			"GET registry.npmjs.org/-/whoami":                      true,
			"GET registry.npmjs.org/-/v1/search":                   false,
			"GET registry.npmjs.org/-/org/acme/user":               false,
			"DELETE registry.npmjs.org/left-pad/-rev/1":            false,
		},
		"openai": {
			"GET api.openai.com/v1/responses":           false, // the WebSocket
			"POST api.openai.com/v1/images/generations": false,
		},
		"pip": {
			"GET pypi.org/pypi/six/json":        true,
			"GET pypi.org/pypi/six/1.16.0/json": true,
			"GET pypi.org/manage/account/":      false,
		},
	} {
		list, err := preset.Expand(name, nil)
		if err != nil {
			t.Fatal(err)
		}
		for request, want := range routes {
			if allows(t, list, request) != want {
				t.Errorf("%s: %s should be %t", name, request, want)
			}
		}
	}
}

func TestEveryPresetMovesToAnotherHost(t *testing.T) {
	var names []string
	for _, p := range preset.All() {
		names = append(names, p.Name)
		arguments := map[string]string{"host": "mirror.test", "port": "8080"}
		if p.Parameters[0].Required {
			arguments["repo"] = "a/b"
		}
		list, err := preset.Expand(p.Name, arguments)
		if err != nil || len(list) == 0 || p.Summary == "" {
			t.Fatalf("%s: got %v, %v", p.Name, list, err)
		}
		for _, c := range list {
			isPackages := slices.Contains([]string{"apt", "go", "npm", "pip"}, p.Name)
			if !strings.Contains(c.String(), " mirror.test:8080/") || isPackages && c.String() != "GET,HEAD mirror.test:8080/**" {
				t.Errorf("%s: got %s", p.Name, c)
			}
		}
	}
	if got := strings.Join(names, " "); got != "anthropic apt git-clone git-push go npm openai pip" {
		t.Errorf("got %s", got)
	}
}

func TestGitPresetsReachOneServiceOfOneRepository(t *testing.T) {
	for name, own := range map[string]string{"git-clone": "git-upload-pack", "git-push": "git-receive-pack"} {
		list, err := preset.Expand(name, map[string]string{"repo": "a/b.git", "host": "git.test"})
		if err != nil {
			t.Fatal(err)
		}
		for _, repo := range []string{"/a/b", "/a/b.git", "/a/c"} {
			for _, service := range []string{"git-upload-pack", "git-receive-pack"} {
				want := service == own && repo != "/a/c"
				if allows(t, list, "GET git.test"+repo+"/info/refs?service="+service) != want || allows(t, list, "POST git.test"+repo+"/"+service) != want {
					t.Errorf("%s: %s of %s should be %t", name, service, repo, want)
				}
			}
		}
	}
}

func TestArgumentsCannotWiden(t *testing.T) {
	for field, values := range map[string][]string{
		"repo":  {"", "*", "a/*", "a/**", "a/..", "a/./b", "a//b", "/a", "a%2Fb", "a/b?c", "a/b;c", "{repo}", "a/b\n", ".git"},
		"host":  {"", "*", "*.a", "a/b", "a:1"},
		"port":  {"", "*", "0", "-1", "1,2"},
		"paths": {"/**"},
	} {
		for _, value := range values {
			arguments := map[string]string{"repo": "a/b"}
			arguments[field] = value
			list, err := preset.Expand("git-push", arguments)
			if fault, ok := errors.AsType[*capability.FieldError](err); !ok || fault.Field != field {
				t.Errorf("%s=%q: got %v, %v", field, value, list, err)
			}
		}
	}
}
