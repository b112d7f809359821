package cli

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// standardStream stands for standard input or output where a file is expected.
const standardStream = "-"

func (a *app) openInput(name string) (io.ReadCloser, error) {
	if name == standardStream {
		return io.NopCloser(a.Stdin), nil
	}
	return os.Open(name)
}

// asUTF8 undoes what a Windows shell or editor does to a file that it saves.
func asUTF8(text io.Reader) io.Reader {
	return transform.NewReader(text, unicode.BOMOverride(transform.Nop))
}

// readDocument returns a document's value and its text. Errors start with the file's name.
func readDocument[T any](a *app, name string, parse func([]byte) (T, error)) (value T, text []byte, err error) {
	file, err := a.openInput(name)
	if err != nil {
		return value, nil, err
	}
	defer file.Close()
	// A byte more than any document may have lets the parser say that it is too large.
	if text, err = io.ReadAll(io.LimitReader(file, policy.MaxPolicyBytes+1)); err != nil {
		return value, nil, err
	}
	if value, err = parse(text); err != nil {
		return value, nil, fmt.Errorf("%s: %w", name, err)
	}
	return value, text, nil
}
