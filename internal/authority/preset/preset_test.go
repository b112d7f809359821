package preset_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/preset"
)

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
			if !strings.Contains(c.String(), " mirror.test:8080/") || isPackages && !slices.Equal(c.Methods, []string{"GET", "HEAD"}) {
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
		allows := func(method, target, query string) bool {
			path, err := capability.ParsePath(target)
			r := capability.HTTPRequest{Host: "git.test", Port: 443, Method: method, Path: path, HasQuery: query != "", Query: query}
			return err == nil && capability.Authority{Allow: list}.CheckHTTP(r) == nil
		}
		for _, repo := range []string{"/a/b", "/a/b.git", "/a/c"} {
			for _, service := range []string{"git-upload-pack", "git-receive-pack"} {
				want := service == own && repo != "/a/c"
				if allows("GET", repo+"/info/refs", "service="+service) != want || allows("POST", repo+"/"+service, "") != want {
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
