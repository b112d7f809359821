package relay_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

// through makes a call by way of a relay, and returns every byte of the answer.
func through(t *testing.T, trusted bool, next http.HandlerFunc) string {
	t.Helper()
	behind := httptest.NewServer(next)
	defer behind.Close()
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("tcp", behind.Listener.Addr().String())
	}}
	defer transport.CloseIdleConnections()
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		relay.Forward(w, r, relay.Hop{Transport: transport, Header: http.Header{"Writ-Step": {"checked"}}, Trusted: trusted})
	}))
	defer front.Close()
	conn, err := net.Dial("tcp", front.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, err = io.WriteString(conn, "POST /call HTTP/1.1\r\nHost: front.test\r\nConnection: close\r\nTE: trailers\r\nContent-Type: application/proto\r\n"+
		"Writ-Grant: token\r\nWrit-Step: claimed\r\nAuthorization: key\r\nContent-Length: 0\r\n\r\n")
	if err != nil {
		t.Fatal(err)
	}
	answer, err := io.ReadAll(conn)
	if err != nil {
		t.Fatal(err)
	}
	return string(answer)
}

func TestW5AGuestCannotGiveAVerdict(t *testing.T) {
	const verdict, refresh = "Writ-Verdict", "refresh-route"
	for name, around := range map[string]func(w http.ResponseWriter, body func()){
		"in a header": func(w http.ResponseWriter, body func()) {
			w.Header().Set(verdict, refresh)
			body()
		},
		"in an interim answer": func(w http.ResponseWriter, body func()) {
			w.Header().Set(verdict, refresh)
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Del(verdict)
			body()
		},
		"in a trailer": func(w http.ResponseWriter, body func()) {
			w.Header().Set("Trailer", verdict)
			body()
			w.Header().Set(verdict, refresh)
		},
		"in an unannounced trailer": func(w http.ResponseWriter, body func()) {
			body()
			w.Header().Set(http.TrailerPrefix+verdict, refresh)
		},
	} {
		t.Run(name, func(t *testing.T) {
			answer := through(t, false, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "application/proto")
				around(w, func() {
					_, _ = io.WriteString(w, "message")
					_ = http.NewResponseController(w).Flush()
				})
			})
			if !strings.HasPrefix(answer, "HTTP/1.1 200 ") || !strings.Contains(answer, "application/proto") ||
				!strings.Contains(answer, "message") || strings.Contains(answer, verdict) {
				t.Fatalf("the caller received %q", answer)
			}
		})
	}
}

func TestW5AHostsVerdictPassesAndNothingWithIt(t *testing.T) {
	for want, verdict := range map[string]error{"refresh-route": identity.ErrRefreshRoute, "deny": identity.ErrDeny} {
		answer := through(t, true, func(w http.ResponseWriter, _ *http.Request) {
			guard.Refuse(w, verdict)
			_, _ = io.WriteString(w, "detail")
		})
		if !strings.Contains(answer, "Writ-Verdict: "+want+"\r\n") || strings.Contains(answer, "detail") {
			t.Errorf("%v: the caller received %q", verdict, answer)
		}
	}
}

func TestW5ABrokenHopIsNoVerdict(t *testing.T) {
	answer := through(t, true, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	if !strings.HasPrefix(answer, "HTTP/1.1 503 ") || strings.Contains(answer, "Writ-Verdict") {
		t.Fatalf("the caller received %q", answer)
	}
}

func TestTheCallersHeadersDoNotReachTheNextHop(t *testing.T) {
	var got http.Header
	through(t, false, func(_ http.ResponseWriter, r *http.Request) { got = r.Header })
	got.Del("Content-Length")
	if want := (http.Header{"Accept-Encoding": {"identity"}, "Content-Type": {"application/proto"}, "Writ-Step": {"checked"}}); !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
