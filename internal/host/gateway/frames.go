package gateway

import (
	"encoding/binary"
	"sync/atomic"

	"golang.org/x/net/http2/hpack"
)

// From RFC 9113.
const (
	frameHeaderBytes = 9
	headerTableBytes = 4096

	frameHeaders      = 0x1
	frameResetStream  = 0x3
	frameGoAway       = 0x7
	frameContinuation = 0x9
)

// rejectionCodes are the HTTP/2 error codes that blame the client.
var rejectionCodes = map[uint32]string{
	0x1: "HTTP/2 protocol error",
	0x3: "HTTP/2 flow control error",
	0x6: "HTTP/2 frame size error",
	0x7: "too many HTTP/2 streams",
	0x9: "HTTP/2 compression error",
	0xb: "too many HTTP/2 resets",
}

// A frameWatcher finds rejections in the frames that our own HTTP/2 server
// writes: a reset, a GOAWAY, or a 400 or 431 that no upstream sent.
type frameWatcher struct {
	rejected func(why string)
	relayed  atomic.Int64 // upstreams' 400s and 431s that have yet to be written
	headers  *hpack.Decoder

	start     []byte // the current frame's header, and its payload up to any error code
	remaining int    // of its payload
}

func newFrameWatcher(rejected func(why string)) *frameWatcher {
	f := &frameWatcher{rejected: rejected}
	f.headers = hpack.NewDecoder(headerTableBytes, func(field hpack.HeaderField) {
		if field.Name != ":status" || field.Value != "400" && field.Value != "431" {
			return
		}
		if f.relayed.Load() > 0 {
			f.relayed.Add(-1)
		} else {
			rejected("HTTP/2 status " + field.Value + ", for headers that are invalid or too large")
		}
	})
	return f
}

// observe takes the server's output in order, cut anywhere.
func (f *frameWatcher) observe(p []byte) {
	for len(p) > 0 {
		if missing := frameHeaderBytes - len(f.start); missing > 0 {
			n := min(missing, len(p))
			f.start, p = append(f.start, p[:n]...), p[n:]
			if n < missing {
				return
			}
			f.remaining = int(binary.BigEndian.Uint32(f.start) >> 8)
		}
		n := min(f.remaining, len(p))
		f.observePayload(p[:n])
		f.remaining, p = f.remaining-n, p[n:]
		if f.remaining == 0 {
			f.start = f.start[:0]
		}
	}
}

func (f *frameWatcher) observePayload(p []byte) {
	const endHeaders = 0x4
	switch kind, flags := f.start[3], f.start[4]; kind {
	case frameHeaders, frameContinuation: // The server sends no padding and no priority.
		_, _ = f.headers.Write(p)
		if len(p) == f.remaining && flags&endHeaders != 0 {
			_ = f.headers.Close()
		}
	case frameResetStream:
		f.observeErrorCode(p, frameHeaderBytes)
	case frameGoAway:
		f.observeErrorCode(p, frameHeaderBytes+4)
	}
}

func (f *frameWatcher) observeErrorCode(p []byte, offset int) {
	missing := offset + 4 - len(f.start)
	f.start = append(f.start, p[:min(missing, len(p))]...)
	if missing > 0 && len(p) >= missing {
		if why, ok := rejectionCodes[binary.BigEndian.Uint32(f.start[offset:])]; ok {
			f.rejected(why)
		}
	}
}
