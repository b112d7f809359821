package browser

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

type historyEntry struct {
	ID                  int
	URL, TransitionType string
}

type history struct {
	CurrentIndex int
	Entries      []historyEntry
}

// restorable is empty for a tab that has had frames, whose documents would come back unchecked.
func (c *chromium) restorable(ctx context.Context, t *tab) (past history) {
	err := c.call(ctx, t.session, "Page.getNavigationHistory", nil, &past)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil || t.hadFrames {
		return history{}
	}
	if t.showsDenial {
		past.CurrentIndex--
	}
	return past
}

// park leaves a page that can be loaded anew, since all that the step gains is at the page's own host. Its forms' values stay in the history.
func (c *chromium) park(ctx context.Context, t *tab, granted *grant, gains []string) bool {
	past := c.restorable(ctx, t)
	if past.CurrentIndex < 0 || past.CurrentIndex >= len(past.Entries) {
		return false
	}
	entry := past.Entries[past.CurrentIndex]
	request, err := requestOf("GET", entry.URL)
	if err != nil || entry.TransitionType == "form_submit" || !slices.Equal(gains, []string{request.Host}) {
		return false
	}
	// Script can put any URL of its site in the history, for the next step to load.
	if !granted.mayOpen(entry.URL) || !c.previous.granted.Load().mayOpen(entry.URL) {
		return false
	}
	// Leaving by script keeps the tab in its process, which notes the values before it reports having left.
	c.post(ctx, t.session, "Runtime.evaluate", object{"expression": fmt.Sprintf("location.href = %q", blank), "userGesture": true})
	t.parkedAt = entry
	return await(ctx, func() bool { return c.pageOf(t.id) == blank }) == nil
}

// unpark goes back, unless the page changed its entry as it left. No script may be running.
func (c *chromium) unpark(ctx context.Context, t *tab) error {
	entry := t.parkedAt
	t.parkedAt = historyEntry{}
	if entry.URL == "" || !slices.Contains(c.restorable(ctx, t).Entries, entry) {
		return c.call(ctx, t.session, "Page.navigate", object{"url": blank}, nil)
	}
	return cmp.Or(c.call(ctx, t.session, "Page.navigateToHistoryEntry", object{"entryId": entry.ID}, nil), await(ctx, func() bool { return c.pageOf(t.id) != blank }))
}
