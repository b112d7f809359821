package browser

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writ-sandbox/writ/internal/host/driver"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const startPatience = 2 * time.Minute

// A chromium is one start of the program, in a scope of its own that has its profile.
type chromium struct {
	*pipe
	around driver.Surroundings
	camera *camera
	// name is that of its scope, its command and its socket.
	name string
	// serving is whom its pages act for. While it is nil, they are denied everything.
	serving atomic.Pointer[holder]
	// The browser's turn guards these. previous is the last to have been served, and defaultContext the one whose tabs outlive it.
	previous       *holder
	defaultContext string

	mu sync.Mutex
	// watched has the relay's own sessions, and sessions its clients'.
	watched   map[string]*tab
	sessions  map[string]session
	latest    *tab
	downloads map[string]*download
}

func newChromium(around driver.Surroundings, camera *camera) *chromium {
	return &chromium{
		pipe: newPipe(), around: around, camera: camera, name: "browser" + strings.ToLower(rand.Text()),
		watched: map[string]*tab{}, sessions: map[string]session{}, downloads: map[string]*download{},
	}
}

// launch returns when Chromium has a tab, and sends no request that it has not been told to.
func (b *Browser) launch(h *holder, c *chromium) error {
	ctx, cancel := context.WithTimeout(h.ctx, startPatience)
	defer cancel()
	if !b.furnished {
		if err := furnish(ctx, b.around); err != nil {
			return fmt.Errorf("write its settings: %w", err)
		}
		b.furnished = true
	}
	if err := c.start(ctx); err != nil {
		return err
	}
	var first *tab
	err := c.call(ctx, "", "Fetch.enable", object{"patterns": interceptedRequests()}, nil)
	if err == nil {
		err = cmp.Or(c.keepDownloads(ctx, ""), c.call(ctx, "", "Target.setAutoAttach", autoAttach("page"), nil))
	}
	if err == nil {
		first, err = c.openBlankTab(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w: %s", err, c.lastWords(ctx))
	}
	c.defaultContext = first.context
	c.serving.Store(h)
	return nil
}

// furnish writes as root, in a scope that no browser runs in.
func furnish(ctx context.Context, around driver.Surroundings) error {
	scope := "settings" + strings.ToLower(rand.Text())
	_, err := around.Annex.Scopes().OpenScope(ctx, &pb.OpenScopeRequest{Step: scope, Root: true, Files: []*pb.FileRule{{Path: "/etc", Read: true, Write: true}}})
	for name, content := range Files(around.RootCertificate) {
		if err == nil {
			err = writeFile(ctx, around.Annex.Files(scope), &pb.Target{Path: name, User: "root"}, bytes.NewReader(content))
		}
	}
	_, closeErr := around.Annex.Scopes().CloseScope(ctx, &pb.CloseScopeRequest{Step: scope})
	return cmp.Or(err, closeErr)
}

// start joins the pipe to an abstract socket, since a page could reach a TCP port.
func (c *chromium) start(ctx context.Context) error {
	if _, err := c.around.Annex.Scopes().OpenScope(ctx, &pb.OpenScopeRequest{Step: c.name}); err != nil {
		return err
	}
	argv := slices.Concat([]string{layout.BinDir + "/" + layout.PipeTool, c.name, programs, "--remote-debugging-pipe"}, Arguments)
	if err := c.run(ctx, &pb.RunRequest{Command: c.name, Argv: argv, Env: Environment, Background: true}); err != nil {
		return err
	}
	// Cancelling is the only way to stop a dial, and the connection must outlive ctx.
	defer context.AfterFunc(ctx, func() { c.fail(ctx.Err()) })()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		if conn, err := c.around.Annex.Dial(c.ctx, c.name); err == nil {
			c.serve(conn, c.dispatch)
			return nil
		}
		listed, err := c.around.Annex.Commands(c.name).ListCommands(ctx, &pb.ListCommandsRequest{})
		if err != nil {
			return err
		}
		if slices.ContainsFunc(listed.GetCommands(), func(i *pb.CommandInfo) bool { return i.GetCommand() == c.name && i.GetExit() != nil }) {
			return errors.New(c.lastWords(ctx))
		}
		time.Sleep(pause)
	}
}

// run returns when a command has ended or, in the background, begun.
func (c *chromium) run(ctx context.Context, request *pb.RunRequest) error {
	events, err := c.around.Annex.Commands(c.name).Run(ctx, request)
	if err != nil {
		return err
	}
	defer events.Close()
	for events.Receive() && events.Msg().GetExit() == nil { //nolint:revive // the condition reads
	}
	return events.Err()
}

// lastWords returns the end of what a Chromium that has failed printed.
func (c *chromium) lastWords(ctx context.Context) string {
	const kept = 400
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	var said []byte
	if events, err := c.around.Annex.Commands(c.name).Attach(ctx, &pb.AttachRequest{Command: c.name}); err == nil {
		defer events.Close()
		for events.Receive() {
			said = append(said, events.Msg().GetOutput().GetData()...)
			said = said[max(len(said)-kept, 0):]
		}
	}
	return strings.TrimPrefix(strings.TrimSpace(string(said)), layout.PipeTool+": ")
}

func (c *chromium) signal(ctx context.Context, name string) error {
	_, err := c.around.Annex.Commands(c.name).Signal(ctx, &pb.SignalRequest{Command: c.name, Signal: name})
	return err
}

func (c *chromium) kill(ctx context.Context) error {
	c.fail(errGone)
	_, err := c.around.Annex.Scopes().CloseScope(ctx, &pb.CloseScopeRequest{Step: c.name})
	return err
}

// dispatch takes Chromium's events in order. It never waits for an answer.
func (c *chromium) dispatch(event message) {
	c.mu.Lock()
	t, s := c.watched[event.Session], c.sessions[event.Session]
	c.mu.Unlock()
	switch {
	case s.client != nil:
		s.client.onEvent(event)
	case event.Session == "" && event.Method == "Fetch.requestPaused":
		c.onRequest(event)
	case event.Session == "" && strings.HasPrefix(event.Method, "Browser.download"):
		c.onDownload(event)
	case event.Session == "" || t != nil:
		c.onPageEvent(t, event)
	}
}
