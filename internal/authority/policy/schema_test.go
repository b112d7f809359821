package policy_test

import (
	"bytes"
	"flag"
	"os"
	"regexp"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/writ-sandbox/writ/internal/authority/policy"
)

const docs = "../../../docs/"

var update = flag.Bool("update", false, "rewrite docs/policy.schema.json")

func TestPublishedSchemaIsCurrent(t *testing.T) {
	if *update {
		if err := os.WriteFile(docs+"policy.schema.json", policy.Schema(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if published, err := os.ReadFile(docs + "policy.schema.json"); err != nil || !bytes.Equal(published, policy.Schema()) {
		t.Errorf("run go test ./internal/authority/policy -run PublishedSchema -update (%v)", err)
	}
}

// verdicts returns what the schema and the parser each say of a document.
func verdicts(t *testing.T) func(text string) (bySchema, byParser error) {
	source, err := jsonschema.UnmarshalJSON(bytes.NewReader(policy.Schema()))
	compiler := jsonschema.NewCompiler()
	if err != nil || compiler.AddResource("urn:writ:policy", source) != nil {
		t.Fatalf("the schema does not load: %v", err)
	}
	schema := compiler.MustCompile("urn:writ:policy")
	return func(text string) (bySchema, byParser error) {
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		_, byParser = policy.Parse([]byte(text))
		return schema.Validate(value), byParser
	}
}

func TestSchemaAcceptsExamples(t *testing.T) {
	page, err := os.ReadFile(docs + "policies.md")
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1)
	if err != nil || len(blocks) == 0 {
		t.Fatalf("no example: %v", err)
	}
	examples := []string{billingPolicy, driverPolicy, everyField, string(mustMarshal(t, mustParse(t, everyField)))}
	examples = append(examples, `{version: 1, scope: [{type: port, ports: ["*"]}], standing: [{type: port, ports: [80], when: "true"}], forbid: [{type: port}]}`)
	for _, block := range blocks {
		examples = append(examples, string(block[1]))
	}
	check := verdicts(t)
	for _, text := range examples {
		if bySchema, byParser := check(text); bySchema != nil || byParser != nil {
			t.Errorf("%s\nschema: %v\nparser: %v", text, bySchema, byParser)
		}
	}
}

func TestSchemaRejectsMistakes(t *testing.T) {
	check := verdicts(t)
	for _, text := range []string{
		"scopes: []", "version: 2", "scope: {type: root}", "scope: [{host: a}]", "scope: [{type: https}]",
		"scope: [{type: http, host: a, paths: [/]}]", "scope: [{type: http, host: a, methods: GET, paths: [/]}]",
		"scope: [{type: http, host: a, methods: [GET], paths: [a]}]", "scope: [{type: fs, mount: /a, mode: rw}]",
		"scope: [{type: root, host: a}]", "scope: [{preset: git-push}]", "scope: [{preset: pip, repo: a/b}]",
		"forbid: [{type: root, labels: [a]}]", "forbid: [{type: http, json: {/a: 5}}]", "forbid: [{type: tcp, ports: [0]}]",
		"scope: [{type: port}]", "scope: [{type: port, ports: [65536]}]", "scope: [{type: port, ports: 80}]",
		"scope: [{type: port, ports: [80], host: a}]", "scope: [{type: port, ports: [80], max_requests: 1}]",
		"budget: {step: 1}", "budget: {bytes_out: lots}", "budget: {max_ttl: 5 minutes}", "budget: {sums: [{name: a, max: 1}]}",
		"escalation: [{name: a}]", "escalation: [{name: a, decision: approve}]",
		"escalation: [{name: a, decision: ask, budget: {escalations: 1}}]",
		"escalation: [{name: a, decision: ask, within: [{type: root, when: 'true'}]}]",
		"upstreams: {a: {credential: {secret: a, env: B}}}",
		"scope: [{type: browser, actions: [navigate]}]", "scope: [{type: browser, actions: [pointer], urls: [a]}]",
		"scope: [{type: desktop, actions: [pointer], apps: [a], region: {x: 0, y: 0}}]", "forbid: [{type: robot, max_speed: 1}]",
		"scope: [{type: robot, arm: a, workspace: [{min: [0, 0], max: [1, 1]}], max_speed: 1, max_force: 1}]",
	} {
		if bySchema, byParser := check(text); bySchema == nil || byParser == nil {
			t.Errorf("%s\nschema: %v\nparser: %v", text, bySchema, byParser)
		}
	}
}
