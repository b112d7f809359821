package browser

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// anyCommand is the ledger's method for a command that is no capability's action.
const anyCommand = "command"

// members are those of a JSON object. Chromium is sent what was made of them, so it cannot read a name otherwise.
type members map[string]json.RawMessage

// A command is a client's.
type command struct {
	id              int64
	session, method string
	params          members
}

func refuse(format string, args ...any) *capability.Denial {
	return &capability.Denial{Code: CodeCommandRefused, Reason: fmt.Sprintf(format, args...)}
}

func parseCommand(data []byte) (c command, denial *capability.Denial) {
	var envelope members
	wellFormed := utf8.Valid(data) && json.Unmarshal(data, &envelope) == nil && envelope["id"] != nil && envelope["method"] != nil
	fields := object{"id": &c.id, "sessionId": &c.session, "method": &c.method, "params": &c.params}
	for name, value := range envelope {
		wellFormed = wellFormed && fields[name] != nil && json.Unmarshal(value, fields[name]) == nil
	}
	if !wellFormed {
		return c, &capability.Denial{Code: CodeMalformed, Reason: "a message is a JSON object with an id and a method, and perhaps a sessionId and params"}
	}
	if c.params == nil {
		c.params = members{}
	}
	return c, nil
}

// param returns a parameter, and leaves it spelled as it was read: as the zero value if it has another type.
func param[T any](c command, name string) T {
	value := decode[T](c.params[name])
	if c.params[name] != nil {
		c.params[name] = encode(value)
	}
	return value
}

// onCommand answers a command, or passes it on.
func (cl *client) onCommand(c command) {
	if c.session == "" {
		c.session = cl.root
	}
	answer := func(m message) {
		cl.deliver(message{ID: &c.id, Session: c.session, Result: m.Result, Error: m.Error})
	}
	cl.mu.Lock()
	s := cl.sessions[c.session]
	t := cl.tabWithLocked(s.target)
	if t != nil && s.client == cl {
		cl.latest = t
	}
	cl.mu.Unlock()
	if s.client != cl {
		answer(message{Error: errNoSession})
		return
	}
	var denial *capability.Denial
	if a := cl.check(c, s); a.action != "" {
		denial = cl.permit(cl.holder, t, a)
	}
	switch {
	case denial != nil:
		answer(message{Error: &failure{Code: serverError, Message: explain(denial)}})
	case c.method == "Browser.setDownloadBehavior":
		cl.downloadsTo.Store(new(param[string](c, "downloadPath")))
		answer(message{Result: encode(object{})})
	case c.method == "Target.createBrowserContext":
		answer(cl.createContext(c))
	default:
		cl.unanswered.Add(1)
		if _, err := cl.send(cl.life, c.session, c.method, c.params, func(m message) { cl.unanswered.Add(-1); answer(m) }); err != nil {
			answer(message{Error: &failure{Code: serverError, Message: "Writ: " + err.Error()}})
		}
	}
}

// check returns the zero attempt for a command that may pass unrecorded. It may change the parameters.
func (cl *client) check(c command, s session) attempt {
	denial := c.checkMethod(s.target == "")
	if denial == nil && cl.unanswered.Load() >= maxUnanswered {
		denial = overLimit(maxUnanswered, "commands that wait for an answer")
	}
	if denial != nil {
		return attempt{action: anyCommand, denial: denial}
	}
	granted := cl.holder.granted.Load()
	switch c.method {
	case "Page.navigate", "Page.reload", "Page.navigateToHistoryEntry", "Target.createTarget":
		a := granted.checkDestination(param[string](c, "url"))
		if a.denial == nil {
			cl.noteDriven(cmp.Or(param[string](c, "frameId"), s.target))
		}
		return a
	case "Target.attachToTarget", "Target.setAutoAttach":
		if !param[bool](c, "flatten") {
			denial = refuse("%s needs flatten, since the relay cannot check a message inside another", c.method)
		}
	case "Fetch.continueRequest", "Fetch.continueWithAuth", "Fetch.failRequest", "Fetch.fulfillRequest":
		denial = cl.checkAnswer(c)
	case "Storage.clearCookies":
		if id := param[string](c, "browserContextId"); id == "" || id == cl.defaultContext {
			denial = refuse("the default context has the cookies of other steps' sites: make a new context, or close the browser")
		}
	case "Page.createIsolatedWorld":
		delete(c.params, "grantUniveralAccess") // sic. Playwright asks for it, and does without.
	case "Browser.grantPermissions":
		return granted.checkPermissions(c)
	case "Input.dispatchKeyEvent":
		if usesClipboard(c) {
			return granted.tryOnPage(capability.Clipboard, cl.pageOf(s.target))
		}
	case "Input.dispatchMouseEvent":
		if param[string](c, "button") == "middle" {
			denial = refuse("the middle button would paste what was last selected, perhaps in another step")
		}
	case "Input.dispatchDragEvent":
		if data := param[members](c, "data"); len(decode[[]any](data["files"])) > 0 {
			denial = refuse("files cannot be dragged in: set them on an input")
		}
	case "DOM.setFileInputFiles":
		return cl.stageUpload(c, granted, cl.pageOf(s.target))
	}
	if denial != nil {
		return attempt{action: anyCommand, denial: denial}
	}
	return attempt{}
}

// checkDestination refuses other schemes for good. It refuses a site early only to say why: the request is checked as it leaves.
func (g *grant) checkDestination(address string) attempt {
	if address == "" || withoutFragment(address) == blank || strings.HasPrefix(address, "data:") {
		return attempt{}
	}
	a := g.try(http.MethodGet, address, opening...)
	if !isWeb(address) {
		a.denial = refuse("a browser opens only http, https and data URLs, and about:blank")
	} else if a.denial == nil || a.denial.Needs == nil && a.denial.Code != capability.CodeForbidden {
		return attempt{}
	}
	return a
}

// tryOnPage is for an action that makes no request.
func (g *grant) tryOnPage(action, page string) attempt {
	if !isWeb(page) {
		return attempt{action: action, denial: refuse("%s is allowed only on a page that came from a site", action)}
	}
	return g.try(http.MethodGet, page, action)
}

// createContext makes one that ends with the client, and whose downloads are the relay's.
func (cl *client) createContext(c command) message {
	var made struct {
		ID string `json:"browserContextId"`
	}
	err := cl.call(cl.life, c.session, c.method, object{"disposeOnDetach": true}, &made)
	if err == nil {
		err = cl.keepDownloads(cl.life, made.ID)
	}
	if err != nil {
		return message{Error: &failure{Code: serverError, Message: err.Error()}}
	}
	return message{Result: encode(made)}
}
