package capability_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

func TestCanonicalNamesTheFaultyField(t *testing.T) {
	for _, test := range []struct {
		json, field string
		inForbid    bool // whether forbid refuses it too
	}{
		{`{"type":"ftp"}`, "type", true},
		{`{"type":"root","host":"a"}`, "host", true},
		{`{"type":"tcp","host":"a","ports":[1],"paths":["/"]}`, "paths", true},
		{`{"type":"fs","mount":"/a","mode":"append"}`, "mode", true},
		{`{"type":"fs","mount":"/a"}`, "mode", false},
		{`{"type":"fs","mode":"read"}`, "mount", false},
		{`{"type":"tcp","host":"a"}`, "ports", false},
		{`{"type":"http","methods":["GET"],"paths":["/"]}`, "host", false},
		{`{"type":"http","host":"a","paths":["/"]}`, "methods", false},
		{`{"type":"http","host":"a","methods":["GET"]}`, "paths", false},
	} {
		var c capability.Capability
		if err := json.Unmarshal([]byte(test.json), &c); err != nil {
			t.Fatal(err)
		}
		_, err := c.Canonical()
		if fault, ok := errors.AsType[*capability.FieldError](err); !ok || fault.Field != test.field {
			t.Errorf("%s: got %v, want a fault in %s", test.json, err, test.field)
		}
		if _, err := c.CanonicalForbid(); (err != nil) != test.inForbid {
			t.Errorf("%s in forbid: got %v", test.json, err)
		}
	}
}

func TestCanonicalRefusesTooManyPathsAndPortZero(t *testing.T) {
	many := parse(t, "GET a")[0]
	many.Paths = slices.Repeat([]string{"/a"}, capability.MaxPaths+1)
	for _, c := range []capability.Capability{many, {Type: capability.TCP, Host: "a", Ports: []int{0}}} {
		if _, err := c.Canonical(); err == nil {
			t.Errorf("accepted %s", c)
		}
	}
}

func TestEmptyListsGrantNothingAndSurviveJSON(t *testing.T) {
	for name, empty := range map[string]func(*capability.Capability){
		"methods": func(c *capability.Capability) { c.Methods = []string{} },
		"paths":   func(c *capability.Capability) { c.Paths = []string{} },
		"ports":   func(c *capability.Capability) { c.Ports = []int{} },
	} {
		c := parse(t, "* a")[0]
		empty(&c)
		if _, err := c.CanonicalForbid(); err == nil || !strings.Contains(err.Error(), name+": an empty list is ambiguous") {
			t.Errorf("empty %s in forbid: got %v", name, err)
		}
		c, err := c.Canonical()
		if err != nil {
			t.Fatal(err)
		}
		held := throughJSON(t, capability.Authority{Allow: list{c}})
		if !reflect.DeepEqual(held.Allow[0], c) || held.CheckHTTP(request(t, "GET a/")) == nil || held.ReachesHTTP("a") {
			t.Errorf("empty %s became %#v", name, held.Allow[0])
		}
	}
}

func TestAuthoritySurvivesJSON(t *testing.T) {
	held := capability.Authority{
		Allow:  parse(t, "tcp *:*", "GET a:1,2/b", "root"),
		Within: new(parse(t, "write /tmp")),
		Forbid: list{{Type: capability.FS}},
	}
	if got := throughJSON(t, held); !reflect.DeepEqual(got, held) {
		t.Errorf("got %+v, want %+v", got, held)
	}
	held.Within = new(list)
	if throughJSON(t, held).HasRoot() {
		t.Error("an empty Within was lifted")
	}
}

func throughJSON(t *testing.T, held capability.Authority) capability.Authority {
	t.Helper()
	encoded, err := json.Marshal(held)
	if err != nil {
		t.Fatal(err)
	}
	var decoded capability.Authority
	if err := json.Unmarshal(encoded, &decoded); err != nil {
		t.Fatal(err)
	}
	return decoded
}
