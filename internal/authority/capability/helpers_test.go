package capability_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"

	"github.com/writ-sandbox/writ/internal/authority/arguments"
	"github.com/writ-sandbox/writ/internal/authority/capability"
)

type list = []capability.Capability

// parse reads capabilities written as for --allow.
func parse(t testing.TB, texts ...string) list {
	t.Helper()
	parsed := list{}
	for _, text := range texts {
		c, err := capability.ParseAllow(text)
		if err != nil {
			t.Fatal(err)
		}
		parsed = append(parsed, c)
	}
	return parsed
}

func describe(capabilities list) string {
	var lines []string
	for _, c := range capabilities {
		lines = append(lines, c.String())
	}
	return strings.Join(lines, "; ")
}

// request reads "METHOD host[:port]/path[?query] [body]". A body is JSON, or a form if it starts with a letter.
func request(t testing.TB, text string) capability.HTTPRequest {
	t.Helper()
	method, target, _ := strings.Cut(text, " ")
	target, body, _ := strings.Cut(target, " ")
	contentType := "application/json"
	if body != "" && unicode.IsLetter(rune(body[0])) {
		contentType = "application/x-www-form-urlencoded"
	}
	target, query, hasQuery := strings.Cut(target, "?")
	destination, escaped, _ := strings.Cut(target, "/")
	host, portText, hasPort := strings.Cut(destination, ":")
	if !hasPort {
		portText = "443"
	}
	port, err := capability.ParsePort(portText)
	if err != nil {
		t.Fatal(err)
	}
	path, err := capability.ParsePath("/" + escaped)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return capability.HTTPRequest{Host: host, Port: port, Method: method, Path: path, HasQuery: hasQuery, Query: query,
		Body: arguments.Body{Bytes: []byte(body), ContentTypes: []string{contentType}}}
}

const (
	allowed    = "allowed"
	notGranted = capability.CodeNotGranted
	forbidden  = capability.CodeForbidden
	ambiguous  = capability.CodeAmbiguous
	unclear    = capability.CodeAmountUnclear
)

func verdict(denial *capability.Denial) string {
	if denial == nil {
		return allowed
	}
	return denial.Code
}

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomPath(random *rand.Rand, maxSegments int, segments ...string) string {
	var path string
	for range random.IntN(maxSegments + 1) {
		path += "/" + pick(random, segments...)
	}
	if path == "" || random.IntN(5) == 0 {
		path += "/"
	}
	return path
}
