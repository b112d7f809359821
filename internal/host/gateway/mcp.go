package gateway

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"mime"
	"net/http"

	"github.com/writ-sandbox/writ/internal/authority/mcp"
)

var errNotMCP = errors.New("the upstream's answer is not MCP, or is too large to filter")

// readMessage reads the request as one to an MCP server, as far as its body has been read.
func (in *inspection) readMessage() {
	if len(in.request.Body.Bytes) > 0 {
		in.gateway.parsers <- struct{}{}
		defer in.gateway.parsers.give()
	}
	m := mcp.Read(in.r.Method, in.r.Header, in.request.Body)
	if m.Method != "" && len(in.r.Trailer) > 0 {
		m = mcp.Message{ID: m.ID, Fault: errors.New("an MCP request has no trailers")}
	}
	in.request.MCP = m
}

// noteMessage adds the message to the record. A GET or a DELETE is MCP only if it was allowed as that.
func (u *use) noteMessage(m mcp.Message) {
	if u.record.Method == http.MethodPost || u.permit.Shows != nil {
		u.record.MCP, u.record.Tool = m.Method, m.Tool
	}
}

// filtersTools reports whether the answer may hold a list of tools. A stream can resume an answer that broke off.
func (ex *exchange) filtersTools() bool {
	return ex.use.permit.Shows != nil && (ex.request.MCP.Method == mcp.ListTools || ex.request.MCP.Method == mcp.OpenStream)
}

// filterTools takes the tools that are not granted out of the answer, and keeps a GET from reading anything but events.
func (ex *exchange) filterTools(response *http.Response) error {
	if !ex.filtersTools() || response.StatusCode >= http.StatusMultipleChoices {
		return nil
	}
	f := &toolFilter{Closer: response.Body, source: bufio.NewReader(response.Body), in: ex.inspection, shows: ex.use.permit.Shows}
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	switch {
	case response.Header.Get("Content-Encoding") != "":
		return errNotMCP
	case mediaType == "text/event-stream":
		f.next = f.nextEvent
	case mediaType == "application/json" && ex.request.MCP.Method == mcp.ListTools:
		f.next = f.wholeBody
	default:
		return errNotMCP
	}
	response.Body, response.ContentLength = f, -1
	response.Header.Del("Content-Length")
	return nil
}

// A toolFilter passes an answer on one message at a time.
type toolFilter struct {
	io.Closer
	source *bufio.Reader
	in     *inspection
	shows  func(tool string) bool
	next   func() ([]byte, error)

	ready []byte
	taken int64 // of the source, for the present message
	ended error
}

func (f *toolFilter) Read(p []byte) (int, error) {
	for len(f.ready) == 0 {
		f.in.reserve(-f.taken)
		if f.taken, f.ready = 0, nil; f.ended != nil {
			return 0, f.ended
		}
		f.ready, f.ended = f.next()
	}
	n := copy(p, f.ready)
	f.ready = f.ready[n:]
	return n, nil
}

// readLine charges what it reads to the sandbox's memory for bodies.
func (f *toolFilter) readLine() (line []byte, err error) {
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var piece []byte
		piece, err = f.source.ReadSlice('\n')
		f.taken += int64(len(piece))
		if f.in.reserve(int64(len(piece))) > MaxBufferedBytes || f.taken > MaxFilteredBytes {
			return nil, errNotMCP
		}
		line = append(line, piece...)
	}
	return line, err
}

func (f *toolFilter) wholeBody() ([]byte, error) {
	var body []byte
	for {
		line, err := f.readLine()
		if body = append(body, line...); errors.Is(err, io.EOF) {
			body, failure := f.filter(body)
			return body, cmp.Or(failure, err)
		} else if err != nil {
			return nil, err
		}
	}
}

// nextEvent drops an event that the stream's end cuts short, as a client would.
func (f *toolFilter) nextEvent() ([]byte, error) {
	var fields, data []byte
	for {
		line, err := f.readLine()
		if err != nil {
			return nil, err
		}
		line = bytes.TrimPrefix(bytes.TrimRight(line, "\r\n"), []byte("\ufeff"))
		value, isData := bytes.CutPrefix(line, []byte("data:"))
		switch {
		case bytes.ContainsRune(line, '\r'): // A client would end the line there.
			return nil, errNotMCP
		case isData:
			data = append(append(data, bytes.TrimPrefix(value, []byte(" "))...), '\n')
		case len(line) > 0:
			fields = append(append(fields, line...), '\n')
		default:
			return f.joinEvent(fields, data)
		}
	}
}

func (f *toolFilter) joinEvent(fields, data []byte) (_ []byte, err error) {
	if len(bytes.TrimSpace(data)) > 0 {
		if data, err = f.filter(data); err != nil {
			return nil, err
		}
	}
	for line := range bytes.Lines(data) {
		fields = append(append(append(fields, "data: "...), bytes.TrimSuffix(line, []byte("\n"))...), '\n')
	}
	return append(fields, '\n'), nil
}

func (f *toolFilter) filter(message []byte) ([]byte, error) {
	f.in.gateway.parsers <- struct{}{}
	defer f.in.gateway.parsers.give()
	return mcp.FilterTools(message, f.shows)
}
