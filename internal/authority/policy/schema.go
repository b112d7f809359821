package policy

import (
	"encoding/json"
	"fmt"
	"maps"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// schema is a node of a JSON Schema.
type schema = map[string]any

// Schema returns a JSON Schema of policies, for editors. It knows their shape
// in its usual spelling; only Parse says whether one is valid.
func Schema() []byte {
	root := objectOf(schema{
		"version":           schema{"const": currentVersion},
		"scope":             described(listOf(ref("entry")), "A step gets any part of this by asking"),
		"standing":          described(listOf(ref("entry")), "Held outside any step, and not added to steps"),
		"every_step":        described(listOf(ref("entry")), "Added to every step"),
		"steps_from_inside": described(typed("boolean"), "Whether standing processes may ask for steps themselves"),
		"forbid":            described(listOf(ref("restriction")), "Never allowed, even by escalation. A field that is left out matches everything"),
		"budget":            described(budgetSchema(), "What a run may spend. A key that is left out is unlimited"),
		"escalation":        described(listOf(ruleSchema()), "The first rule that matches decides; no match denies"),
		"upstreams":         described(mapOf(upstreamSchema()), "How the gateway reaches each host, and with which credential"),
	})
	root["$schema"], root["title"] = "http://json-schema.org/draft-07/schema#", "Writ policy"
	root["definitions"] = schemaDefinitions()
	encoded, err := json.MarshalIndent(root, "", " ")
	if err != nil {
		panic(fmt.Sprintf("policy: the schema is constant, yet: %v", err))
	}
	return append(encoded, '\n')
}

func schemaDefinitions() schema {
	count := schema{"type": "integer", "minimum": 0}
	return schema{
		"capability": capabilitySchema(),
		"grant":      schema{"allOf": []schema{ref("capability"), ref("complete"), without("labels", "when")}},
		"entry":      schema{"allOf": []schema{ref("capability"), ref("complete")}},
		"restriction": schema{"allOf": []schema{ref("capability"), without(
			"labels", "when", "max_requests", "max_bytes_out", "subresources", "region", "keep_out", "max_speed", "max_force",
		)}},
		"complete": schema{"allOf": []schema{
			given("type", capability.HTTP, requiring("host", "methods", "paths")),
			given("type", capability.TCP, requiring("host", "ports")),
			given("type", capability.MCP, requiring("host", "tools")),
			given("type", capability.ServicePort, requiring("ports")),
			given("type", capability.FS, requiring("mount", "mode")),
			given("type", capability.Browser, requiring("actions", "urls")),
			given("type", capability.Desktop, requiring("actions", "apps")),
			given("type", capability.Robot, requiring("arm", "workspace", "max_speed", "max_force")),
		}},
		"urls":     described(listOf(matching(`^[^?#]+$`)), "host[:port]/path, with the wildcards of host and paths. No path means every path"),
		"box":      objectOf(schema{"min": ref("point"), "max": ref("point")}, "min", "max"),
		"boxes":    anyOf(listOf(ref("box")), ref("box")),
		"point":    schema{"type": "array", "items": typed("number"), "minItems": 3, "maxItems": 3, "description": "x, y and z, in metres from the arm's base"},
		"count":    count,
		"amount":   schema{"type": "number", "minimum": 0},
		"bytes":    anyOf(count, matching(`^[0-9]+(\.[0-9]+)? ?([kKmMgGtT]i?)?[bB]$`)),
		"duration": anyOf(schema{"type": "number", "exclusiveMinimum": 0}, matching(`^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$`)),
		"methods":  listOf(matching(`^(\*|[A-Za-z0-9_-]+)$`)),
		"paths":    described(listOf(matching(`^/[^?#]*$`)), "* is one segment, ** any number"),
		"ports":    listOf(anyOf(ref("port"), schema{"const": "*"})),
		"port":     schema{"type": "integer", "minimum": 1, "maximum": 65535},
		"when":     described(typed("string"), "CEL over run.labels and run.metadata"),
		"matchers": mapOf(anyOf(
			schema{"const": "any"},
			objectOf(schema{"in": listOf(typed([]string{"string", "number", "boolean", "null"}))}, "in"),
			schema{"minProperties": 1, "allOf": []schema{objectOf(schema{"min": typed("number"), "max": typed("number")})}},
		)),
	}
}

func capabilitySchema() schema {
	types := []capability.Type{
		capability.HTTP, capability.TCP, capability.MCP, capability.ServicePort, capability.FS, capability.Root,
		capability.Browser, capability.Desktop, capability.Robot,
	}
	forms := []schema{anyOf(requiring("type"), requiring("preset"))}
	allowing := func(fields ...string) schema {
		return schema{"propertyNames": schema{"enum": append(fields, "labels", "when")}}
	}
	for _, kind := range types {
		fields, _ := kind.Fields()
		form := allowing(append(fields, "type")...)
		if actions := kind.Actions(); actions != nil {
			form["properties"] = schema{"actions": listOf(schema{"enum": actions})}
		}
		forms = append(forms, given("type", kind, form))
	}
	var presets []string
	for _, p := range Presets() {
		presets = append(presets, p.Name)
		fields, required := []string{"preset"}, []string{"preset"}
		for _, parameter := range p.Parameters {
			fields = append(fields, parameter.Name)
			if parameter.Required {
				required = append(required, parameter.Name)
			}
		}
		form := described(allowing(fields...), p.Summary)
		maps.Copy(form, requiring(required...))
		forms = append(forms, given("preset", p.Name, form))
	}
	all := objectOf(schema{
		"type": schema{"enum": types}, "preset": schema{"enum": presets},
		"host":    described(typed("string"), "A name, *.suffix or *"),
		"methods": ref("methods"), "paths": ref("paths"), "ports": ref("ports"),
		"query": ref("matchers"), "form": ref("matchers"), "json": ref("matchers"),
		"max_requests": ref("count"), "max_bytes_out": ref("bytes"),
		"tools": described(listOf(matching(`^(\*|[A-Za-z0-9_.:/-]{1,128})$`)), "Whole names, or * for any"), "args": ref("matchers"),
		"mount": matching(`^/`), "mode": schema{"enum": []capability.Mode{capability.Read, capability.Write}},
		"actions": typed("array"), "urls": ref("urls"), "subresources": ref("urls"),
		"apps": described(listOf(typed("string")), "Programs' names, or * for any"),
		"region": described(objectOf(schema{"x": ref("count"), "y": ref("count"), "width": ref("count"), "height": ref("count")},
			"x", "y", "width", "height"), "In pixels from the screen's top left corner"),
		"arm": typed("string"), "workspace": ref("boxes"), "keep_out": ref("boxes"),
		"max_speed": schema{"type": "number", "exclusiveMinimum": 0, "maximum": capability.MaxSpeed, "description": "Metres a second"},
		"max_force": schema{"type": "number", "exclusiveMinimum": 0, "maximum": capability.MaxForce, "description": "Newtons"},
		"repo":      typed("string"), "port": ref("port"),
		"labels": described(listOf(matching(plainName.String())), "Put on the run by any grant that overlaps this entry"),
		"when":   ref("when"),
	})
	all["allOf"] = forms
	return all
}

func budgetSchema() schema {
	sum := objectOf(schema{
		"name": typed("string"), "max": ref("amount"),
		"host": typed("string"), "methods": ref("methods"), "paths": ref("paths"), "ports": ref("ports"),
		"json": matching(`^/`), "form": typed("string"), "query": typed("string"),
	}, "name", "max")
	sum["oneOf"] = []schema{requiring("json"), requiring("form"), requiring("query")}
	return objectOf(schema{
		"steps": ref("count"), "requests": ref("count"), "bytes_out": ref("bytes"), "escalations": ref("count"),
		"max_ttl": ref("duration"), "sums": listOf(sum),
	})
}

func ruleSchema() schema {
	raise := objectOf(schema{
		"steps": ref("count"), "requests": ref("count"), "bytes_out": ref("bytes"),
		"sums": anyOf(mapOf(ref("amount")), listOf(objectOf(schema{"name": typed("string"), "max": ref("amount")}, "name", "max"))),
	})
	return objectOf(schema{
		"name": matching(plainName.String()), "decision": schema{"enum": []string{Allow, Ask, Deny}},
		"within": listOf(ref("grant")), "when": ref("when"), "max_ttl": ref("duration"), "pending_timeout": ref("duration"),
		"budget":    described(raise, "The most that one escalation may add"),
		"approvers": described(listOf(typed("string")), "The names of the keys that may decide"),
		"hold":      described(typed("boolean"), "Keep a request that is not granted waiting, and lend within on approval"),
	}, "name", "decision")
}

func upstreamSchema() schema {
	credential := objectOf(schema{
		"secret": matching(secretName.String()), "env": matching(variableName.String()),
		"token":  objectOf(schema{"audience": matching(audience.String())}, "audience"),
		"header": typed("string"), "prefix": typed("string"), "placeholder": matching(variableName.String()),
		"basic": objectOf(schema{"user": typed("string")}, "user"),
	})
	credential["oneOf"] = []schema{requiring("secret"), requiring("env"), requiring("token")}
	return objectOf(schema{"origin": matching(`^(https?|tcp)://`), "ca_file": typed("string"), "credential": credential})
}

func objectOf(properties schema, required ...string) schema {
	object := schema{"type": "object", "properties": properties, "additionalProperties": false}
	if len(required) > 0 {
		object["required"] = required
	}
	return object
}

// given applies a schema to the objects in which a field has a value.
func given(field string, value any, then schema) schema {
	return schema{"if": schema{"required": []string{field}, "properties": schema{field: schema{"const": value}}}, "then": then}
}

func described(s schema, description string) schema {
	s["description"] = description
	return s
}

func ref(name string) schema            { return schema{"$ref": "#/definitions/" + name} }
func typed(kind any) schema             { return schema{"type": kind} }
func matching(pattern string) schema    { return schema{"type": "string", "pattern": pattern} }
func listOf(item schema) schema         { return schema{"type": "array", "items": item} }
func mapOf(value schema) schema         { return schema{"type": "object", "additionalProperties": value} }
func anyOf(forms ...schema) schema      { return schema{"anyOf": forms} }
func requiring(fields ...string) schema { return schema{"required": fields} }
func without(fields ...string) schema {
	return schema{"propertyNames": schema{"not": schema{"enum": fields}}}
}
