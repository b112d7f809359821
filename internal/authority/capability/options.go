package capability

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// describeOptions returns the matchers and limits, each after a space.
func (c Capability) describeOptions() string {
	var text strings.Builder
	for _, field := range c.matcherFields() {
		if matchers := *field.matchers; matchers != nil {
			var items []string
			for _, name := range slices.Sorted(maps.Keys(matchers)) {
				items = append(items, quoteJSON(name)+":"+matchers[name].String())
			}
			fmt.Fprintf(&text, " %s={%s}", field.place, strings.Join(items, ","))
		}
	}
	for _, field := range c.limitFields() {
		if *field.limit != nil {
			fmt.Fprintf(&text, " %s=%d", field.name, **field.limit)
		}
	}
	for _, field := range c.driverOptions() {
		if encoded, err := json.Marshal(field.value); err == nil && slices.Contains(c.givenFields(), field.name) {
			fmt.Fprintf(&text, " %s=%s", field.name, encoded)
		}
	}
	return text.String()
}

// No host has an equals sign, and every path starts with a slash.
var optionStart = regexp.MustCompile(`\s[a-z_]+=`)

func cutOptions(text string) (before, options string) {
	if at := optionStart.FindStringIndex(text); at != nil {
		return text[:at[0]], text[at[0]:]
	}
	return text, ""
}

func (c Capability) withOptions(options string) (Capability, error) {
	unset := map[string]any{}
	for _, field := range c.matcherFields() {
		unset[field.place] = field.matchers
	}
	for _, field := range c.limitFields() {
		unset[field.name] = field.limit
	}
	for _, field := range c.driverOptions() {
		unset[field.name] = field.value
	}
	for options = strings.TrimSpace(options); options != ""; {
		name, rest, _ := strings.Cut(options, "=")
		if unset[name] == nil {
			return c, errors.New("after the paths, write each of the type's other fields, such as query= or max_requests=, at most once")
		}
		decoder := json.NewDecoder(strings.NewReader(rest))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(unset[name]); err != nil {
			return c, fieldErrorf(name, "%v", err)
		}
		if !slices.Contains(c.givenFields(), name) {
			return c, fieldErrorf(name, "is null")
		}
		delete(unset, name)
		options = strings.TrimSpace(rest[decoder.InputOffset():])
	}
	return c, nil
}
