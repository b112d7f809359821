//go:build clients && linux

// Package desktop_test drives real apps on a sandbox's desktop. test/desktop/run installs them.
package desktop_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/testbed"
)

const (
	patience   = time.Minute
	everything = "screenshot,pointer,keyboard,clipboard,launch"
)

var server *testbed.Server

func TestMain(m *testing.M) {
	if _, err := os.Stat("/usr/local/sbin/spy"); err != nil {
		log.Fatal("run these tests with test/desktop/run, which adds their apps to the base template")
	}
	dir, err := os.MkdirTemp("", "writ-desktop-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	server = testbed.NewServer(os.Getenv("WRIT_TEST_BIN"), dir)
	if err := server.Start(); err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := server.Stop(); err != nil {
		log.Print(err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(30 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never: ", what)
		}
	}
}

// desk is a sandbox whose terminals can report to the test.
type desk struct {
	client.Sandbox
	reports chan string
}

func newDesk(t *testing.T) desk {
	t.Parallel()
	d := desk{reports: make(chan string, 8)}
	listener := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		d.reports <- strings.TrimSpace(string(body))
	}))
	t.Cleanup(listener.Close)
	policy := strings.ToLower(t.Name())
	_, err := server.Admin.PutPolicy(t.Context(), policy, fmt.Appendf(nil, `{
		scope: [{type: desktop, actions: [%s], apps: ["*"]}, {type: http, host: report.test, methods: [POST], paths: [/]}],
		forbid: [{type: desktop, apps: [xeyes]}], budget: {max_ttl: 10m}, upstreams: {report.test: {origin: %q}}}`, everything, listener.URL))
	must(t, err)
	d.Sandbox, err = server.Admin.CreateSandbox(t.Context(), client.SandboxRequest{Policy: policy})
	must(t, err)
	t.Cleanup(func() { must(t, server.Admin.DeleteSandbox(context.Background(), d.ID)) })
	return d
}

type step struct {
	desk
	t  *testing.T
	id string
}

// step takes capabilities as --allow does, but for the word desktop. It ends with the test at the latest.
func (d desk) step(t *testing.T, allow ...string) step {
	t.Helper()
	request := client.StepRequest{Step: "test", TTLSeconds: 600, Capabilities: make([]client.Capability, len(allow))}
	for i, text := range allow {
		if !strings.HasPrefix(text, "POST") {
			text = "desktop " + text
		}
		parsed, err := capability.ParseAllow(text)
		must(t, err)
		encoded, err := json.Marshal(parsed)
		must(t, errors.Join(err, json.Unmarshal(encoded, &request.Capabilities[i])))
	}
	opened, err := server.Admin.OpenStep(t.Context(), d.ID, request)
	must(t, err)
	s := step{d, t, opened.ID}
	t.Cleanup(s.close)
	return s
}

func (s step) close() {
	if _, err := server.Admin.CloseStep(context.Background(), s.id); err != nil && client.ErrorCode(err) != "step_ended" {
		s.t.Error(err)
	}
}

// try takes actions as YAML.
func (s step) try(format string, args ...any) (client.DesktopResult, error) {
	return server.Admin.Act(s.t.Context(), s.ID, s.id, strings.NewReader(fmt.Sprintf(format, args...)))
}

func (s step) do(format string, args ...any) client.DesktopResult {
	s.t.Helper()
	result, err := s.try(format, args...)
	must(s.t, err)
	return result
}

func (s step) fails(code, format string, args ...any) *client.Error {
	s.t.Helper()
	_, err := s.try(format, args...)
	problem, ok := errors.AsType[*client.Error](err)
	if !ok || problem.Code != code {
		s.t.Fatalf("%.200s: got %v, wanted %s", fmt.Sprintf(format, args...), err, code)
	}
	return problem
}

func (s step) launch(app string) client.Window {
	s.t.Helper()
	if len(s.do(`{action: launch, app: %s}`, app).Windows) == 0 { // on a very busy machine
		eventually(s.t, app+" has a window", func() bool {
			_, err := s.try(`[{action: wait, duration: 1}, {action: focus, app: %s}]`, app)
			return err == nil
		})
	}
	return s.window(app)
}

