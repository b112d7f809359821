package capability_test

import (
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

func TestGrantsMatchStrictly(t *testing.T) {
	for grant, requests := range map[string]map[string]string{
		"GET api.test/public/**": {
			"GET api.test/public":               allowed,
			"GET API.Test.:80/public/a/?q":      allowed,
			"GET api.test/%70ublic/a":           allowed,
			"GET api.test/public/@scope%2fname": allowed,
			"GET api.test/public%2fa":           notGranted,
			"GET api.test/publicity":            notGranted,
			"GET api.test/Public/a":             notGranted,
			"GET api.test/public;a":             notGranted,
			"GET api.test:8443/public":          notGranted,
			"GET evilapi.test/public":           notGranted,
			"HEAD api.test/public":              notGranted,
		},
		"GET a/invoices/*/pdf": {
			"GET a/invoices/42/pdf":    allowed,
			"GET a/invoices/pdf":       notGranted,
			"GET a/invoices/4/2/pdf":   notGranted,
			"GET a/invoices/4%2f2/pdf": notGranted,
			"GET a/invoices/42/pdf/":   notGranted,
			"GET a/invoices/42/pdf?":   notGranted,
		},
		"GET a/projects/g%2Fp/*": {"GET a/projects/g%2fp/issues": allowed, "GET a/projects/g/p/issues": notGranted},
		"GET a/%2A":              {"GET a/*": allowed, "GET a/b": notGranted},
		"* *:*":                  {"PROPFIND b:1/": allowed, "* b/": notGranted, "GET 0x7f.1/": notGranted, "GET b:*/": notGranted},
		"tcp a:443":              {"GET a/": notGranted},
	} {
		held := capability.Authority{Allow: parse(t, grant)}
		for text, want := range requests {
			if got := verdict(held.CheckHTTP(request(t, text))); got != want {
				t.Errorf("with %s, %s is %s, want %s", grant, text, got, want)
			}
		}
	}
}

func TestZeroPathIsNeverAllowed(t *testing.T) {
	held := capability.Authority{Allow: parse(t, "* *")}
	if held.CheckHTTP(capability.HTTPRequest{Host: "a", Port: 443, Method: "GET"}) == nil {
		t.Error("allowed a request whose path was never parsed")
	}
}

func TestForbidMatchesLoosely(t *testing.T) {
	held := capability.Authority{
		Allow:  parse(t, "* *:*"),
		Forbid: parse(t, "GET a/admin /Users/*/keys/ /g%2Fp", "DELETE a:8443", "tcp db:80"),
	}
	for want, requests := range map[string][]string{
		forbidden: {
			"GET a/admin", "get A./admin", "HEAD a/admin", "GET a:8443/admin", "GET a/%61dmin", "GET a/%2561dmin", "GET a/ADMIN",
			"GET a/adm%C4%B1n", "GET a/admin/", "GET a/admin%2f", "GET a/admin?x", "GET a/admin;x", "GET a/admin%3bx", "GET a/admin;x%2fy",
			"GET a/users/1/keys", "GET a/users%2f1%2fkeys", "GET a/users%252f1/keys", "GET a/users/1%2f2/keys", "GET a/g/p",
			"DELETE a:8443/b", "POST db:80/",
		},
		allowed: {"POST a/admin", "GET b/admin", "GET a/administrator", "GET a/admin/b", "DELETE a/b", "POST db/"},
	} {
		for _, text := range requests {
			denial := held.CheckHTTP(request(t, text))
			if verdict(denial) != want || denial != nil && denial.Needs != nil {
				t.Errorf("%s: got %+v, want %s", text, denial, want)
			}
		}
	}
}

func TestForbidFailsClosed(t *testing.T) {
	for _, entry := range (list{{Type: capability.HTTP}, {Type: capability.TCP}, {Type: capability.HTTP, Paths: []string{"no slash"}}}) {
		held := capability.Authority{Allow: parse(t, "* *:*"), Forbid: list{entry}}
		if got := verdict(held.CheckHTTP(request(t, "PUT a:1/b"))); got != forbidden {
			t.Errorf("with %s forbidden, a request is %s", entry, got)
		}
	}
}

func TestCheckTCP(t *testing.T) {
	held := capability.Authority{
		Allow:  parse(t, "tcp *.test:*", "tcp db:5432", "* web"),
		Forbid: append(parse(t, "DELETE git.test/a", "GET alt.test:8443"), capability.Capability{Type: capability.TCP, Host: "no.test"}),
	}
	for _, test := range []struct {
		host string
		port int
		want string
	}{
		{"DB.", 5432, allowed},
		{"db", 5433, notGranted},
		{"web", 443, notGranted},
		{"a.test", 0, notGranted},
		{"git.test", 22, allowed},
		{"git.test", 443, forbidden},
		{"alt.test", 443, allowed},
		{"alt.test", 8443, forbidden},
		{"NO.test", 22, forbidden},
	} {
		if got := verdict(held.CheckTCP(test.host, test.port)); got != test.want {
			t.Errorf("%s:%d is %s, want %s", test.host, test.port, got, test.want)
		}
	}
	if got := held.CheckTCP("db", 1).Needs.String(); got != "tcp db:1" {
		t.Errorf("needs %s", got)
	}
}

func TestWithinCutsEveryCheck(t *testing.T) {
	held := capability.Authority{Allow: parse(t, "* *", "tcp *:*", "root"), Within: new(parse(t, "GET a/b", "tcp a:1", "POST c"))}
	for name, holds := range map[string]bool{
		"request inside":     held.CheckHTTP(request(t, "GET a/b")) == nil,
		"request outside":    held.CheckHTTP(request(t, "GET a/c")) != nil,
		"connection inside":  held.CheckTCP("a", 1) == nil,
		"connection outside": held.CheckTCP("a", 2) != nil,
		"host inside":        held.ReachesHTTP("a"),
		"host outside":       !held.ReachesHTTP("b"),
		"root outside":       !held.HasRoot(),
		"Within alone":       capability.Authority{Within: held.Within}.CheckTCP("a", 1) != nil,
	} {
		if !holds {
			t.Errorf("wrong verdict for %s", name)
		}
	}
}

func TestReachesHTTP(t *testing.T) {
	held := capability.Authority{Allow: parse(t, "GET *.test", "tcp db:443"), Forbid: parse(t, "* no.test", "GET part.test/a")}
	for host, want := range map[string]bool{"A.test": true, "part.test": true, "no.test": false, "db": false, "test": false} {
		if got := held.ReachesHTTP(host); got != want {
			t.Errorf("ReachesHTTP(%s) = %v", host, got)
		}
	}
}

func TestHasRoot(t *testing.T) {
	root := parse(t, "root")
	if !(capability.Authority{Allow: root}).HasRoot() {
		t.Error("granted root is not held")
	}
	if (capability.Authority{Allow: root, Forbid: root}).HasRoot() || (capability.Authority{Allow: parse(t, "write /")}).HasRoot() {
		t.Error("root is held though forbidden or not granted")
	}
}

func TestNeedsIsNarrowest(t *testing.T) {
	for text, want := range map[string]string{
		"POST A/b/":      "POST a/b/",
		"GET a:8443/b?c": "GET a:8443/b/**",
		"GET a/?c":       "GET a/**",
		"GET a/*/**":     "GET a/%2A/%2A%2A",
		"GET a/b%2fc":    "GET a/b%2Fc",
	} {
		if got := (capability.Authority{}).CheckHTTP(request(t, text)).Needs.String(); got != want {
			t.Errorf("%s needs %s, want %s", text, got, want)
		}
	}
}

func TestNeedsAllowsTheRequest(t *testing.T) {
	random := seeded()
	for range 1000 {
		path := randomPath(random, pick(random, 4, 50), "a", "*", "**", "%2a", "a%2fb", "a%252fb", "a;b", "é", "%25", "%20", "'")
		checkNeeds(t, request(t, pick(random, "GET a", "put A.:80", "M-SEARCH 192.0.2.1:8443")+path+pick(random, "", "?q")))
	}
}
