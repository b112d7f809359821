package files

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// breaking is a connection that takes so many reads of a request, and then breaks.
type breaking int

func (reads breaking) Do(r *http.Request) (*http.Response, error) {
	defer r.Body.Close()
	for range reads {
		_, _ = r.Body.Read(make([]byte, 1000))
	}
	return nil, io.ErrUnexpectedEOF
}

func TestAnUploadMayHaveArrivedOnlyIfItsLastByteLeft(t *testing.T) {
	// A message is written as its length, and then its content.
	for connection, want := range map[breaking]bool{0: false, 1: false, 2: true} {
		stream, err := pb.NewFileServiceClient(connection, "http://worker").Write(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		u := upload{content: strings.NewReader("short")}
		if sentLast, err := u.send(stream, new(pb.WriteRequest)); sentLast != want || err != nil {
			t.Errorf("after %d reads: %t, %v", connection, sentLast, err)
		}
	}
}
