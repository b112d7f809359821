package blobs

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// sized reads content that must have a known length, until ctx ends.
type sized struct {
	ctx        context.Context
	content    io.Reader
	size, read int64
}

// Read gives io.EOF only if the length was right.
func (s *sized) Read(buffer []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	count, err := s.content.Read(buffer)
	s.read += int64(count)
	switch {
	case s.read > s.size:
		return 0, fmt.Errorf("the content is longer than its %d bytes", s.size)
	case s.read < s.size && errors.Is(err, io.EOF):
		return 0, fmt.Errorf("the content ended after %d of its %d bytes", s.read, s.size)
	}
	return count, err
}

// next fills as much of the buffer as is left. It returns the last bytes only once the content has ended well.
func (s *sized) next(buffer []byte) ([]byte, error) {
	buffer = buffer[:min(int64(len(buffer)), s.size-s.read)]
	// io.ReadFull would drop an error that comes with the last byte.
	for filled := 0; filled < len(buffer); {
		count, err := s.Read(buffer[filled:])
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		filled += count
	}
	if s.read < s.size {
		return buffer, nil
	}
	_, err := io.Copy(io.Discard, s)
	return buffer, err
}
