package client

import (
	"context"
	"encoding/json"
	"io"
)

// StreamFailure is the last line of a stream that failed after it began.
type StreamFailure struct {
	Error *Error `json:"error"`
}

// Stream is a sequence of events, sent as JSON Lines.
type Stream[T any] struct {
	body  io.ReadCloser
	lines *json.Decoder
}

func openStream[T any](ctx context.Context, c *Client, r request) (*Stream[T], error) {
	body, err := c.open(ctx, r)
	if err != nil {
		return nil, err
	}
	return &Stream[T]{body, json.NewDecoder(body)}, nil
}

// Next waits for an event. After the last it returns io.EOF.
func (s *Stream[T]) Next() (event T, err error) {
	var (
		line    json.RawMessage
		failure StreamFailure
	)
	if err := s.lines.Decode(&line); err != nil {
		return event, err
	}
	if json.Unmarshal(line, &failure) == nil && failure.Error != nil {
		return event, failure.Error
	}
	err = json.Unmarshal(line, &event)
	return event, err
}

// Close ends the stream. It may be called while Next is waiting.
func (s *Stream[T]) Close() error { return s.body.Close() }
