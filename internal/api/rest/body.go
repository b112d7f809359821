package rest

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/control/fault"
)

const (
	// maxBody is for bodies with no limit of their own.
	maxBody = 64 << 10
	// bodyTimeout is for every body but a file's.
	bodyTimeout = time.Minute
)

func (x exchange) body(limit int) ([]byte, error) {
	tooLarge := fault.New(fault.TooLarge, "the body of this call is limited to %d KiB", limit>>10)
	if x.request.ContentLength > int64(limit) {
		return nil, tooLarge
	}
	control := http.NewResponseController(x.response)
	if err := control.SetReadDeadline(time.Now().Add(bodyTimeout)); err != nil {
		return nil, err
	}
	data, err := io.ReadAll(http.MaxBytesReader(x.response, x.request.Body, int64(limit)))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge
	}
	if err != nil {
		return nil, fault.New(fault.Invalid, "the body broke off: %v", err)
	}
	return data, control.SetReadDeadline(time.Time{})
}

// parse reads a body with a parser that has its own rules.
func parse[T any](x exchange, limit int, parser func([]byte) (T, error)) (parsed T, err error) {
	data, err := x.body(limit)
	if err != nil {
		return parsed, err
	}
	return parser(data)
}

// decode reads a body as strictly as a policy: an unknown or repeated field is an error that names its line.
func decode[T any](x exchange, limit int, decoder func(*document.Node) T) (T, error) {
	return parse(x, limit, func(data []byte) (T, error) { return document.Read(data, limit, decoder) })
}

func texts(n *document.Node, limit int) []string {
	var all []string
	for _, item := range n.Items(limit) {
		all = append(all, item.Required().Text())
	}
	return all
}

// onlyField decodes a body that is one required text.
func onlyField(name string) func(*document.Node) string {
	return func(n *document.Node) string {
		n.Required().OnlyFields([]string{name})
		return n.Get(name).Required().Text()
	}
}
