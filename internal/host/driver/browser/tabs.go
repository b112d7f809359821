package browser

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	blank = "about:blank"
	// maxSessions bounds the tabs and frames that are watched, and those that clients are attached to.
	maxSessions = 2048
	// maxRemembered is how many frames and documents of one tab are known.
	maxRemembered = 256
	maxURLBytes   = 16 << 10
)

var errTooManySessions = fmt.Errorf("the browser had over %d tabs, frames and workers, and was ended", maxSessions)

// A tab is a page with its frames, as the relay's own sessions show it. Its chromium's lock guards all but its names.
type tab struct {
	id, session, context string
	url                  string
	// shown has every document that it has loaded since the top one, unless overflowed is set.
	shown      []string
	overflowed bool
	// showsDenial is set if the top document is the relay's.
	showsDenial bool
	frames      map[string]*frame
	// hadFrames stays set, since its history keeps what they showed.
	hadFrames bool
	// parkedAt is the entry of its history to go back to. It belongs to a handover.
	parkedAt historyEntry
}

type frame struct {
	// requested is where it last set out for, and isForm whether by submitting one.
	requested string
	isForm    bool
	// isDriven is set from a client's command to navigate until the request.
	isDriven bool
	// denied is the URL for which it was last given a denial's page.
	denied string
}

type targetInfo struct{ TargetID, Type, URL, BrowserContextID string }

type attachment struct {
	SessionID  string
	TargetInfo targetInfo
}

func autoAttach(kind string) object {
	return object{"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": []object{{"type": kind}}}
}

// frame returns one that is not remembered if the tab has too many.
func (t *tab) frame(id string) *frame {
	t.hadFrames = t.hadFrames || id != t.id
	if t.frames[id] == nil && (len(t.frames) >= maxRemembered || len(id) > maxURLBytes) {
		return &frame{}
	}
	if t.frames[id] == nil {
		t.frames[id] = &frame{}
	}
	return t.frames[id]
}

func (t *tab) load(frameID, url string) {
	f := t.frame(frameID)
	isDenial := f.denied != "" && f.denied == url
	if f.denied, f.isDriven = "", false; frameID == t.id {
		t.url, t.showsDenial, t.shown, t.overflowed, t.frames = url[:min(len(url), maxURLBytes)], isDenial, nil, false, map[string]*frame{t.id: f}
	}
	switch {
	case isDenial, !isWeb(url), slices.Contains(t.shown, url):
	case len(t.shown) >= maxRemembered || len(url) > maxURLBytes:
		t.overflowed = true
	default:
		t.shown = append(t.shown, url)
	}
}

// onPageEvent takes the events of a tab's own sessions or, with no tab, of the browser.
func (c *chromium) onPageEvent(t *tab, event message) {
	switch event.Method {
	case "Target.attachedToTarget":
		c.watch(t, decode[attachment](event.Params))
	case "Target.detachedFromTarget":
		c.detached(decode[attachment](event.Params).SessionID)
	case "Page.javascriptDialogOpening":
		// With nobody to answer it, it would stop the page for good.
		if !c.hasClients() {
			c.post(c.ctx, event.Session, "Page.handleJavaScriptDialog", object{"accept": decode[struct{ Type string }](event.Params).Type == "beforeunload"})
		}
	case "Page.frameAttached", "Page.frameRequestedNavigation", "Page.frameNavigated":
		p := decode[struct {
			FrameID, Reason, URL string
			Frame                struct{ ID, URL string }
		}](event.Params)
		c.mu.Lock()
		defer c.mu.Unlock()
		if t != nil && p.Frame.ID != "" {
			t.load(p.Frame.ID, p.Frame.URL)
		} else if t != nil {
			f := t.frame(p.FrameID)
			f.isDriven = false
			f.requested, f.isForm = withoutFragment(p.URL[:min(len(p.URL), maxURLBytes)]), p.Reason == "formSubmissionGet"
		}
	}
}

// watch sees a new tab, or a frame of one that has a process of its own, before any of its script runs.
func (c *chromium) watch(t *tab, a attachment) {
	if a.TargetInfo.Type == "browser" {
		return
	}
	if t == nil {
		t = &tab{id: a.TargetInfo.TargetID, session: a.SessionID, context: a.TargetInfo.BrowserContextID, url: blank, frames: map[string]*frame{}}
	}
	c.mu.Lock()
	c.watched[a.SessionID] = t
	t.frame(a.TargetInfo.TargetID)
	count := len(c.watched)
	c.mu.Unlock()
	if count > maxSessions {
		c.fail(errTooManySessions)
	}
	c.post(c.ctx, a.SessionID, "Page.enable", nil)
	c.post(c.ctx, a.SessionID, "Target.setAutoAttach", autoAttach("iframe"))
	c.post(c.ctx, a.SessionID, "Runtime.runIfWaitingForDebugger", nil)
}

// detached forgets a session and, if that is a tab's own, those of its frames.
func (c *chromium) detached(id string) {
	c.mu.Lock()
	if t := c.watched[id]; t != nil && t.session == id {
		for other, watched := range c.watched {
			if watched == t {
				delete(c.watched, other)
			}
		}
	}
	delete(c.watched, id)
	delete(c.sessions, id)
	c.mu.Unlock()
	c.forget(id)
}

func (c *chromium) tabs() (all []*tab) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for session, t := range c.watched {
		if t.session == session {
			all = append(all, t)
		}
	}
	return all
}

// tabOf returns the tab that has a frame, or else the one that a client used last. It may be nil.
func (c *chromium) tabOf(frameID string) *tab {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.tabWithLocked(frameID); t != nil {
		return t
	}
	return c.latest
}

func (c *chromium) tabWithLocked(frameID string) *tab {
	for _, t := range c.watched {
		if t.frames[frameID] != nil {
			return t
		}
	}
	return nil
}

// pageOf returns the URL of the top document over a frame, or "" if the frame is unknown.
func (c *chromium) pageOf(frameID string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.tabWithLocked(frameID); t != nil {
		return t.url
	}
	return ""
}

func (c *chromium) openBlankTab(ctx context.Context) (*tab, error) {
	var made struct{ TargetID string }
	if err := c.call(ctx, "", "Target.createTarget", object{"url": blank}, &made); err != nil {
		return nil, err
	}
	for _, t := range c.tabs() {
		if t.id == made.TargetID {
			// The answer shows that its process has been told to report to the relay, which a new one then does too.
			return t, c.call(ctx, t.session, "Page.getFrameTree", nil, nil)
		}
	}
	return nil, errors.New("the browser did not report its new tab")
}

// await asks again, a little later each time.
func await(ctx context.Context, holds func() bool) error {
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 50*time.Millisecond) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
	return nil
}
