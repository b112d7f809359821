// Package preset expands the name of a common job into the capabilities that it needs.
package preset

import (
	_ "embed"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// Preset describes one preset.
type Preset struct {
	Name       string      `json:"name"`
	Summary    string      `json:"summary"`
	Parameters []Parameter `json:"parameters"`
}

// Parameter describes one parameter of a preset.
type Parameter struct {
	Name     string `json:"name"`
	Summary  string `json:"summary"`
	Required bool   `json:"required,omitempty"`
}

type definition struct {
	Name, Summary string
	Allow, Mirror []template
}

type template struct {
	Hosts, Methods, Paths []string
	Query                 map[string][]string
}

const repoMark = "{repo}"

//go:embed presets.yaml
var data []byte

var definitions = sync.OnceValue(func() (list []definition) {
	if err := yaml.Unmarshal(data, &list); err != nil {
		panic(fmt.Sprintf("preset: the embedded presets do not parse: %v", err))
	}
	return list
})

// All lists the presets by name.
func All() []Preset {
	var all []Preset
	for _, d := range definitions() {
		all = append(all, Preset{Name: d.Name, Summary: d.Summary, Parameters: d.parameters()})
	}
	return all
}

func (d definition) parameters() []Parameter {
	var hosts []string
	var parameters []Parameter
	for _, t := range d.Allow {
		hosts = append(hosts, t.Hosts...)
		if strings.Contains(t.Paths[0], repoMark) {
			parameters = []Parameter{{Name: "repo", Summary: "the repository's path, such as owner/name", Required: true}}
		}
	}
	return append(parameters,
		Parameter{Name: "host", Summary: "one host in place of " + strings.Join(slices.Compact(hosts), ", ")},
		Parameter{Name: "port", Summary: "one port in place of 80 and 443"},
	)
}

// Expand returns a preset's capabilities, canonical. An error is a
// *capability.FieldError whose field is "preset" or a parameter.
func Expand(name string, arguments map[string]string) ([]capability.Capability, error) {
	var names []string
	for _, d := range definitions() {
		if d.Name == name {
			return d.expand(arguments)
		}
		names = append(names, d.Name)
	}
	return nil, faultf("preset", "%.40q is not one of %s", name, strings.Join(names, ", "))
}

func (d definition) expand(arguments map[string]string) ([]capability.Capability, error) {
	to, err := d.target(arguments)
	if err != nil {
		return nil, err
	}
	templates := d.Allow
	if to.host != "" && d.Mirror != nil {
		templates = d.Mirror
	}
	var list []capability.Capability
	for _, t := range templates {
		if to.host != "" {
			t.Hosts = []string{to.host}
		}
		for _, host := range t.Hosts {
			c, err := t.fill(host, to).Canonical()
			if err != nil {
				return nil, faultf("preset", "%v", err)
			}
			list = append(list, c)
		}
	}
	return list, nil
}

func (t template) fill(host string, to target) capability.Capability {
	c := capability.Capability{Type: capability.HTTP, Host: host, Methods: t.Methods, Ports: to.ports}
	for _, path := range t.Paths {
		c.Paths = append(c.Paths, strings.ReplaceAll(path, repoMark, to.repo), strings.ReplaceAll(path, repoMark, to.repo+".git"))
	}
	for name, values := range t.Query {
		if c.Query == nil {
			c.Query = map[string]capability.Matcher{}
		}
		var matcher capability.Matcher
		for _, value := range values {
			matcher.In = append(matcher.In, strconv.Quote(value))
		}
		c.Query[name] = matcher
	}
	return c
}

// target is a preset's arguments. None can hold a wildcard.
type target struct {
	host, repo string
	ports      capability.Ports
}

var repoPath = regexp.MustCompile(`^\.?[\w~-][\w.~-]*(/\.?[\w~-][\w.~-]*)*$`)

func (d definition) target(arguments map[string]string) (to target, err error) {
	var known []string
	for _, parameter := range d.parameters() {
		if _, given := arguments[parameter.Name]; parameter.Required && !given {
			return to, faultf(parameter.Name, "is required for preset %s", d.Name)
		}
		known = append(known, parameter.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		switch value := arguments[name]; {
		case !slices.Contains(known, name):
			return to, faultf(name, "unknown field; the parameters of preset %s are %s", d.Name, strings.Join(known, ", "))
		case name == "host":
			if to.host, err = capability.CanonicalHost(value); err != nil {
				return to, faultf(name, "%v", err)
			}
		case name == "port":
			// Some JSON writers give every number a decimal point.
			port, err := capability.ParsePort(strings.TrimSuffix(value, ".0"))
			if err != nil || port == capability.AnyPort {
				return to, faultf(name, "%.40q is not one port from 1 to 65535", value)
			}
			to.ports = capability.Ports{port}
		case name == "repo":
			if to.repo = strings.TrimSuffix(value, ".git"); !repoPath.MatchString(to.repo) {
				return to, faultf(name, "%.80q is not the path of one repository: write owner/name, in letters, digits and . _ ~ -", value)
			}
		}
	}
	return to, nil
}

func faultf(field, format string, args ...any) error {
	return &capability.FieldError{Field: field, Index: -1, Message: fmt.Sprintf(format, args...)}
}
