package image

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// A guest sets attributes as it starts, which copies their files. These keep that short.
const (
	maxAttributes      = 1000
	maxAttributedBytes = 64 << 20
)

// setAttribute keeps those that mean something in a sandbox. The rest are another machine's labels, or would steer an overlay.
func (t *Tree) setAttribute(n *node, name, value string) error {
	const maxBytes = 16 << 20
	if name != "security.capability" && (!strings.HasPrefix(name, "user.") || strings.HasPrefix(name, "user.overlay.")) {
		return nil
	}
	if t.attributeBytes += len(name) + len(value); t.attributeBytes > maxBytes {
		return fmt.Errorf("the image has more than %d MiB of extended attributes, which is the limit", maxBytes>>20)
	}
	if n.attributes == nil {
		n.attributes = map[string]string{}
	}
	// Both are slices of a whole header, which they would keep in memory.
	n.attributes[strings.Clone(name)] = strings.Clone(value)
	return nil
}

// listAttributes returns the content of layout.AttributesFile, and how many files are beyond its limits.
func (t *Tree) listAttributes() (list []byte, leftOut int, err error) {
	var (
		all    []layout.Attribute
		copied int64
	)
	t.root.walk("", func(name string, _, n *node) {
		switch {
		case len(n.attributes) == 0:
		case len(all)+len(n.attributes) > maxAttributes || copied+n.size > maxAttributedBytes:
			leftOut++
		default:
			copied += n.size
			for _, key := range slices.Sorted(maps.Keys(n.attributes)) {
				all = append(all, layout.Attribute{Path: []byte(name), Name: key, Value: []byte(n.attributes[key])})
			}
		}
	})
	list, err = json.Marshal(all)
	return list, leftOut, err
}

func (t *Tree) loadAttributes() error {
	list, err := t.resolve(layout.AttributesFile, false)
	if err != nil || list == nil {
		return err
	}
	var all []layout.Attribute
	err = json.NewDecoder(t.content(list)).Decode(&all)
	for _, attribute := range all {
		if n, _ := t.resolve(string(attribute.Path), false); n != nil && err == nil {
			err = t.setAttribute(n, attribute.Name, string(attribute.Value))
		}
	}
	return err
}
