package browser

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	handoverPatience = time.Minute
	// pagePatience is how long a page may take to answer before it counts as hung.
	pagePatience = 5 * time.Second
)

// freeze ends all that the step's clients had set up, and stops Chromium's processes. It waits for no page.
func (c *chromium) freeze(ctx context.Context) error {
	c.mu.Lock()
	downloads, sessions := c.downloads, c.sessions
	c.downloads, c.sessions = map[string]*download{}, map[string]session{}
	c.mu.Unlock()
	for guid := range downloads {
		c.post(ctx, "", "Browser.cancelDownload", object{"guid": guid})
	}
	for id, s := range sessions {
		if c.forget(id); id == s.client.root {
			c.post(ctx, "", "Target.detachFromTarget", object{"sessionId": id})
		}
	}
	// The answer shows that the detaching has been done. A signal fails too if ctx has ended.
	return cmp.Or(c.call(ctx, "", "Browser.getVersion", nil, nil), c.signal(ctx, "STOP"))
}

// handOver lets a step have the pages that it may see. No script that ran before goes on with more authority than it had.
func (c *chromium) handOver(h *holder) (err error) {
	ctx, cancel := context.WithTimeout(h.ctx, handoverPatience)
	defer cancel()
	defer func() {
		if err != nil {
			c.fail(err)
		}
	}()
	granted := h.granted.Load()
	gains, loses := granted.authority.BrowserGains(c.previous.granted.Load().authority), len(c.previous.initial.BrowserGains(granted.authority)) > 0
	if len(gains) == 0 && !loses {
		c.serving.Store(h)
	}
	if err := c.signal(ctx, "CONT"); err != nil {
		return err
	}
	_, _ = c.around.Annex.Files(c.name).Remove(ctx, &pb.Target{Path: transfers, Recursive: true}) // there may be none, and no client can name them
	kept, err := c.keepTabs(ctx, func(ctx context.Context, t *tab) bool {
		c.post(ctx, t.session, "Page.handleJavaScriptDialog", object{"accept": false})
		if len(gains) > 0 {
			return c.park(ctx, t, granted, gains)
		}
		return (!loses || c.mayShow(granted, t)) && c.call(ctx, t.session, "Page.getFrameTree", nil, nil) == nil
	})
	if err == nil && loses {
		err = c.call(ctx, kept[0].session, "Network.clearBrowserCache", nil, nil)
	}
	if err == nil && len(gains) > 0 {
		err = c.restartPages(ctx, h, kept)
	} else if err == nil {
		c.serving.Store(h) // a step with less, only now that the tabs which it may not see are closed
	}
	for _, t := range kept {
		if err == nil && loses {
			err = c.call(ctx, t.session, "Page.resetNavigationHistory", nil, nil)
		}
	}
	if err == nil && granted.has(capability.Clipboard) {
		err = c.emptyClipboard(ctx)
	}
	return err
}

// keepTabs closes all but those that it is told to keep, and leaves at least one.
func (c *chromium) keepTabs(ctx context.Context, keep func(context.Context, *tab) bool) (kept []*tab, err error) {
	all := c.tabs()
	verdicts := make([]bool, len(all))
	var asking errgroup.Group
	for i, t := range all {
		asking.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, pagePatience)
			defer cancel()
			verdicts[i] = t.context == c.defaultContext && keep(ctx, t)
			return nil
		})
	}
	_ = asking.Wait() // none fails
	for i, t := range all {
		if verdicts[i] {
			kept = append(kept, t)
		}
	}
	// Chromium drops its session cookies with its last tab.
	if len(kept) == 0 {
		t, err := c.openBlankTab(ctx)
		if err != nil {
			return nil, err
		}
		kept = append(kept, t)
	}
	// A page may open others as it goes.
	closing := map[*tab]bool{}
	return kept, await(ctx, func() bool {
		others := slices.DeleteFunc(c.tabs(), func(t *tab) bool { return slices.Contains(kept, t) })
		for _, t := range others {
			if !closing[t] {
				closing[t] = true
				c.post(ctx, "", "Target.closeTarget", object{"targetId": t.id})
			}
		}
		return len(others) == 0
	})
}

// mayShow is false for a page that script has written, since that may hold anything.
func (c *chromium) mayShow(granted *grant, t *tab) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return isWeb(t.url) && !t.overflowed && !t.showsDenial && !slices.ContainsFunc(t.shown, func(url string) bool { return !granted.mayOpen(url) })
}

// restartPages kills every process that has run a page's script, and only then goes online and back to the parked pages.
func (c *chromium) restartPages(ctx context.Context, h *holder, kept []*tab) error {
	old, err := c.renderers(ctx)
	if err == nil && len(old) > 0 {
		err = c.run(ctx, &pb.RunRequest{Command: rand.Text(), Argv: append([]string{"sh", "-c", `kill -s KILL "$@"`, "sh"}, old...)})
	}
	if err != nil {
		return err
	}
	if err := await(ctx, func() bool {
		now, err := c.renderers(ctx)
		return err == nil && !slices.ContainsFunc(now, func(pid string) bool { return slices.Contains(old, pid) })
	}); err != nil {
		return err
	}
	c.serving.Store(h)
	for _, t := range kept {
		err = cmp.Or(err, c.unpark(ctx, t))
	}
	return err
}

func (c *chromium) renderers(ctx context.Context) (pids []string, err error) {
	var listed struct {
		ProcessInfo []struct {
			Type string
			ID   uint32
		}
	}
	err = c.call(ctx, "", "SystemInfo.getProcessInfo", nil, &listed)
	for _, process := range listed.ProcessInfo {
		if process.Type == "renderer" && process.ID > 1 {
			pids = append(pids, fmt.Sprint(process.ID))
		}
	}
	return pids, err
}

// emptyClipboard copies nothing from a tab of its own.
func (c *chromium) emptyClipboard(ctx context.Context) error {
	const script = `document.oncopy = e => { e.clipboardData.setData("text/plain", ""); e.preventDefault() }; document.execCommand("copy")`
	t, err := c.openBlankTab(ctx)
	if err != nil {
		return err
	}
	var copied struct{ Result struct{ Value bool } }
	err = c.call(ctx, t.session, "Runtime.evaluate", object{"expression": script, "userGesture": true}, &copied)
	if err == nil && !copied.Result.Value {
		err = errors.New("the clipboard could not be emptied")
	}
	c.post(ctx, "", "Target.closeTarget", object{"targetId": t.id})
	return cmp.Or(err, await(ctx, func() bool { return !slices.Contains(c.tabs(), t) }))
}
