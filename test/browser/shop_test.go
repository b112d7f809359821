//go:build clients && linux

package browser_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"github.com/coder/websocket"
)

const pricingPage = `<!doctype html><title>Pricing</title><h1>Widget: $12</h1>
<form method=post action=/order/form><input name=quantity aria-label=Quantity><button>Order</button></form>
<form method=post action=/order/file enctype=multipart/form-data><input type=file name=file><button>Send</button></form>
<a href=/terms.txt>Terms</a>`

// A site serves every host of the tests, and remembers what it received.
type site struct {
	*httptest.Server
	mu       sync.Mutex
	requests []received
}

type received struct{ line, cookies, body string }

func newShop() *site {
	s := &site{}
	s.Server = httptest.NewTLSServer(s)
	return s
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	s.requests = append(s.requests, received{r.Method + " " + r.Host + r.URL.RequestURI(), r.Header.Get("Cookie"), string(body)})
	s.mu.Unlock()
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Access-Control-Allow-Headers", "*")
	w.Header().Set("Content-Type", "text/html")
	switch path := r.URL.Path; {
	case r.Header.Get("Upgrade") == "websocket":
		if conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true}); err == nil {
			conn.CloseNow()
		}
	case path == "/pricing":
		fmt.Fprint(w, pricingPage)
	case path == "/account":
		w.Header()["Set-Cookie"] = []string{login, "cart=1", "token=hidden; HttpOnly"}
	case path == "/terms.txt":
		w.Header().Set("Content-Disposition", `attachment; filename="terms.txt"`)
		fmt.Fprint(w, "No refunds")
	case strings.HasSuffix(path, ".js"):
		w.Header().Set("Content-Type", "text/javascript")
		w.Header().Set("Cache-Control", "max-age=600")
		fmt.Fprint(w, r.URL.Query().Get("code"))
	case strings.HasPrefix(path, "/redirect/"):
		http.Redirect(w, r, strings.Replace(path, "/redirect/", "/order/", 1), http.StatusTemporaryRedirect)
	default:
		fmt.Fprint(w, "<!doctype html><title>Page</title><p>This is ", r.Host, path, r.URL.Query().Get("html"))
	}
}

func (s *site) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = nil
}

// got returns the requests whose line has a text.
func (s *site) got(text string) []received {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.requests), func(r received) bool { return !strings.Contains(r.line, text) })
}
