package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/authority/preset"
)

// Presets lists the presets, with their parameters and summaries.
func Presets() []preset.Preset { return preset.All() }

// ExpandPreset reads the value of a --preset flag: NAME, or NAME:key=value,key=value.
func ExpandPreset(spec string) ([]capability.Capability, error) {
	name, list, hasArguments := strings.Cut(spec, ":")
	arguments := map[string]string{}
	if hasArguments {
		for argument := range strings.SplitSeq(list, ",") {
			key, value, found := strings.Cut(argument, "=")
			key = strings.TrimSpace(key)
			if _, repeated := arguments[key]; repeated || !found {
				return nil, fmt.Errorf("%.200q: write NAME or NAME:key=value,key=value, with each key once", spec)
			}
			arguments[key] = strings.TrimSpace(value)
		}
	}
	expanded, err := preset.Expand(strings.TrimSpace(name), arguments)
	if err != nil {
		return nil, fmt.Errorf("%.200q: %w", spec, err)
	}
	return expanded, nil
}

func decodePreset(n *document.Node, otherFields []string) []capability.Capability {
	arguments := map[string]string{}
	for _, entry := range n.Entries(document.MaxKeys) {
		if entry.Given() && entry.Key() != "preset" && !slices.Contains(otherFields, entry.Key()) {
			arguments[entry.Key()] = ""
			if entry.IsScalar() {
				arguments[entry.Key()] = entry.Text()
			}
		}
	}
	expanded, err := preset.Expand(n.Get("preset").Text(), arguments)
	if err != nil {
		blame(n, err)
	}
	return expanded
}
