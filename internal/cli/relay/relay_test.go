package relay

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/client"
)

type failingWriter struct{ err error }

func (w failingWriter) Write([]byte) (int, error) { return 0, w.err }

// A command whose streams did not arrive whole must not look like one that succeeded.
func TestBrokenStreamsFail(t *testing.T) {
	for name, c := range map[string]struct {
		stdin   io.Reader
		stdout  io.Writer
		input   string
		hangsUp bool
		want    string
	}{
		"server goes away": {strings.NewReader(""), io.Discard, "", true, "connection was lost"},
		"input is lost":    {strings.NewReader("x"), io.Discard, "unavailable", false, "send standard input"},
		"unreadable input": {iotest.ErrReader(unix.EISDIR), io.Discard, "", false, "is a directory"},
		"disk is full":     {strings.NewReader(""), failingWriter{unix.ENOSPC}, "", false, "no space"},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				send := json.NewEncoder(w).Encode
				if strings.HasSuffix(r.URL.Path, "/stream") {
					_ = send(client.CommandEvent{Started: &client.Command{ID: "c"}})
					_ = send(client.CommandEvent{Output: &client.Output{Data: []byte("x")}})
					if _ = http.NewResponseController(w).Flush(); !c.hangsUp {
						<-r.Context().Done()
					}
				} else if c.input != "" {
					w.WriteHeader(http.StatusServiceUnavailable)
					_ = send(client.Error{Code: c.input})
				}
			}))
			defer server.Close()
			ctx, signals := CatchSignals(t.Context())
			defer signals.Release()
			r := Relay{Client: client.New(server.URL, "key"), Sandbox: "s", Stdin: c.stdin, Stdout: c.stdout, Signals: signals}
			if _, err := r.Run(ctx, client.ExecRequest{}); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestCommandThatWritesOnToAClosedPipeIsAbandoned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, signalled := outlet{to: failingWriter{unix.EPIPE}}, 0
		write := func() error { return o.write([]byte("x"), func() { signalled++ }) }
		if err := errors.Join(write(), write()); err != nil {
			t.Errorf("within the grace: %v", err)
		}
		time.Sleep(2 * pipeGrace)
		if err := write(); !errors.Is(err, abandoned{unix.SIGPIPE}) || signalled != 1 {
			t.Errorf("got %v after %d signals", err, signalled)
		}
	})
}

func TestEscapeKeyMustComeInARow(t *testing.T) {
	for typed, escapes := range map[string]bool{"\x03\x03\x03": false, "\x1d\x1dx\x1d": false, "x\x1d\x1d\x1d": true} {
		passed, err := io.ReadAll(&keyboard{from: iotest.OneByteReader(strings.NewReader(typed))})
		if (err != nil) != escapes || !escapes && string(passed) != typed {
			t.Errorf("%q: got %q, %v", typed, passed, err)
		}
	}
}
