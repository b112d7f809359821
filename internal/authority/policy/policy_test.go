package policy_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/policy"
)

const billingPolicy = `version: 1
scope:
  - {type: http, host: billing.internal, methods: [GET, DELETE], paths: ["/invoices/**"]}
  - {type: tcp, host: db.internal, ports: ["*"]}
  - {type: fs, mount: /tmp, mode: write}
  - {type: http, host: unused.internal, methods: [], paths: ["/"]}
standing: [{type: root}]
every_step: [{type: fs, mount: /work, mode: read}]
steps_from_inside: false
escalation: []
forbid:
  - {type: http, host: billing.internal, methods: [DELETE]}
budget: {max_ttl: 5m}
upstreams:
  billing.internal:
    origin: http://127.0.0.1:8081
    credential: {secret: billing, header: Authorization, prefix: "Bearer "}
`

func mustParse(t testing.TB, text string) policy.Policy {
	t.Helper()
	p, err := policy.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func mustMarshal(t testing.TB, value any) []byte {
	t.Helper()
	encoded, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

// checkFaults asserts that each document fails with a located error that has the given text.
func checkFaults[T any](t *testing.T, parse func([]byte) (T, error), faults map[string]string) {
	t.Helper()
	for text, want := range faults {
		_, err := parse([]byte(text))
		if _, located := errors.AsType[*policy.Error](err); !located || !strings.Contains(err.Error(), want) {
			t.Errorf("%.100q: got %v, want %q", text, err, want)
		}
	}
}

// checkRoundTrip asserts that a value's JSON gives it back, parsed or just unmarshalled.
func checkRoundTrip[T any](t *testing.T, parse func([]byte) (T, error), value T) {
	t.Helper()
	encoded := mustMarshal(t, value)
	if parsed, err := parse(encoded); err != nil || !reflect.DeepEqual(parsed, value) {
		t.Errorf("%s parsed as %+v, %v", encoded, parsed, err)
	}
	var stored T
	if err := json.Unmarshal(encoded, &stored); err != nil || !reflect.DeepEqual(stored, value) {
		t.Errorf("%s unmarshalled as %+v, %v", encoded, stored, err)
	}
}

// fuzzParser checks that input either fails with a line, or survives a round trip.
func fuzzParser[T any](f *testing.F, parse func([]byte) (T, error), seeds ...string) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		value, err := parse(text)
		if err == nil {
			checkRoundTrip(t, parse, value)
		} else if fault, located := errors.AsType[*policy.Error](err); !located || fault.Line < 1 {
			t.Errorf("no line in %v", err)
		}
	})
}

func FuzzParse(f *testing.F) {
	fuzzParser(f, policy.Parse, billingPolicy, everyField, `{"forbid": [{"type": "fs"}], "budget": {"max_ttl": 1.5}}`,
		"upstreams: {a: , b: {origin: 'tcp://[::1]', ca_file: c, credential: {env: D, placeholder: E, basic: {user: ''}}}}")
}

func TestHashFollowsMeaning(t *testing.T) {
	want := mustParse(t, billingPolicy).Hash()
	respelled := strings.NewReplacer(
		"\n", "\r\n", "billing.internal", "Billing.Internal.", "GET, DELETE", "delete, get", "/tmp", "/tmp/", "5m", "300",
		"type: tcp", "type: TCP", "mode: write", "mode: Write", `**"]`, `**"], ports: [443, 80.0]`, "8081", "8081/",
		"http://", "HTTP://", "header: Authorization", "header: authorization", "version: 1", "",
	).Replace(billingPolicy)
	if got := mustParse(t, respelled).Hash(); got != want || !strings.HasPrefix(got, "sha256:") {
		t.Errorf("got %s, want %s", got, want)
	}
	if mustParse(t, strings.Replace(billingPolicy, "[DELETE]", "[PUT]", 1)).Hash() == want {
		t.Error("another policy has the same hash")
	}
}

