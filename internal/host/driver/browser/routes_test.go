package browser

import (
	"fmt"
	"io"
	"testing"
)

func routing(t *testing.T) *client {
	c, h, conn := played(t, nil)
	go io.Copy(io.Discard, conn) //nolint:errcheck // it ends with the pipe
	c.defaultContext = "default"
	return &client{chromium: c, holder: h, unread: make(chan []byte, maxUnread)}
}

func (cl *client) pause(id, url string) {
	cl.onEvent(message{Session: "page", Method: "Fetch.requestPaused", Params: encode(object{
		"requestId": id, "resourceType": "Document", "request": object{"method": "GET", "url": url},
	})})
}

// passes also returns the parameters as Chromium would get them.
func (cl *client) passes(method, params string) (members, bool) {
	c := command{session: "page", method: method, params: decode[members]([]byte(params))}
	return c.params, cl.check(c, session{cl, "tab"}).denial == nil
}

func TestAClientAnswersOnlyRequestsThatItWasShown(t *testing.T) {
	cl := routing(t)
	for _, method := range []string{"Fetch.continueRequest", "Fetch.continueWithAuth", "Fetch.failRequest", "Fetch.fulfillRequest"} {
		cl.pause("shown", "https://shop.test/")
		cl.pause("hidden", "https://other.test/")
		for i, id := range []string{"shown", "shown", "hidden", "guessed"} {
			if _, passed := cl.passes(method, `{"requestId": "`+id+`"}`); passed != (i == 0) {
				t.Errorf("%s, answer %d, of the %s request: passed is %v", method, i, id, passed)
			}
		}
	}
	for i := range maxShown + 1 {
		cl.shown.add("page", fmt.Sprint(i))
	}
	if cl.shown.take("page", "0") || !cl.shown.take("page", "1") {
		t.Error("the oldest request, and no other, should have been forgotten")
	}
}

func TestAClientChangesNoCookies(t *testing.T) {
	cl := routing(t)
	cl.pause("1", "https://shop.test/")
	for _, refused := range [][2]string{
		{"Fetch.fulfillRequest", `{"requestId": "1", "responsePhrase": "OK\r\nSet-Cookie: a=1"}`},
		{"Fetch.fulfillRequest", `{"requestId": "1", "responseHeaders": [{"name": "A", "value": "\u0000Set-Cookie: a=1"}]}`},
		{"Fetch.fulfillRequest", `{"requestId": "1", "binaryResponseHeaders": ""}`},
		{"Storage.clearCookies", `{}`},
		{"Storage.clearCookies", `{"browserContextId": "default"}`},
	} {
		if _, passed := cl.passes(refused[0], refused[1]); passed {
			t.Errorf("%s passed", refused)
		}
	}
	if _, passed := cl.passes("Storage.clearCookies", `{"browserContextId": "own"}`); !passed {
		t.Error("it could not clear its own context")
	}
	params, passed := cl.passes("Fetch.fulfillRequest", `{"requestId": "1", "responseHeaders": [{"name": "set-COOKIE", "value": "a=1"}, {"name": "A", "value": "b"}]}`)
	if got := string(params["responseHeaders"]); !passed || got != `[{"name":"A","value":"b"}]` {
		t.Errorf("passed is %v, with the headers %s", passed, got)
	}
}
