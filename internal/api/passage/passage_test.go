package passage

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// A caller may be told to close its connection. One that is not told so must be able to use it again.
func TestAnEarlyAnswerDoesNotSpoilTheNextRequest(t *testing.T) {
	door := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, guest := net.Pipe()
		defer guest.Close()
		go func() {
			if _, err := http.ReadRequest(bufio.NewReader(guest)); err == nil {
				_, _ = io.WriteString(guest, "HTTP/1.1 413 No\r\nContent-Length: 2\r\n\r\nno") // the test sees a failure
			}
		}()
		forward(w, r, conn, "", false, func(w http.ResponseWriter, err error) { http.Error(w, err.Error(), http.StatusBadGateway) })
	}))
	defer door.Close()
	caller, err := net.Dial("tcp", door.Listener.Addr().String())
	if err != nil || caller.SetDeadline(time.Now().Add(30*time.Second)) != nil {
		t.Fatal(err)
	}
	defer caller.Close()
	answers := bufio.NewReader(caller)
	send := func(body string) (isReusable bool) {
		t.Helper()
		go fmt.Fprintf(caller, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", len(body), body) // the door need not read it all
		answer, err := http.ReadResponse(answers, nil)
		if err != nil || answer.StatusCode != http.StatusRequestEntityTooLarge || answer.Body.Close() != nil {
			t.Fatalf("got %+v, %v", answer, err)
		}
		return !answer.Close
	}
	if !send("") {
		t.Error("a request with no body ends the connection")
	}
	if send(strings.Repeat("x", 1<<20)) {
		send("")
	}
}
