package gateway

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

func headerBlock(pairs ...string) []byte {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for pair := range slices.Chunk(pairs, 2) {
		_ = encoder.WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1]})
	}
	return block.Bytes()
}

// connectHTTP2 returns a connection on which a test writes frames that no client library would.
func (w *world) connectHTTP2() *http2.Framer {
	conn := w.connectTLS("api.test:443", "api.test", "h2")
	must(io.WriteString(conn, http2Preface))
	framer := http2.NewFramer(conn, conn)
	check(w.t, framer.WriteSettings())
	return framer
}

func (w *world) startStream(framer *http2.Framer, stream uint32, path string, headers ...string) {
	block := headerBlock(append([]string{":method", "GET", ":scheme", "https", ":authority", "api.test", ":path", path}, headers...)...)
	check(w.t, framer.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block, EndHeaders: true, EndStream: true}))
}

func awaitVerdict(framer *http2.Framer) {
	for {
		switch must(framer.ReadFrame()).(type) {
		case *http2.HeadersFrame, *http2.RSTStreamFrame, *http2.GoAwayFrame:
			return
		}
	}
}

func TestAnyHTTP2RefusalIsOneRecord(t *testing.T) {
	for name, c := range map[string]struct {
		stream  uint32
		path    string
		headers []string
		code    string
	}{
		"newline in a value":  {1, "/public/x", []string{"x", "a\r\nHost: other.test"}, CodeMalformedRequest},
		"connection header":   {1, "/public/x", []string{"connection", "close"}, CodeMalformedRequest},
		"oversized headers":   {1, "/public/x", slices.Repeat([]string{"x", strings.Repeat("x", 1000)}, 100), CodeMalformedRequest},
		"relative path":       {1, "public", nil, CodeMalformedRequest},
		"space in the query":  {1, "/public/x?a HTTP/1.0", nil, CodeMalformedRequest},
		"even stream":         {2, "/public/x", nil, CodeMalformedRequest},
		"a second host":       {1, "/public/x", []string{"host", "other.test"}, CodeHostMismatch},
		"a host in the :path": {1, "https://other.test/public/x", nil, CodeHostMismatch},
	} {
		t.Run(name, func(t *testing.T) {
			w := apiWorld(t, publicOnly)
			framer := w.connectHTTP2()
			w.startStream(framer, c.stream, c.path, c.headers...)
			awaitVerdict(framer)
			w.End(theStep)
			w.wantRecordedDenial(c.code)
		})
	}
}

func TestUpstreamsBadRequestIsNoRefusal(t *testing.T) {
	w := apiWorld(t, publicOnly)
	w.serveTLS(443, "api.test", func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(http.StatusBadRequest) })
	for _, protocol := range bothVersions {
		equal(t, "status", readAnswer(w.client(protocol).Do(w.newRequest("GET", "https://api.test/public/x", nil))).StatusCode, http.StatusBadRequest)
		equal(t, "denied", w.records.only(t).Denied, false)
	}
}

func FuzzFrameWatcherIgnoresWhereWritesAreCut(f *testing.F) {
	f.Add([]byte("\x00\x00\x04\x03\x00\x00\x00\x00\x01\x00\x00\x00\x01"), uint8(0))
	f.Add([]byte{}, uint8(6))
	f.Fuzz(func(t *testing.T, payload []byte, cut uint8) {
		var output bytes.Buffer
		framer := http2.NewFramer(&output, nil)
		block := headerBlock(":status", "431")
		check(t, framer.WriteData(1, false, payload))
		check(t, framer.WriteSettingsAck())
		check(t, framer.WriteRSTStream(1, http2.ErrCodeCancel))
		check(t, framer.WriteRSTStream(3, http2.ErrCodeProtocol))
		check(t, framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 5, BlockFragment: block[:1]}))
		check(t, framer.WriteContinuation(5, true, block[1:]))
		check(t, framer.WriteGoAway(5, http2.ErrCodeCompression, payload))

		rejections := 0
		watcher := newFrameWatcher(func(string) { rejections++ })
		for write := range slices.Chunk(output.Bytes(), int(cut)+1) {
			watcher.observe(write)
		}
		equal(t, "rejections", rejections, 3)
	})
}
