package browser

import (
	"crypto/sha256"
	"slices"
	"strings"
	"sync"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// maxShown is for each client. Past it the oldest is forgotten, since nothing reports that a paused request was cancelled.
const maxShown = 4096

// shownRequests are the paused requests that a client may answer. Chromium counts their ids, so a hidden one's can be guessed.
type shownRequests struct {
	mu   sync.Mutex
	keys [][sha256.Size]byte
}

func requestKey(session, id string) [sha256.Size]byte {
	return sha256.Sum256(encode([]string{session, id}))
}

func (s *shownRequests) add(session, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys = append(s.keys[max(len(s.keys)+1-maxShown, 0):], requestKey(session, id))
}

// take forgets a request, and reports whether it had been shown.
func (s *shownRequests) take(session, id string) bool {
	key := requestKey(session, id)
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.keys)
	s.keys = slices.DeleteFunc(s.keys, func(other [sha256.Size]byte) bool { return other == key })
	return len(s.keys) < before
}

type header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// checkAnswer is for a client's answer to a paused request. It drops the cookies of a response, which may be any site's.
func (cl *client) checkAnswer(c command) *capability.Denial {
	head := []string{param[string](c, "responsePhrase")}
	if c.params["responseHeaders"] != nil {
		kept := []header{}
		for _, h := range param[[]header](c, "responseHeaders") {
			if !isCookieHeader(strings.TrimSpace(h.Name)) {
				kept, head = append(kept, h), append(head, h.Name, h.Value)
			}
		}
		c.params["responseHeaders"] = encode(kept)
	}
	if slices.ContainsFunc(head, func(text string) bool { return strings.ContainsAny(text, "\r\n\x00") }) {
		return refuse("a response's phrase and headers are one line each")
	}
	if !cl.shown.take(c.session, param[string](c, "requestId")) {
		return refuse("%s is for a request that waits for this client", c.method)
	}
	return nil
}
