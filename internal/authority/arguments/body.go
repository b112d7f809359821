// Package arguments reads the arguments of a request: its query, and a form or
// JSON body. What two servers could read differently is an error.
//
// No error repeats any of the request, so errors may be recorded.
package arguments

import (
	"bytes"
	"errors"
	"mime"
	"strings"
)

// Limits on what is read.
const (
	MaxBodyBytes = 1 << 20
	MaxDepth     = 64     // of nested JSON objects and arrays
	MaxValues    = 50_000 // in a JSON body
	MaxPairs     = 1000   // in a query or a form
)

// ErrTooLarge is for a body past MaxBodyBytes.
var ErrTooLarge = errors.New("the body is larger than 1 MiB")

// Body is a request's body, with the headers that say how to read it. The zero Body is no body.
type Body struct {
	Bytes        []byte
	ContentTypes []string
	Encoded      bool // it has a Content-Encoding
	// Unread says why Bytes is not all that the request carries.
	Unread error
}

// IsEmpty reports whether the body is known to carry nothing.
func (b Body) IsEmpty() bool { return b.Unread == nil && len(b.Bytes) == 0 }

// JSON reads a JSON body. An empty body gives nil.
func (b Body) JSON() (*Value, error) {
	if b.IsEmpty() {
		return nil, nil
	}
	mediaType, err := b.mediaType()
	if err != nil {
		return nil, err
	}
	if subtype, found := strings.CutPrefix(mediaType, "application/"); !found || subtype != "json" && !strings.HasSuffix(subtype, "+json") {
		return nil, errors.New("the Content-Type is not application/json")
	}
	return ParseJSON(b.Bytes)
}

// Form reads a URL-encoded body.
func (b Body) Form() (Pairs, error) {
	if b.IsEmpty() {
		return nil, nil
	}
	mediaType, err := b.mediaType()
	if err != nil {
		return nil, err
	}
	if mediaType != "application/x-www-form-urlencoded" {
		return nil, errors.New("the Content-Type is not application/x-www-form-urlencoded")
	}
	// Many servers decode JSON whatever the Content-Type says.
	if start := bytes.TrimLeft(b.Bytes, " \t\r\n"); len(start) > 0 && (start[0] == '{' || start[0] == '[') {
		return nil, errors.New("the form could be read as JSON")
	}
	return ParsePairs(string(b.Bytes))
}

func (b Body) mediaType() (string, error) {
	switch {
	case b.Unread != nil:
		return "", b.Unread
	case len(b.Bytes) > MaxBodyBytes:
		return "", ErrTooLarge
	case b.Encoded:
		return "", errors.New("the body has a Content-Encoding")
	case bytes.HasPrefix(b.Bytes, []byte("\ufeff")):
		return "", errors.New("the body starts with a byte order mark")
	case len(b.ContentTypes) != 1:
		return "", errors.New("the body needs exactly one Content-Type")
	}
	// The parameter is compared as written, since parsers differ on repeats and continuations.
	name, parameter, _ := strings.Cut(b.ContentTypes[0], ";")
	switch strings.ToLower(strings.Trim(parameter, " \t")) {
	case "", "charset=utf-8", `charset="utf-8"`:
	default:
		return "", errors.New("the Content-Type has a parameter other than charset=utf-8")
	}
	mediaType, _, err := mime.ParseMediaType(name)
	if err != nil {
		return "", errors.New("the Content-Type is malformed")
	}
	return mediaType, nil
}
