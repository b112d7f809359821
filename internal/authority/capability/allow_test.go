package capability_test

import (
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

var canonicalAllows = map[string]string{
	"GET billing.internal/invoices/*/pdf":     "GET billing.internal/invoices/*/pdf",
	"post,get API.Test.:8443/a/**":            "GET,POST api.test:8443/a/**",
	"GET https://api.test/a":                  "GET api.test/a",
	"GET HTTP://api.test:8080":                "GET api.test:8080/**",
	"GET api.test":                            "GET api.test/**",
	"GET api.test/":                           "GET api.test/",
	"GET,* *.test:443,80/b /a /%61":           "* *.test/a /b",
	"GET [2001:db8::1]/**/**/%2a/é%2f":        "GET [2001:db8::1]/**/%2A/%C3%A9%2F",
	"TCP db.internal:5432":                    "tcp db.internal:5432",
	"tcp [2001:db8::1]:22,*":                  "tcp [2001:db8::1]:*",
	"write /tmp//my files/":                   "write /tmp/my files",
	" read  /":                                "read /",
	"read /devices":                           "read /devices",
	"root":                                    "root",
	"read /a max_requests=1":                  "read /a max_requests=1",
	"tcp db:1 max_bytes_out=9 max_requests=0": "tcp db:1 max_requests=0 max_bytes_out=9",
	`POST a/b json={"/n": {"max": 5e1, "min": -0.50}, "/c": {"in": ["\u0061 b", 1.0, null, "\u202e"]}} query={}`: `POST a/b query={} json={"/c":{"in":["\u202e","a b",1,null]},"/n":{"min":-0.5,"max":50}}`,
}

func TestParseAllow(t *testing.T) {
	for text, want := range canonicalAllows {
		if got := describe(parse(t, text)); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestParseAllowRefuses(t *testing.T) {
	for reason, texts := range map[string][]string{
		"write 'GET host/path'":   {"", "api.test/a", "root /", "read", "tcp a:1 b:2"},
		"host: is required":       {"GET /a"},
		"ports: is required":      {"tcp db"},
		"a matcher is one of":     {`GET a query={"a":"all"}`, `GET a query={"a":{}}`, `GET a query={"a":null}`, `GET a query={"a":{"in":[1],"max":1}}`, `GET a query={"a":{"max":1,"max":2}}`, `GET a query={"a":{"max":1,"x":2}}`},
		"in takes 1 to":           {`GET a query={"a":{"in":[]}}`},
		"short number":            {`GET a query={"a":{"in":[[]]}}`, `GET a query={"a":{"max":"1"}}`, `GET a query={"a":{"max":1e999}}`},
		"greater than max":        {`GET a query={"a":{"min":2,"max":1}}`},
		"null":                    {`GET a query={"a":{"in":[null]}}`, "GET a json=null"},
		"not a JSON pointer":      {`GET a json={"a":"any"}`, `GET a json={"/~2":"any"}`},
		"beside form":             {"GET a json={} form={}"},
		"is negative":             {"GET a max_requests=-1"},
		"at most once":            {"GET a query={} query={}", "GET a other=1", "GET a query={} /b"},
		"not a field of type tcp": {"tcp a:1 query={}"},
		"not a port":              {"tcp db:0", "tcp db:65536", "tcp db:-1", "GET a:/b"},
		"in brackets":             {"tcp 2001:db8::1:22"},
		"not an HTTP method":      {"GET, a", "G(T a", "po\u017ft a", "tcp,root a"},
		"leading *.":              {"GET a*.test", "GET a.*.test"},
		"no subdomains":           {"GET *.192.0.2.1"},
		"whole segment":           {"GET a/*.pdf", "GET a/***"},
		"no query":                {"GET https://a/b?c=d"},
		"dot segment":             {"GET a/b/../c"},
		"with no space":           {"GET a /b"},
		"at most 32 segments":     {"GET a" + strings.Repeat("/b", 33), "GET a/" + strings.Repeat("b%252F", 33), "GET a/" + strings.Repeat("b", 1024)},
		"not an absolute path":    {"write tmp"},
		"has a .. segment":        {"write /tmp/../etc"},
		"control character":       {"write /tmp/a\x00", "write /tmp/\u202e", "write /tmp/\xff"},
		"no wildcard":             {"read /work/*.env"},
		"is reserved":             {"read /proc", "read //sys/a", "write /./dev/null", "read /.writ/"},
		"at most 4095 bytes":      {"read /" + strings.Repeat("a", 4095)},
	} {
		for _, text := range texts {
			if _, err := capability.ParseAllow(text); err == nil || !strings.Contains(err.Error(), reason) {
				t.Errorf("%.40q: got %v, want %q", text, err, reason)
			}
		}
	}
}

func TestAllowFlag(t *testing.T) {
	for text, want := range map[string]string{
		"GET a/*":      `--allow 'GET a/*'`,
		"tcp db:5432":  `--allow 'tcp db:5432'`,
		"write /tmp/x": `--write /tmp/x`,
		"read /tmp/x":  `--allow 'read /tmp/x'`,
		"root":         `--allow root`,
	} {
		if got := parse(t, text)[0].AllowFlag(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAllowFlagIsTwoWordsToAShell(t *testing.T) {
	for mount, want := range map[string]string{
		"/a'; echo b; '":          "/a'; echo b; '",
		"/$(echo a)`echo b`$HOME": "/$(echo a)`echo b`$HOME",
		`/a\' "b"`:                `/a\' "b"`,
		"/a\n\x1b[2J\u202e":       "/a\ufffd\ufffd[2J\ufffd",
	} {
		flag := capability.Capability{Type: capability.FS, Mode: capability.Write, Mount: mount}.AllowFlag()
		words, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '<%s>' `+flag).Output()
		if err != nil || string(words) != "<--write><"+want+">" {
			t.Errorf("%s: the shell read %q, %v", flag, words, err)
		}
	}
}

func FuzzParseAllow(f *testing.F) {
	for text := range canonicalAllows {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := capability.ParseAllow(text)
		if err != nil {
			return
		}
		if again := parse(t, c.String())[0]; !reflect.DeepEqual(again, c) {
			t.Errorf("%q became %#v, then %#v", text, c, again)
		}
		if beyond, err := capability.Uncovered(list{c}, list{c}); err == nil && len(beyond) > 0 {
			t.Errorf("%s does not cover itself", c)
		}
	})
}
