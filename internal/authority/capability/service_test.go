package capability_test

import (
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

func TestServicePortSpelling(t *testing.T) {
	for text, want := range map[string]string{"port 8080": "--allow 'port 8080'", "PORT 81,80,81": "--allow 'port 80,81'", "port *": "--allow 'port *'"} {
		if got := parse(t, text)[0].AllowFlag(); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{"port", "port 0", "port 65536", "port -1", "port 80,", "port 80 81", "port 80-90", "port a:80", "port 80 max_requests=1"} {
		if c, err := capability.ParseAllow(text); err == nil {
			t.Errorf("%s: got %s", text, c)
		}
	}
}

func TestServicePortContainment(t *testing.T) {
	for _, test := range []struct{ wanted, scope, beyond string }{
		{"port 80", "port *", ""},
		{"port *", "port 80", "port *"},
		{"port 1,2,3", "port 1; port 3", "port 2"},
		{"port 80", "tcp *:*; * *:*", "port 80"},
		{"tcp a:80", "port *", "tcp a:80"},
	} {
		if got := describe(uncovered(t, parse(t, test.wanted), parse(t, strings.Split(test.scope, "; ")...))); got != test.beyond {
			t.Errorf("%+v: got %q", test, got)
		}
	}
	for other, want := range map[string]bool{"port *": true, "port 80,81": true, "port 81": false, "tcp *:80": false} {
		if capability.Overlaps(parse(t, "port 80")[0], parse(t, other)[0]) != want {
			t.Errorf("port 80 overlaps %s: want %t", other, want)
		}
	}
}

func TestCheckPort(t *testing.T) {
	every, narrow := parse(t, "port *"), parse(t, "port 80")
	for name, test := range map[string]struct {
		capability.Authority
		port int
		want string
	}{
		"granted":               {capability.Authority{Allow: narrow}, 80, allowed},
		"another port":          {capability.Authority{Allow: narrow}, 81, notGranted},
		"egress alone":          {capability.Authority{Allow: parse(t, "tcp *:*")}, 80, notGranted},
		"zero":                  {capability.Authority{Allow: every}, 0, notGranted},
		"any, as a number":      {capability.Authority{Allow: every}, capability.AnyPort, notGranted},
		"outside the run's own": {capability.Authority{Allow: every, Within: &narrow}, 81, notGranted},
		"carved out":            {capability.Authority{Allow: every, Forbid: narrow}, 80, forbidden},
		"beside the carving":    {capability.Authority{Allow: every, Forbid: narrow}, 81, allowed},
		"all forbidden":         {capability.Authority{Allow: every, Forbid: list{{Type: capability.ServicePort}}}, 81, forbidden},
		"egress forbidden":      {capability.Authority{Allow: every, Forbid: list{{Type: capability.TCP}}}, 80, allowed},
	} {
		if got := verdict(test.CheckPort(test.port)); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
	if denial := (capability.Authority{}).CheckPort(22); denial.Needs.String() != "port 22" {
		t.Errorf("it needs %s", denial.Needs)
	}
	if got, err := capability.WhollyForbidden(parse(t, "port 80", "port 80,81", "port *"), narrow); err != nil || describe(got) != "port 80" {
		t.Errorf("wholly forbidden: got %s, %v", describe(got), err)
	}
}
