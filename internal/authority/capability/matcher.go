package capability

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/writ-sandbox/writ/internal/authority/arguments"
)

// Limits on the matchers of one of query, form, json and args.
const (
	MaxMatchers      = 64
	MaxMatcherValues = 256
	maxNameBytes     = 256
	maxValueBytes    = 1024
)

// The places where a request carries arguments.
const (
	inQuery = "query"
	inForm  = "form"
	inJSON  = "json"
	inArgs  = "args"
)

// isJSON reports whether a place has typed values, which pointers name.
func isJSON(place string) bool { return place == inJSON || place == inArgs }

// Matcher constrains one argument. It is exactly one of Any, In and a range.
type Matcher struct {
	Any      bool
	In       []string    // each a JSON scalar, such as `"eur"`, `42`, `true` or `null`
	Min, Max json.Number // "" is unbounded
}

var errMatcherSyntax = errors.New(`a matcher is one of "any", {"in": [...]} and {"min": ..., "max": ...}`)

// MarshalJSON writes "any", {"in": [...]} or {"min": ..., "max": ...}.
func (m Matcher) MarshalJSON() ([]byte, error) {
	if !m.isOneKind() {
		return nil, errMatcherSyntax
	}
	return []byte(m.String()), nil
}

// String returns the matcher as JSON.
func (m Matcher) String() string {
	if m.Any {
		return `"any"`
	}
	var fields []string
	if m.In != nil {
		fields = append(fields, `"in":[`+strings.Join(m.In, ",")+"]")
	}
	if m.Min != "" {
		fields = append(fields, `"min":`+string(m.Min))
	}
	if m.Max != "" {
		fields = append(fields, `"max":`+string(m.Max))
	}
	return "{" + strings.Join(fields, ",") + "}"
}

// UnmarshalJSON reads a matcher, and makes it canonical.
func (m *Matcher) UnmarshalJSON(data []byte) error {
	var read Matcher
	var fields map[string]json.RawMessage
	read.Any = bytes.Equal(data, []byte(`"any"`))
	if _, err := arguments.ParseJSON(data); err != nil || !read.Any && json.Unmarshal(data, &fields) != nil {
		return errMatcherSyntax
	}
	for name, raw := range fields {
		var items []json.RawMessage
		switch {
		case name == "min":
			read.Min = json.Number(raw)
		case name == "max":
			read.Max = json.Number(raw)
		case name == "in" && json.Unmarshal(raw, &items) == nil:
			read.In = []string{}
			for _, item := range items {
				read.In = append(read.In, string(item))
			}
		default:
			return errMatcherSyntax
		}
	}
	var err error
	*m, err = read.Canonical()
	return err
}

func (m Matcher) isOneKind() bool {
	isRange := m.Min != "" || m.Max != ""
	return countTrue(m.Any, m.In != nil, isRange) == 1
}

func countTrue(conditions ...bool) int {
	return len(slices.DeleteFunc(conditions, func(holds bool) bool { return !holds }))
}

// Canonical validates a matcher, and returns its one spelling.
func (m Matcher) Canonical() (Matcher, error) {
	if !m.isOneKind() {
		return Matcher{}, errMatcherSyntax
	}
	if m.In != nil && (len(m.In) == 0 || len(m.In) > MaxMatcherValues) {
		return Matcher{}, fmt.Errorf("in takes 1 to %d values", MaxMatcherValues)
	}
	m.In = slices.Clone(m.In)
	for i, text := range m.In {
		var ok bool
		if m.In[i], ok = canonicalScalar(text); !ok {
			return Matcher{}, fmt.Errorf("%.40q is not a string of up to %d bytes, a short number, true, false or null", text, maxValueBytes)
		}
	}
	slices.Sort(m.In)
	m.In = slices.Compact(m.In)
	for _, bound := range []*json.Number{&m.Min, &m.Max} {
		text, ok := arguments.CanonicalNumber(string(*bound))
		if !ok && *bound != "" {
			return Matcher{}, fmt.Errorf("%.40q is not a short number", string(*bound))
		}
		*bound = json.Number(text)
	}
	if prepared := m.prepare(); prepared.min != nil && !prepared.spans(prepared.min) {
		return Matcher{}, errors.New("min is greater than max")
	}
	return m, nil
}

func canonicalScalar(text string) (string, bool) {
	value, err := arguments.ParseJSON([]byte(text))
	switch {
	case err != nil || value.Kind == arguments.Container:
		return "", false
	case value.Kind == arguments.Number:
		return arguments.CanonicalNumber(value.Text)
	case value.Kind == arguments.String:
		return quoteJSON(value.Text), len(value.Text) <= maxValueBytes
	}
	return value.Text, true
}

// quoteJSON escapes all that an approver could not see.
func quoteJSON(text string) string {
	quoted := []byte{'"'}
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			quoted = append(quoted, '\\', byte(r))
		case unicode.IsPrint(r):
			quoted = utf8.AppendRune(quoted, r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				quoted = fmt.Appendf(quoted, `\u%04x`, unit)
			}
		}
	}
	return string(append(quoted, '"'))
}

// canonicalMatchers returns a copy. Nil stays nil and empty stays empty.
func canonicalMatchers(place string, matchers map[string]Matcher) (map[string]Matcher, error) {
	if len(matchers) > MaxMatchers {
		return nil, fieldErrorf(place, "has %d entries; the limit is %d", len(matchers), MaxMatchers)
	}
	canonical := maps.Clone(matchers)
	for _, name := range slices.Sorted(maps.Keys(matchers)) {
		if err := checkArgumentName(place, name); err != nil {
			return nil, err
		}
		m, err := matchers[name].Canonical()
		if err != nil {
			return nil, fieldErrorf(place, "%.80q: %v", name, err)
		}
		if !isJSON(place) && slices.Contains(m.In, "null") {
			return nil, fieldErrorf(place, "%.80q: values here are text, so none is null", name)
		}
		canonical[name] = m
	}
	return canonical, nil
}

func checkArgumentName(place, name string) error {
	if len(name) > maxNameBytes || !utf8.ValidString(name) || name == "" && !isJSON(place) {
		return fieldErrorf(place, "%.80q: a name is 1 to %d bytes of UTF-8", name, maxNameBytes)
	}
	if _, isPointer := arguments.ParsePointer(name); isJSON(place) && !isPointer {
		return fieldErrorf(place, "%.80q is not a JSON pointer, such as /amount", name)
	}
	return nil
}
