package rest

import (
	"encoding/json"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/writ-sandbox/writ/client"
)

const jsonLines = "application/x-ndjson"

// stream is an answer that is sent as it comes. Until its first byte it can still become a problem.
type stream struct {
	response  http.ResponseWriter
	mediaType string
	status    int
	begun     bool
}

func (s *stream) Write(data []byte) (int, error) {
	if !s.begun {
		s.begun = true
		s.response.Header().Set("Content-Type", s.mediaType)
		s.response.WriteHeader(s.status)
	}
	n, err := s.response.Write(data)
	if err == nil {
		err = http.NewResponseController(s.response).Flush()
	}
	return n, err
}

func (s *stream) send(event any) error { return json.NewEncoder(s).Encode(event) }

// serveStream registers a route that answers with JSON Lines of one type, or with bytes.
func serveStream[In any](d door, op operation, line any, handle func(exchange, *In, *stream) error) *huma.Operation {
	documented := register(d, op, func(x exchange, in *In) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(huma.Context) {
			out := &stream{response: x.response, mediaType: mediaTypeOf(line, jsonLines), status: http.StatusOK}
			switch err := handle(x, in, out); {
			case err == nil:
			case !out.begun:
				d.fail(x.response, err)
			case out.mediaType == jsonLines:
				_ = out.send(client.StreamFailure{Error: (*client.Error)(d.problem(err))}) // the caller may have gone
			default:
				d.problem(err) //nolint:errcheck // it logs what is the server's fault
				// Breaking the connection is the only way to say that the bytes so far are not all.
				panic(http.ErrAbortHandler)
			}
		}}, nil
	})
	documented.Responses["200"].Content = d.content(jsonLines, line)
	return documented
}
