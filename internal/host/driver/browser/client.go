package browser

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/host/driver"
)

// Limits for the clients of one step.
const (
	MaxClients      = 8
	MaxCommandBytes = 16 << 20
	// The rest are for each client.
	maxUnanswered  = 4096
	maxUnread      = 16384
	maxUnreadBytes = 2 * maxEventBytes
)

var errSlowClient = errors.New("the client does not read what the browser sends")

// A client is one WebSocket, with an attachment to the browser of its own.
type client struct {
	*chromium
	holder *holder
	// root stands in for the session that commands which name none are for.
	root      string
	inSandbox bool
	// life ends with the connection.
	life   context.Context
	hangUp context.CancelCauseFunc

	unread                  chan []byte
	unreadBytes, unanswered atomic.Int64
	shown                   shownRequests
	// downloadsTo is where it has asked for downloads to be put, if it has.
	downloadsTo atomic.Pointer[string]
}

// A session is a client's attachment to a target, or to the browser if that is "".
type session struct {
	client *client
	target string
}

func (b *Browser) serveClient(h *holder, w http.ResponseWriter, r *http.Request) {
	leave := h.enter(h.clients)
	if leave == nil {
		driver.WriteProblem(w, http.StatusTooManyRequests, overLimit(MaxClients, "clients"))
		return
	}
	defer leave()
	command := driver.Command(r.Context())
	h.command.Store(&command)
	cl := &client{holder: h, inSandbox: command != "", unread: make(chan []byte, maxUnread)}
	cl.life, cl.hangUp = context.WithCancelCause(r.Context())
	defer cl.hangUp(nil)
	var err error
	if cl.chromium, err = b.prepare(h); err == nil {
		err = cl.attach()
	}
	if err != nil {
		driver.WriteProblem(w, http.StatusServiceUnavailable, &capability.Denial{Code: CodeUnavailable, Reason: "the browser did not start: " + clip(err.Error())})
		return
	}
	defer cl.detach()
	if conn, err := websocket.Accept(w, r, nil); err == nil {
		defer conn.CloseNow()
		conn.SetReadLimit(MaxCommandBytes)
		go cl.write(conn)
		cl.read(conn)
	}
}

func (cl *client) attach() error {
	var attached attachment
	if err := cl.call(cl.holder.ctx, "", "Target.attachToBrowserTarget", nil, &attached); err != nil {
		return err
	}
	cl.mu.Lock()
	defer cl.mu.Unlock()
	cl.root, cl.sessions[attached.SessionID] = attached.SessionID, session{client: cl}
	return nil
}

// detach ends the client's contexts, scripts, routes, permissions and emulation. At a step's end, freeze does.
func (cl *client) detach() {
	if _, err := cl.send(cl.holder.ctx, "", "Target.detachFromTarget", object{"sessionId": cl.root}, nil); err != nil {
		return
	}
	var own []string
	cl.mu.Lock()
	for id, s := range cl.sessions {
		if s.client == cl {
			own = append(own, id)
		}
	}
	cl.mu.Unlock()
	for _, id := range own {
		cl.detached(id)
	}
	if !cl.hasClients() {
		for _, t := range cl.tabs() {
			cl.post(cl.holder.ctx, t.session, "Page.handleJavaScriptDialog", object{"accept": false})
		}
	}
}

func (c *chromium) hasClients() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.sessions) > 0
}

// read ends the connection at a message that cannot be answered.
func (cl *client) read(conn *websocket.Conn) {
	for {
		_, data, err := conn.Read(cl.life)
		denial := &capability.Denial{Code: CodeLimitExceeded, Reason: fmt.Sprintf("a message is at most %d MiB", MaxCommandBytes>>20)}
		if err == nil {
			var command command
			if command, denial = parseCommand(data); denial == nil {
				cl.onCommand(command)
				continue
			}
		} else if !errors.Is(err, websocket.ErrMessageTooBig) {
			return
		}
		cl.deny(cl.holder, nil, attempt{action: anyCommand, denial: denial}, false)
		_ = conn.Close(websocket.StatusPolicyViolation, denial.Reason) // it may be closed already
		return
	}
}

func (cl *client) write(conn *websocket.Conn) {
	defer cl.hangUp(nil)
	for {
		select {
		case data := <-cl.unread:
			if cl.unreadBytes.Add(-int64(len(data))); conn.Write(cl.life, websocket.MessageText, data) != nil {
				return
			}
		case <-cl.ctx.Done():
			cl.sayGoodbye(conn, context.Cause(cl.ctx).Error())
			return
		case <-cl.life.Done():
			return
		}
	}
}

// sayGoodbye gives the reason that the browser has ended to each command that waits, and to the connection.
func (cl *client) sayGoodbye(conn *websocket.Conn, reason string) {
	const maxCloseReason = 120
	ctx, cancel := context.WithTimeout(cl.life, 5*time.Second)
	defer cancel()
	cl.abandon(func(string) bool { return true }, &failure{Code: serverError, Message: "Writ: " + reason})
	for len(cl.unread) > 0 && conn.Write(ctx, websocket.MessageText, <-cl.unread) == nil { //nolint:revive // the condition writes
	}
	_ = conn.Close(websocket.StatusInternalError, reason[:min(len(reason), maxCloseReason)]) // the client may have gone
}

// deliver never waits, so that one client cannot stall the relay.
func (cl *client) deliver(m message) {
	if m.Session == cl.root {
		m.Session = ""
	}
	data := encode(m)
	if cl.unreadBytes.Add(int64(len(data))) <= maxUnreadBytes {
		select {
		case cl.unread <- data:
			return
		default:
		}
	}
	cl.hangUp(errSlowClient)
}
