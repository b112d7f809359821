package driver_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/host/driver"
)

// fake answers with its holder, and notes what a release finds still running.
type fake struct {
	*driver.Seat
	step             string
	online           bool
	request          context.Context
	runningAtRelease bool
	denials          []ledger.Observation
}

func (f *fake) Hold(step string, _ capability.Authority) { f.step = step }
func (f *fake) IsOnline(string) bool                     { return f.online }

func (f *fake) Witness(context.Context, ledger.Action) ledger.Evidence {
	return ledger.Evidence{Screenshot: []byte(f.step)}
}

func (f *fake) Release(context.Context) error {
	f.runningAtRelease = f.request != nil && f.request.Err() == nil
	return nil
}

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if f.request = r.Context(); r.URL.Path == "/wait" {
		<-r.Context().Done()
	}
	fmt.Fprint(w, f.step, " ", driver.Command(r.Context()))
}

func heldBy(t *testing.T, step string) *fake {
	f := &fake{}
	f.Seat = driver.NewSeat(capability.Browser, func(driver.Surroundings) driver.Driver { return f }, driver.Surroundings{
		Record: func(seen ledger.Observation) error { f.denials = append(f.denials, seen); return nil },
	})
	want(t, f.Take(t.Context(), step, capability.Authority{}), nil)
	return f
}

func want[T comparable](t *testing.T, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("got %v, want %v", got, wanted)
	}
}

func (f *fake) dial(t *testing.T, step string) net.Conn {
	near, far := net.Pipe()
	go f.Serve(t.Context(), step, "curl", far)
	return near
}

// get returns the body, or "closed".
func get(conn net.Conn, path string) string {
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: browser.writ\r\n\r\n", path)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return "closed"
	}
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func TestC11OnlyTheHolderReachesADriver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := heldBy(t, "first")
		for _, step := range []string{"second", ""} {
			want(t, strings.Contains(get(f.dial(t, step), "/"), "in no step that holds the browser"), true)
		}
		want(t, len(f.denials), 2)

		// Nor can others use up the holder's connections.
		for range driver.MaxConnections {
			f.dial(t, "second")
		}
		synctest.Wait()
		want(t, get(f.dial(t, "second"), "/"), "closed")
		want(t, get(f.dial(t, "first"), "/"), "first curl")
		f.Cut("first")
	})
}

func TestC11OneStepAtATimeHoldsADriver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := heldBy(t, "first")
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		want(t, f.Take(impatient, "second", capability.Authority{}) != nil, true)
		want(t, f.Leave(t.Context(), "second"), nil)
		f.Narrow("second", capability.Authority{})
		want(t, f.step, "first")

		taken := make(chan error)
		go func() { taken <- f.Take(t.Context(), "third", capability.Authority{}) }()
		want(t, f.Leave(t.Context(), "first"), nil)
		want(t, <-taken, nil)
		want(t, f.step, "third")
	})
}

func TestC2AHoldersConnectionsEndBeforeTheRelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := heldBy(t, "first")
		idle, busy := f.dial(t, "first"), f.dial(t, "first")
		fmt.Fprint(busy, "GET /wait HTTP/1.1\r\nHost: browser.writ\r\n\r\n")
		synctest.Wait()
		want(t, f.Leave(t.Context(), "first"), nil)
		want(t, f.runningAtRelease, false)
		want(t, get(idle, "/"), "closed")
		want(t, strings.Contains(get(f.dial(t, "first"), "/"), "in no step that holds"), true)
	})
}

func TestAWatcherSaysWhenItsAnnexIsTheHolders(t *testing.T) {
	f := heldBy(t, "first")
	online := func() string { step, _ := f.Online(); return step }
	want(t, online(), "")
	f.online = true
	want(t, online(), "first")
	want(t, string(f.Seat.Witness("first", ledger.Action{}).Screenshot), "first")
	want(t, string(f.Seat.Witness("earlier", ledger.Action{}).Screenshot), "")
	f.Cut("first")
	_, isOnline := f.Online()
	want(t, isOnline, false)
}
