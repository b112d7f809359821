package policy

import (
	"encoding/json"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
)

// decodeMatchers keeps a field that was left out (nil) apart from an empty one, which takes no argument.
func decodeMatchers(n *document.Node, value func(*document.Node) string) map[string]capability.Matcher {
	if !n.Given() {
		return nil
	}
	matchers := map[string]capability.Matcher{}
	for _, entry := range n.Entries(capability.MaxMatchers) {
		matcher, err := decodeMatcher(entry.Required(), value).Canonical()
		if err != nil {
			entry.Failf("%v", err)
		}
		matchers[entry.Key()] = matcher
	}
	return matchers
}

func decodeMatcher(n *document.Node, value func(*document.Node) string) capability.Matcher {
	if !n.IsMapping() {
		return capability.Matcher{Any: n.IsScalar() && n.Text() == "any"}
	}
	n.OnlyFields([]string{"in", "min", "max"})
	matcher := capability.Matcher{Min: json.Number(n.Get("min").Name()), Max: json.Number(n.Get("max").Name())}
	if in := n.Get("in"); in.Given() {
		matcher.In = []string{}
		for _, item := range in.Items(capability.MaxMatcherValues) {
			matcher.In = append(matcher.In, value(item))
		}
	}
	return matcher
}

// jsonValue takes what is not quoted for a number, true, false or null if JSON would.
func jsonValue(n *document.Node) string {
	switch {
	case !n.Given():
		return "null"
	case !n.IsQuoted() && json.Valid([]byte(n.Text())):
		return n.Text()
	}
	return quote(n.Text())
}

// textValue is for a query or a form, which compare as text: there 1.10 must not become 1.1.
func textValue(n *document.Node) string {
	value := jsonValue(n)
	if canonical, err := (capability.Matcher{In: []string{value}}).Canonical(); err == nil && canonical.In[0] == value {
		return value
	}
	return quote(n.Text())
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always marshals
	return string(quoted)
}
