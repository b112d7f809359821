package browser

import (
	"bufio"
	"testing"
)

func TestOnlyAPageThatBothStepsMayOpenIsLoadedAnew(t *testing.T) {
	const pricing, order = "https://shop.test/pricing", "https://shop.test/order"
	for name, tc := range map[string]struct {
		before, after     string
		framed, comesBack bool
	}{
		"as it was":           {before: pricing, after: pricing, comesBack: true},
		"pushed":              {before: order, after: order},
		"replaced as it left": {before: pricing, after: order},
		"with a frame":        {before: pricing, after: pricing, framed: true},
	} {
		c, h, conn := played(t, nil)
		earlier := authority(t, "browser navigate shop.test/pricing")
		c.previous = &holder{}
		c.previous.granted.Store(&grant{earlier, earlier.PrepareBrowser()})
		page := &tab{id: "tab", session: "own", frames: map[string]*frame{}}
		c.watched[page.session] = page
		if page.load(page.id, pricing); tc.framed {
			page.load("frame", "data:,")
		}
		go func() {
			say := func(m message) { _, _ = conn.Write(append(encode(m), 0)) }
			arrive := func(url string) {
				say(message{Session: page.session, Method: "Page.frameNavigated", Params: encode(object{"frame": object{"id": page.id, "url": url}})})
			}
			for from, url := bufio.NewReader(conn), tc.before; ; {
				data, err := from.ReadBytes(0)
				if err != nil {
					return
				}
				m := decode[message](data[:len(data)-1])
				switch m.Method {
				case "Runtime.evaluate":
					url = tc.after
					arrive(blank)
				case "Page.navigateToHistoryEntry":
					arrive(url)
				}
				say(message{ID: m.ID, Result: encode(history{Entries: []historyEntry{{ID: 1, URL: url}}})})
			}
		}()
		isKept := c.park(t.Context(), page, h.granted.Load(), []string{"shop.test"})
		if err := c.unpark(t.Context(), page); err != nil {
			t.Fatal(err)
		}
		if cameBack := isKept && c.pageOf(page.id) != blank; cameBack != tc.comesBack {
			t.Errorf("%s: it came back is %v", name, cameBack)
		}
	}
}
