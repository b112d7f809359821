package browser

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// maxDownloads is how many may be under way at once.
const maxDownloads = 16

// A download stays in the annex until it has been allowed and is whole.
type download struct {
	GUID, FrameID, URL, SuggestedFilename string
	// ended gets its last state, or that it has grown too large.
	ended chan string
}

var (
	guidForm     = regexp.MustCompile(`^[0-9a-f-]{36}$`)
	unsafeInName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[.\- ]+|[^\pL\pN._ ()-]`) })
)

func (c *chromium) keepDownloads(ctx context.Context, browserContext string) error {
	params := object{"behavior": "allowAndName", "downloadPath": transfers, "eventsEnabled": true}
	if browserContext != "" {
		params["browserContextId"] = browserContext
	}
	return c.call(ctx, "", "Browser.setDownloadBehavior", params, nil)
}

func (c *chromium) onDownload(event message) {
	if event.Method == "Browser.downloadWillBegin" {
		c.beginDownload(event)
		return
	}
	progress := decode[struct {
		GUID, State               string
		TotalBytes, ReceivedBytes float64
	}](event.Params)
	c.mu.Lock()
	d := c.downloads[progress.GUID]
	c.mu.Unlock()
	if d == nil {
		return
	}
	if max(progress.TotalBytes, progress.ReceivedBytes) > MaxDownloadBytes {
		progress.State = stateTooLarge
	}
	if progress.State != "inProgress" {
		select {
		case d.ended <- progress.State:
		default:
		}
	}
}

const (
	stateCompleted = "completed"
	stateCanceled  = "canceled"
	stateTooLarge  = "too large"
)

func (c *chromium) beginDownload(event message) {
	d, h := new(decode[download](event.Params)), c.serving.Load()
	d.ended = make(chan string, 1)
	c.mu.Lock()
	hasRoom := len(c.downloads) < maxDownloads && guidForm.MatchString(d.GUID)
	if hasRoom && h != nil {
		c.downloads[d.GUID] = d
	}
	c.mu.Unlock()
	if !hasRoom || h == nil || !h.start(func() { c.download(h, d, event) }) {
		denial := overLimit(maxDownloads, "downloads at once, or no step is driving it")
		_ = c.around.Record(attempt{action: capability.Download, denial: denial}.observation(nil)) // it is refused either way
		c.post(c.ctx, "", "Browser.cancelDownload", object{"guid": d.GUID})
	}
}

// download tells the clients that have asked for downloads of its end only when the file is in place.
func (c *chromium) download(h *holder, d *download, began message) {
	granted, t, listeners := h.granted.Load(), c.tabOf(d.FrameID), c.downloaders()
	for _, cl := range listeners {
		cl.deliver(began)
	}
	source := d.URL
	if !isWeb(source) {
		source = c.pageOf(d.FrameID) // its script has made the file
	}
	a := granted.tryOnPage(capability.Download, source)
	directory, name := destination(granted.authority.Files(), listeners, d)
	if a.denial == nil && directory == "" {
		a.denial = lacksFiles(capability.Write, "/work/downloads", "a download needs a directory that the step may write")
	}
	state := stateCanceled
	if c.permit(h, t, a) == nil {
		select {
		case state = <-d.ended:
		case <-h.ctx.Done():
			return
		case <-c.ctx.Done():
			return
		}
	}
	if state == stateCompleted || state == stateTooLarge {
		saved, err := "", errTooLarge
		if state == stateCompleted {
			saved, err = c.save(h, d, directory, name)
		}
		switch {
		case err == nil:
			c.tell(t, "info", "Writ: downloaded "+saved)
		case errors.Is(err, errTooLarge):
			a.denial = overLimit(MaxDownloadBytes, "bytes in a download")
		default:
			a.denial = refuse("the download could not be saved: %v", err)
		}
		if err != nil {
			state = stateCanceled
			c.deny(h, t, a, true)
		}
	}
	if state != stateCompleted {
		c.post(h.ctx, "", "Browser.cancelDownload", object{"guid": d.GUID})
	}
	_, _ = c.around.Annex.Files(c.name).Remove(h.ctx, &pb.Target{Path: path.Join(transfers, d.GUID)}) // or the next handover does
	c.mu.Lock()
	if h.ctx.Err() == nil {
		delete(c.downloads, d.GUID)
	}
	c.mu.Unlock()
	for _, cl := range listeners {
		cl.deliver(message{Method: "Browser.downloadProgress", Params: encode(object{"guid": d.GUID, "state": state, "totalBytes": 0, "receivedBytes": 0})})
	}
}

func (c *chromium) downloaders() (clients []*client) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, s := range c.sessions {
		if id == s.client.root && s.client.downloadsTo.Load() != nil {
			clients = append(clients, s.client)
		}
	}
	return clients
}

// destination is where a client has asked for downloads, if the step may write there. Playwright asks for a temporary
// directory, which in the sandbox is the step's own scratch. Otherwise it is the first directory that the step was granted.
func destination(rules []capability.FileRule, listeners []*client, d *download) (directory, name string) {
	first := slices.IndexFunc(rules, func(rule capability.FileRule) bool { return rule.Access == capability.AccessWrite })
	if first < 0 {
		return "", ""
	}
	for _, cl := range listeners {
		asked := path.Clean(*cl.downloadsTo.Load())
		if cl.inSandbox && (capability.AccessTo(rules, asked) == capability.AccessWrite || strings.HasPrefix(asked, "/tmp/")) {
			return asked, d.GUID
		}
	}
	name = unsafeInName().ReplaceAllString(strings.ToValidUTF8(d.SuggestedFilename[max(len(d.SuggestedFilename)-200, 0):], ""), "_")
	if directory = rules[first].Path; directory == "/" {
		directory = "/work"
	}
	return directory, cmp.Or(name, "download")
}

// save replaces no file.
func (c *chromium) save(h *holder, d *download, directory, name string) (string, error) {
	const maxNamesakes = 1000
	files, saved := c.around.Sandbox.Files(h.step), path.Join(directory, name)
	for n := 1; n <= maxNamesakes; n++ {
		// What the scratch lacks is refused rather than missing.
		if _, err := files.Stat(h.ctx, &pb.Target{Path: saved}); connect.CodeOf(err) == connect.CodeNotFound || connect.CodeOf(err) == connect.CodePermissionDenied {
			return saved, copyFile(h.ctx, c.around.Annex.Files(c.name), path.Join(transfers, d.GUID), files, saved, new(MaxDownloadBytes))
		} else if err != nil {
			return "", err
		}
		saved = path.Join(directory, fmt.Sprintf("%s (%d)%s", strings.TrimSuffix(name, path.Ext(name)), n, path.Ext(name)))
	}
	return "", fmt.Errorf("%s has %d files of its name", directory, maxNamesakes)
}
