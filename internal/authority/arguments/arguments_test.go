package arguments_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/arguments"
)

const (
	jsonType = "application/json"
	formType = "application/x-www-form-urlencoded"
)

func body(text string, types ...string) arguments.Body {
	return arguments.Body{Bytes: []byte(text), ContentTypes: types}
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

var plainJSON = []string{
	`{"a":{"a":1},"b":[{"a":1},{"a":null}]}`, ` "\ud83d\ude00" `, `"\\ud800"`, `"\ufffd"`, `{"a_b":1,"aB":2}`, nested(arguments.MaxDepth),
}

func TestPlainJSONIsRead(t *testing.T) {
	for _, text := range plainJSON {
		for _, contentType := range []string{jsonType, `Application/JSON; charset="UTF-8"`, "application/vnd.api+json;charset=utf-8"} {
			if value, err := body(text, contentType).JSON(); value == nil || err != nil {
				t.Errorf("%.40s as %s: %v", text, contentType, err)
			}
		}
	}
}

func wantError(t *testing.T, what any, err error, reason string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), reason) {
		t.Errorf("%.60q: got %v, want %q", what, err, reason)
	}
}

func TestAmbiguousJSONIsRefused(t *testing.T) {
	for reason, texts := range map[string][]string{
		"twice":           {`{"a":1,"a":1}`, `{"a":1,"A":2}`, `[{"a":1,"\u0061":2}]`, `{"s":1,"ſ":2}`, `{"k":1,"\u212a":2}`},
		"UTF-8":           {"\"\xff\""},
		"lone surrogate":  {`"\ud800"`, `"\udc00\ud800"`, `"\ud800\u0041"`, `"\\\ud800"`, `{"\ud83d\ude00\ude00":1}`},
		"exactly one":     {`{} {}`, `{"a":1}x`, `{"a":1,}`, `{/**/}`, `NaN`, ` `},
		"byte order mark": {"\ufeff{}"},
		"nested":          {nested(arguments.MaxDepth + 1)},
		"values":          {"[" + strings.Repeat("0,", arguments.MaxValues) + "0]"},
		"1 MiB":           {"1" + strings.Repeat(" ", arguments.MaxBodyBytes)},
	} {
		for _, text := range texts {
			_, err := body(text, jsonType).JSON()
			wantError(t, text, err, reason)
		}
	}
}

func TestBodyNeedsOnePlainDescription(t *testing.T) {
	encoded, unread := body("1", jsonType), body("", jsonType)
	encoded.Encoded, unread.Unread = true, errors.New("unread")
	for reason, bodies := range map[string][]arguments.Body{
		"exactly one Content-Type": {body("1"), body("1", jsonType, jsonType)},
		"is not application/":      {body("1", "text/plain"), body("1", "multipart/form-data")},
		"parameter":                {body("1", jsonType+"; charset=utf-16"), body("1", formType+"; charset=utf-8; charset=utf-7")},
		"malformed":                {body("1", "text/plain, a/b+json")},
		"Content-Encoding":         {encoded},
		"unread":                   {unread},
	} {
		for _, b := range bodies {
			_, err := b.JSON()
			wantError(t, b.ContentTypes, err, reason)
			_, err = b.Form()
			wantError(t, b.ContentTypes, err, reason)
		}
	}
}

func TestAmbiguousFormIsRefused(t *testing.T) {
	for text, reason := range map[string]string{
		"a=1;b=2": "semicolon", "a=%zz": "escape", "%=1": "escape", "a=%ff": "UTF-8", ` {"a":9,"x":"&a=1&"}`: "as JSON",
		strings.Repeat("a&", arguments.MaxPairs+1): "more than",
	} {
		_, err := body(text, formType).Form()
		wantError(t, text, err, reason)
	}
}

func TestFindDoubtsLookalikes(t *testing.T) {
	for text, want := range map[string]arguments.Presence{
		"a[0][unit_price]=1&a[1][unit_price]=2&a[0][n]=3": arguments.Present,
		"b=1":                               arguments.Absent,
		"A[0][unitPrice]=1":                 arguments.Doubtful,
		"a[][unit_price]=1":                 arguments.Doubtful,
		"a.0.unit_price=1":                  arguments.Doubtful,
		"a%00b=1":                           arguments.Doubtful,
		"a[0][unit_price]&a[0][unit_price]": arguments.Doubtful,
	} {
		pairs, err := arguments.ParsePairs(text)
		if _, got := pairs.Find("a[0][unit_price]"); err != nil || got != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

func FuzzJSON(f *testing.F) {
	for _, text := range plainJSON {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		value, err := arguments.ParseJSON(data)
		var fields map[string]any
		if err != nil || json.Unmarshal(data, &fields) != nil {
			return
		}
		for name, field := range fields {
			got := value.At(arguments.Name{name})
			if text, isString := field.(string); got == nil || isString && got.Text != text {
				t.Errorf("%q: got %+v, want %v", name, got, field)
			}
		}
	})
}
