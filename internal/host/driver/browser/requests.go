package browser

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// reasonPatience is how long a navigation waits to hear whether a form began it, which another process reports.
const reasonPatience = 2 * time.Second

// interceptedRequests leaves to the gateway the images, scripts, styles, fonts and media, which can only be GETs.
func interceptedRequests() (patterns []object) {
	for _, kind := range []string{"Document", "XHR", "Fetch", "EventSource", "Ping", "CSPViolationReport", "Other"} {
		patterns = append(patterns, object{"urlPattern": "*", "resourceType": kind})
	}
	return patterns
}

// A paused request waits in Chromium to be allowed. Each hop of a redirect is one.
type paused struct {
	RequestID, FrameID, ResourceType, RedirectedRequestID string
	Request                                               struct {
		URL, Method     string
		Headers         map[string]string
		HasPostData     bool
		PostDataEntries []struct{ Bytes []byte }
	}
}

func (p paused) header(name string) string {
	for key, value := range p.Request.Headers {
		if strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

func (p paused) isDocument() bool      { return p.ResourceType == "Document" }
func (p paused) isServiceWorker() bool { return p.header("Service-Worker") != "" }

// filePart begins a part of a multipart body that is a file. An input with none chosen has an empty name.
var filePart = regexp.MustCompile(`(?im)^content-disposition:.*filename\*?=(?:"[^"]|[^"])`)

// carriesFile is also true of a body that is too large for a form, or that Chromium does not show.
func (p paused) carriesFile() bool {
	var body []byte
	for _, entry := range p.Request.PostDataEntries {
		if body = append(body, entry.Bytes...); entry.Bytes == nil || len(body) > capability.MaxSubmitBytes {
			return true
		}
	}
	return p.Request.HasPostData && p.Request.PostDataEntries == nil || filePart.Match(body)
}

func isWeb(address string) bool {
	return strings.HasPrefix(address, "https://") || strings.HasPrefix(address, "http://")
}

func withoutFragment(address string) string {
	address, _, _ = strings.Cut(address, "#")
	return address
}

// requestOf takes the path as it is written, as the gateway does.
func requestOf(method, address string) (request capability.HTTPRequest, err error) {
	if !isWeb(address) {
		return request, errors.New("a browser reaches only http and https")
	}
	scheme, rest, _ := strings.Cut(withoutFragment(address), "://")
	rest, request.Query, request.HasQuery = strings.Cut(rest, "?")
	authority, path, _ := strings.Cut(rest, "/")
	site, err := url.Parse(scheme + "://" + authority)
	if err != nil {
		return request, errors.New("the URL names no valid host")
	}
	request.Method, request.Host = method, site.Hostname()
	request.Port, _ = strconv.Atoi(cmp.Or(site.Port(), map[string]string{"http": "80", "https": "443"}[scheme])) // the check refuses what is no port
	request.Path, err = capability.ParsePath("/" + path)
	return request, err
}

// opening has the actions that let a frame GET a URL. One that is to be downloaded starts as a navigation.
var opening = []string{capability.Navigate, capability.Submit, capability.Download, capability.Upload}

// An attempt is an action, and the verdict on it.
type attempt struct {
	action  string
	request capability.HTTPRequest
	denial  *capability.Denial
}

// try is allowed by any of the actions.
func (g *grant) try(method, address string, actions ...string) attempt {
	request, err := requestOf(method, address)
	if err != nil {
		return attempt{actions[0], request, &capability.Denial{Code: CodeMalformed, Reason: err.Error()}}
	}
	action, denial := g.CheckAny(request, actions...)
	return attempt{action, request, denial}
}

func (g *grant) mayOpen(address string) bool {
	return g.try(http.MethodGet, address, opening...).denial == nil
}

func (g *grant) has(action string) bool {
	return slices.ContainsFunc(g.authority.Allow, func(c capability.Capability) bool {
		return c.Type == capability.Browser && slices.Contains(c.Actions, action)
	})
}

// judge says which action a request is, and whether that is allowed.
func (g *grant) judge(p paused, byForm bool) attempt {
	method, actions := p.Request.Method, append([]string{capability.Subresource}, opening[1:]...)
	announced := p.header("Access-Control-Request-Method")
	switch {
	case method == http.MethodOptions && capability.IsReading(announced) && !p.Request.HasPostData:
		method = http.MethodGet
	case method == http.MethodOptions && announced != "" && !p.Request.HasPostData:
		actions = []string{capability.Submit, capability.Upload}
	case p.carriesFile():
		actions = []string{capability.Upload}
	case byForm || !capability.IsReading(method):
		actions = []string{capability.Submit}
	case p.isDocument():
		actions = opening
	}
	a := g.try(method, p.Request.URL, actions...)
	if p.isServiceWorker() {
		a.denial = capability.RefuseServiceWorker()
	}
	return a
}

func (c *chromium) onRequest(event message) {
	p, h := decode[paused](event.Params), c.serving.Load()
	if h != nil && h.start(func() { c.decide(h, p) }) {
		return
	}
	a := (&grant{}).judge(p, false)
	a.denial = &capability.Denial{Code: CodeNoStep, Reason: "the page is of a step that has ended"}
	if h != nil && h.ctx.Err() == nil {
		a.denial = overLimit(maxTasks, "requests being decided")
	}
	_ = c.around.Record(a.observation(nil)) // it is refused either way
	c.abort(p)
}

// abort leaves a frame as it is, where any other failure would put an error page there.
func (c *chromium) abort(p paused) {
	c.post(c.ctx, "", "Fetch.failRequest", object{"requestId": p.RequestID, "errorReason": "Aborted"})
}

func (c *chromium) decide(h *holder, p paused) {
	a := h.granted.Load().judge(p, c.isByForm(h.ctx, p))
	// The gateway's entry is enough for what a page only loads.
	isAction := p.isDocument() || !capability.IsReading(p.Request.Method)
	verdict, params := "Fetch.continueRequest", object{"requestId": p.RequestID}
	switch {
	case a.denial != nil && p.ResourceType == "Other" && a.request.Path.String() == "/favicon.ico" && !isAction:
		verdict, params["responseCode"] = "Fetch.fulfillRequest", http.StatusNoContent // Chromium's own
	case a.denial != nil:
		c.deny(h, c.tabOf(p.FrameID), a, p.isDocument())
		verdict, params = "Fetch.fulfillRequest", c.denialPage(p, a.denial)
	case isAction && c.around.Record(a.observation(h)) != nil:
		verdict, params["errorReason"] = "Fetch.failRequest", "Aborted"
	}
	if _, err := c.send(h.ctx, "", verdict, params, nil); err != nil {
		go c.abort(p)
	}
}

// isByForm knows a GET form from a link. Script can ask for the same URL in other ways, so this is no boundary.
func (c *chromium) isByForm(ctx context.Context, p paused) (isForm bool) {
	if !p.isDocument() || p.RedirectedRequestID != "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, reasonPatience)
	defer cancel()
	_ = await(ctx, func() bool { // script's going back is never reported
		c.mu.Lock()
		defer c.mu.Unlock()
		t := c.tabWithLocked(p.FrameID)
		mayBeForm := strings.Contains(p.Request.URL, "?")
		if t == nil {
			return !mayBeForm
		}
		f := t.frames[p.FrameID]
		isReported, isNewTab := f.requested == p.Request.URL, p.FrameID == t.id && t.url == blank
		if mayBeForm && !isReported && !f.isDriven && !isNewTab {
			return false
		}
		isForm, f.requested, f.isDriven = isReported && f.isForm, "", false
		return true
	})
	return isForm
}

// noteDriven spares a navigation that a client has asked for the wait for its reason.
func (c *chromium) noteDriven(frameID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.tabWithLocked(frameID); t != nil {
		t.frames[frameID].isDriven = true
	}
}

// denialPage has an origin of its own, or a client's script could read the cookies and storage of the site that was denied.
func (c *chromium) denialPage(p paused, denial *capability.Denial) object {
	c.mu.Lock()
	if t := c.tabWithLocked(p.FrameID); t != nil && p.isDocument() {
		t.frames[p.FrameID].denied = p.Request.URL[:min(len(p.Request.URL), maxURLBytes)]
	}
	c.mu.Unlock()
	var headers []object
	for name, value := range map[string]string{
		"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox allow-scripts",
		"Cache-Control": "no-store", "Writ-Denial": denial.Code,
	} {
		headers = append(headers, object{"name": name, "value": value})
	}
	return object{"requestId": p.RequestID, "responseCode": http.StatusForbidden, "responseHeaders": headers, "body": []byte(explain(denial))}
}