func TestParseFaults(t *testing.T) {
	credential := func(fields string) string { return "upstreams: {a: {credential: {" + fields + "}}}" }
	growing := `{type: http, paths: ["/` + strings.Repeat("é", 170) + `"]},`
	checkFaults(t, policy.Parse, map[string]string{
		"": "line 1: the document is empty",
		"scope:\n- type: root\n- type: http\n  host: a\n  paths: []": "line 3: scope[1].methods: is required",
		"forbid:\n- type: http\n  paths:\n  - /a\n  - /b*":           "line 5: forbid[0].paths[1]: \"/b*\": a wildcard must be a whole segment",
		"forbid: [{type: http, methods: []}]":                        "forbid[0].methods: an empty list is ambiguous",
		"forbid: [{type: http, host: ''}]":                           "forbid[0].host: must not be empty",
		"forbid: [{type: http, mount: /a}]":                          "forbid[0].mount: unknown field; the fields here are type, host, methods, paths, ports",
		"forbid: [{type: tcp, ports: [-1]}]":                         "forbid[0].ports[0]: \"-1\" is not a port",
		"forbid: [null]":                                             "forbid[0]: is required",
		"scope: [{type: ftp}]":                                       "scope[0].type: \"ftp\" is not one of",
		"scope: [{host: a}]":                                         "scope[0].type: is required",
		"forbidden: []":                                              "forbidden: unknown field",
		"steps_from_inside: yes":                                     "neither true nor false",
		"budget: {max_ttl: 0}":                                       "budget.max_ttl: \"0\" is not a duration",
		"budget: {max_ttl: 25h}":                                     "budget.max_ttl: \"25h\" is not a duration",
		"upstreams:\n  a: {}\n  A.: {}":                              "line 3: upstreams.A.: duplicate key",
		"upstreams: {'*.a': {}}":                                     "one host, not a pattern",
		"upstreams: {'a:443': {}}":                                   "is not a host",
		"upstreams: {a: {origin: 'ftp://b'}}":                        "upstreams.a.origin: must be http://",
		"upstreams: {a: {origin: 'http://b/c'}}":                     "upstreams.a.origin: must be http://",
		"upstreams: {a: {origin: 'http://u:p@b'}}":                   "upstreams.a.origin: must be http://",
		"upstreams: {a: {origin: 'http://b:0'}}":                     "upstreams.a.origin: must be http://",
		"upstreams: {a: {origin: 'http://0x7f.1'}}":                  "could be read as an IP address",
		credential(""):                                               "upstreams.a.credential: needs exactly one of secret, env and token",
		credential("secret: a, env: B"):                              "needs exactly one of secret, env and token",
		credential("secret: ../a"):                                   "credential.secret: must be the name of a secret",
		credential("env: A=B"):                                       "credential.env: must be the name of an environment variable",
		credential("env: A, placeholder: 1B"):                        "credential.placeholder: must be the name",
		credential("env: A, header: 'a b'"):                          "credential.header: is not a valid header name",
		credential("env: A, header: content-length"):                 "credential.header: Content-Length frames or routes",
		credential(`env: A, prefix: "a\r\nb"`):                       "credential.prefix: must not have a line break",
		credential("env: A, prefix: a, basic: {user: b}"):            "credential.prefix: cannot be combined with basic",
		credential("env: A, basic: {user: 'a:b'}"):                   "basic.user: must not have a colon",
		"scope: [" + strings.Repeat("{type: root},", 2001) + "]":     "scope: has 2001 entries; the limit is 2000",
		"forbid: [" + strings.Repeat(growing, 1500) + "]":            "once it is written as JSON",
	})
}

func TestWhatIsNotEnforcedIsRefused(t *testing.T) {
	checkFaults(t, policy.Parse, map[string]string{
		"version: 2": "is not supported in this version",
		"standing: [{type: browser, actions: [navigate], urls: [a.test]}]": "one step at a time holds a browser",
	})
}

func TestHeaderFor(t *testing.T) {
	for fields, want := range map[string]string{
		"token: {audience: a}":                  "Authorization: Bearer value",
		"token: {audience: a}, header: x-token": "X-Token: value",
		"secret: s, prefix: 'Bearer '":          "Authorization: Bearer value",
		"secret: s, header: x-api-key":          "X-Api-Key: value",
		"secret: s, basic: {user: me}":          "Authorization: Basic bWU6dmFsdWU=",
	} {
		p := mustParse(t, "upstreams: {a: {credential: {"+fields+"}}}")
		if name, value := p.Upstreams["a"].Credential.HeaderFor("value"); name+": "+value != want {
			t.Errorf("got %s: %s, want %s", name, value, want)
		}
	}
}

func TestBuiltin(t *testing.T) {
	for name, hasEgress := range map[string]bool{"default": false, "open": true} {
		p, found := policy.Builtin(name)
		if !found || !reflect.DeepEqual(p.Scope, p.Standing) {
			t.Fatalf("%s: got %+v", name, p)
		}
		checkRoundTrip(t, policy.Parse, p)
		held := narrow(t, p, "").Standing(fresh).Authority
		if !held.HasRoot() || held.ReachesHTTP("a.test") != hasEgress || (held.CheckTCP("a.test", 22) == nil) != hasEgress {
			t.Errorf("%s holds %+v", name, held)
		}
	}
	if _, found := policy.Builtin("other"); found {
		t.Error("found a policy that is not built in")
	}
}
