package browser

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"image"
	"image/jpeg"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/host/driver"
)

// The tests with a real Chromium are in test/browser. These are for what that cannot be made to do.

func authority(t *testing.T, flags ...string) (a capability.Authority) {
	for _, flag := range flags {
		c, err := capability.ParseAllow(flag)
		if err != nil {
			t.Fatal(err)
		}
		a.Allow = append(a.Allow, c)
	}
	return a
}

// played returns a chromium whose program is played by the test, at the other end of the pipe.
func played(t *testing.T, record func(ledger.Observation) error) (*chromium, *holder, net.Conn) {
	b := New(driver.Surroundings{Record: record}).(*Browser)
	b.Hold("step", authority(t, "browser navigate shop.test"))
	c := newChromium(b.around, b.camera)
	near, far := net.Pipe()
	c.serve(near, c.dispatch)
	t.Cleanup(func() { c.fail(nil) })
	return c, b.holder.Load(), far
}

func verdictOn(conn net.Conn, params string) string {
	_, _ = io.WriteString(conn, `{"method": "Fetch.requestPaused", "params": `+params+"}\x00")
	verdict, _ := bufio.NewReader(conn).ReadBytes(0)
	return decode[message](bytes.TrimSuffix(verdict, []byte{0})).Method
}

func TestARequestFailsClosed(t *testing.T) {
	const allowed = `{"requestId": "1", "resourceType": "Document", "request": {"method": "GET", "url": "https://shop.test/"}}`
	var unrecorded error
	c, h, conn := played(t, func(ledger.Observation) error { return unrecorded })
	want := func(when, params, verdict string) {
		if got := verdictOn(conn, params); got != verdict {
			t.Errorf("%s: got %s, want %s", when, got, verdict)
		}
	}
	want("between steps", allowed, "Fetch.failRequest")
	c.serving.Store(h)
	want("in the step", allowed, "Fetch.continueRequest")
	want("in another shape", `{"requestId": "1", "request": []}`, "Fetch.fulfillRequest")
	want("with a body that is not shown", strings.Replace(allowed, `"method"`, `"hasPostData": true, "method"`, 1), "Fetch.fulfillRequest")
	unrecorded = errors.New("the journal is full")
	want("with no ledger", allowed, "Fetch.failRequest")
}

func TestABrowserThatBreaksTheProtocolIsEnded(t *testing.T) {
	for reason, output := range map[string]io.Reader{
		"malformed":   strings.NewReader("{\x00"),
		"over 32 MiB": io.LimitReader(letters{}, 2*maxEventBytes),
		"crashed":     strings.NewReader(`{"id": 1`),
	} {
		c, _, conn := played(t, nil)
		_, _ = io.Copy(conn, output)
		conn.Close()
		if <-c.ctx.Done(); !strings.Contains(context.Cause(c.ctx).Error(), reason) {
			t.Errorf("it ended with %q, want %q", context.Cause(c.ctx), reason)
		}
	}
}

type letters struct{}

func (letters) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte("x"), len(p))), nil }

func TestAScreenshotFitsItsEntry(t *testing.T) {
	noise := image.NewGray(image.Rect(0, 0, 1280, 800))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	var large bytes.Buffer
	_ = jpeg.Encode(&large, noise, nil)
	small := shrink(large.Bytes())
	if _, err := jpeg.Decode(bytes.NewReader(small)); err != nil || len(small) > ledger.MaxScreenshot || large.Len() <= ledger.MaxScreenshot {
		t.Errorf("%d bytes became %d: %v", large.Len(), len(small), err)
	}
	if shrink([]byte("<svg onload=alert(1)>")) != nil {
		t.Error("what is no JPEG was kept")
	}
}

func TestWhatAStepGainsOverAnEarlierOne(t *testing.T) {
	earlier := authority(t, "browser navigate shop.test other.test/a", "write /work")
	for flag, want := range map[string]string{
		"browser navigate shop.test/pricing":                         "",
		"browser navigate,submit shop.test/order":                    "shop.test",
		"browser clipboard shop.test":                                "shop.test",
		"browser navigate shop.test other.test":                      "other.test",
		`browser navigate shop.test subresources=["*.cdn.test/a/*"]`: "*.cdn.test",
	} {
		if got := strings.Join(authority(t, flag, "root").BrowserGains(earlier), " "); got != want {
			t.Errorf("%s gains %q, want %q", flag, got, want)
		}
	}
}

func TestOtherFilesForDownloadsAndAWiderScopeAreGains(t *testing.T) {
	within := func(flags ...string) capability.Authority {
		a := authority(t, "browser navigate shop.test other.test")
		a.Within = new(authority(t, flags...).Allow)
		return a
	}
	const download, shop = "browser download shop.test", "browser navigate shop.test"
	for name, c := range map[string]struct {
		earlier, later capability.Authority
		want           string
	}{
		"the same files":  {authority(t, download, "write /work/a"), authority(t, download, "write /work/a"), ""},
		"other files":     {authority(t, download, "write /work/a"), authority(t, download, "write /work/b"), "*"},
		"the same scope":  {within(shop), within(shop), ""},
		"a smaller scope": {within(shop), within(shop + "/a"), ""},
		"a wider scope":   {within(shop), within(shop + " other.test"), "other.test"},
		"no scope":        {within(shop), authority(t, shop+" other.test"), "other.test"},
	} {
		if got := strings.Join(c.later.BrowserGains(c.earlier), " "); got != c.want {
			t.Errorf("%s gains %q, want %q", name, got, c.want)
		}
	}
}

func TestMarkupDoesNotGrowAMessage(t *testing.T) {
	params := `{"cookie":"` + strings.Repeat("<&>", 100) + `"}`
	if got := encode(message{Params: []byte(params)}); string(got) != `{"params":`+params+"}" {
		t.Errorf("it became %d bytes", len(got))
	}
}