func (s step) window(app string) client.Window {
	s.t.Helper()
	windows := s.do(`{action: windows}`).Windows
	at := slices.IndexFunc(windows, func(w client.Window) bool { return w.App == app && w.Title != "" })
	if at < 0 {
		s.t.Fatalf("%s is not among %v", app, windows)
	}
	return windows[at]
}

// shell types a command into the terminal that has the focus, and returns its output.
func (s step) shell(command string) string {
	s.t.Helper()
	s.do(`{action: type, text: %q}`, "("+command+") 2>&1 | curl -s --data-binary @- report.test\n")
	return s.report()
}

func (s step) report() string {
	s.t.Helper()
	select {
	case output := <-s.reports:
		return output
	case <-time.After(patience):
		s.t.Fatal("the terminal did not report")
		return ""
	}
}

// input is what one of the apps red and green has got.
type input struct{ down, up, pressed, released, state int }

func (s step) inputOf(app string) (got input) {
	s.t.Helper()
	_, err := fmt.Sscan(s.window(app).Title, &got.down, &got.up, &got.pressed, &got.released, &got.state)
	must(s.t, err)
	return got
}

func (s step) awaitInput(app string, wanted input) {
	s.t.Helper()
	var got input
	defer func() {
		if got != wanted {
			s.t.Logf("%s got %+v, wanted %+v", app, got, wanted)
		}
	}()
	eventually(s.t, app+"'s input", func() bool { got = s.inputOf(app); return got == wanted })
}

var red, green, black = color.RGBA{0xff, 0, 0, 0xff}, color.RGBA{0, 0xff, 0, 0xff}, color.RGBA{0, 0, 0, 0xff}

func (s step) picture(format string, args ...any) image.Image {
	s.t.Helper()
	picture, err := png.Decode(bytes.NewReader(s.do(format, args...).Screenshot))
	must(s.t, err)
	return picture
}

// extent returns the least rectangle that has all pixels near a colour.
func extent(picture image.Image, wanted color.RGBA) (all image.Rectangle) {
	near := func(a, b uint8) bool { return max(a, b)-min(a, b) < 16 }
	for y := range picture.Bounds().Dy() {
		for x := range picture.Bounds().Dx() {
			if c, _ := color.RGBAModel.Convert(picture.At(x, y)).(color.RGBA); near(c.R, wanted.R) && near(c.G, wanted.G) && near(c.B, wanted.B) {
				all = all.Union(image.Rect(x, y, x+1, y+1))
			}
		}
	}
	return all
}

// entries closes the step, and returns its uses and denials.
func (s step) entries() []ledger.Entry {
	s.close()
	return s.recorded()
}

func (s step) hasRecorded(names ...string) bool {
	return slices.ContainsFunc(s.recorded(), func(e ledger.Entry) bool { return slices.Contains(names, e.Tool) })
}

func (s step) ledger() []byte {
	s.t.Helper()
	export, err := server.Admin.Ledger(s.t.Context(), s.Run)
	must(s.t, err)
	defer export.Close()
	all, err := io.ReadAll(export)
	must(s.t, err)
	return all
}

func (s step) recorded() (entries []ledger.Entry) {
	s.t.Helper()
	for lines := json.NewDecoder(bytes.NewReader(s.ledger())); lines.More(); {
		var entry ledger.Entry
		must(s.t, lines.Decode(&entry))
		if entry.Step == s.id && (entry.Kind == ledger.Use || entry.Kind == ledger.Denial) {
			entries = append(entries, entry)
		}
	}
	return entries
}

func summary(entries []ledger.Entry) string {
	var lines []string
	for _, e := range entries {
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprint(e.Kind, " ", e.Method, " ", e.App, " ", e.Tool)), " "))
	}
	return strings.Join(slices.Compact(lines), "; ")
}

func equal[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s: got %+v, wanted %+v", what, got, wanted)
	}
}

func needs(problem *client.Error) string {
	if len(problem.Needs) == 0 {
		return ""
	}
	return fmt.Sprint(problem.Needs[0].Actions, problem.Needs[0].Apps)
}
