package browser

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// drivable are the kinds of target that a client may be attached to. The others are Chromium's own pages, which have its privileges.
var drivable = []string{"browser", "tab", "page", "iframe", "worker", "shared_worker"}

var ownPage = regexp.MustCompile(`^(chrome|chrome-untrusted|chrome-extension|devtools):`)

// onEvent passes on what Chromium says in one of the client's sessions.
func (cl *client) onEvent(event message) {
	switch event.Method {
	case "Target.attachedToTarget":
		if !cl.adopt(event.Session, decode[attachment](event.Params)) {
			return
		}
	case "Target.detachedFromTarget":
		// Clients expect to hear this before their commands fail.
		defer cl.detached(decode[attachment](event.Params).SessionID)
	case "Fetch.requestPaused":
		// A client that answered these itself would make up a page of another site, or a service worker. The relay's turn comes next.
		p := decode[paused](event.Params)
		if p.isServiceWorker() || p.isDocument() && !cl.holder.granted.Load().mayOpen(p.Request.URL) {
			cl.post(cl.ctx, event.Session, "Fetch.continueRequest", object{"requestId": p.RequestID})
			return
		}
		cl.shown.add(event.Session, p.RequestID)
	case "Fetch.authRequired":
		cl.shown.add(event.Session, decode[paused](event.Params).RequestID)
	}
	if domain, _, _ := strings.Cut(event.Method, "."); domain == "Network" || domain == "Fetch" {
		event.Params = withoutCookies(event.Params)
	}
	cl.deliver(event)
}

// adopt gives the client a new session, or ends that.
func (cl *client) adopt(parent string, a attachment) bool {
	if !slices.Contains(drivable, a.TargetInfo.Type) || ownPage.MatchString(a.TargetInfo.URL) {
		cl.post(cl.ctx, parent, "Target.detachFromTarget", object{"sessionId": a.SessionID})
		return false
	}
	s := session{cl, a.TargetInfo.TargetID}
	if a.TargetInfo.Type == "browser" {
		s.target = ""
	}
	cl.mu.Lock()
	defer cl.mu.Unlock()
	if cl.sessions[a.SessionID] = s; len(cl.sessions) > maxSessions {
		cl.fail(errTooManySessions)
	}
	return true
}

// withoutCookies keeps from a client the cookies that no page could read: those with HttpOnly, and those of other sites.
func withoutCookies(params json.RawMessage) json.RawMessage {
	if !bytes.Contains(bytes.ToLower(params), []byte("cookie")) {
		return params
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(params))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // it has been parsed once
	return encode(dropCookies(value))
}

func isCookieHeader(name any) bool {
	text, _ := name.(string)
	return strings.EqualFold(text, "cookie") || strings.EqualFold(text, "set-cookie")
}

func dropCookies(value any) any {
	switch value := value.(type) {
	case object:
		for key, member := range value {
			_, isList := member.([]any)
			switch {
			case isCookieHeader(key), key == "headersText", key == "requestHeadersText":
				delete(value, key)
			case isList && strings.HasSuffix(key, "Cookies"):
				value[key] = []any{}
			default:
				value[key] = dropCookies(member)
			}
		}
	case []any:
		return slices.DeleteFunc(value, func(item any) bool {
			header, _ := item.(object)
			return isCookieHeader(header["name"])
		})
	}
	return value
}
