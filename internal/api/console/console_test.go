package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
)

func get(address, tag string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodGet, address, nil), httptest.NewRecorder()
	request.Header.Set("If-None-Match", tag)
	Handler().ServeHTTP(response, request)
	return response
}

var reference = regexp.MustCompile(`(?m)(?:^import .*?|^} from |import\()'([^']+)'|(?:href|src)="([^"]+)"`)

func TestAllThatAPageLoadsIsEmbedded(t *testing.T) {
	found := 0
	err := fs.WalkDir(static, "static", func(name string, _ fs.DirEntry, err error) error {
		if ext := path.Ext(name); ext != ".js" && ext != ".html" {
			return err
		}
		address := "/console" + strings.TrimPrefix(name, "static")
		for _, match := range reference.FindAllStringSubmatch(get(address, "").Body.String(), -1) {
			if found++; get(path.Join(path.Dir(address), match[1]+match[2]), "").Code != http.StatusOK {
				t.Errorf("%s loads %s, which is not served", name, match[1]+match[2])
			}
		}
		return err
	})
	if err != nil || found < 100 {
		t.Errorf("%d references: %v", found, err)
	}
}

func TestEveryAnswerHasThePolicy(t *testing.T) {
	page := get("/console/", "")
	for want, response := range map[int]*httptest.ResponseRecorder{
		http.StatusOK: page, http.StatusNotModified: get("/console/", page.Header().Get("ETag")), http.StatusNotFound: get("/console/../console.go", ""),
	} {
		policy := response.Header().Get("Content-Security-Policy")
		if response.Code != want || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("want %d: got %d, with the policy %q", want, response.Code, policy)
		}
	}
}
