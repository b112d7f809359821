package door

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/writ-sandbox/writ/internal/gate/pilot"
	"github.com/writ-sandbox/writ/internal/gate/rosbridge"
)

const (
	// An agent that does not answer a ping within pingPatience is lost.
	pingInterval = time.Second
	pingPatience = 5 * time.Second
	// Past maxUnsent an agent is cut off. Past half of it, it misses states and feedback.
	maxUnsent = 128
	// maxOversized is how much of a message is read in order to refuse it.
	maxOversized = 64 << 20
)

// agent is one connection of a holder's.
type agent struct {
	pilot   *pilot.Pilot
	working *sync.Mutex
	seat    *pilot.Seat
	ctx     context.Context
	hangUp  context.CancelFunc
	unsent  chan []byte
	// move and its goalID belong to the goroutine that reads.
	move   *pilot.Move
	goalID string

	mu            sync.Mutex
	subscriptions map[string]*subscription
}

type subscription struct {
	// name is the topic as the agent spells it.
	name string
	// every has the least time between messages that each subscriber has asked for, by its ID.
	every map[string]time.Duration
	sent  time.Time
}

func newAgent(ctx context.Context, d *Door, seat *pilot.Seat) *agent {
	a := &agent{pilot: d.pilot, working: &d.working, seat: seat, unsent: make(chan []byte, maxUnsent), subscriptions: map[string]*subscription{}}
	a.ctx, a.hangUp = context.WithCancel(ctx)
	return a
}

func (a *agent) serve(conn *websocket.Conn) {
	var routines sync.WaitGroup
	defer routines.Wait()
	defer conn.CloseNow()
	defer a.hangUp()
	defer func() { a.pilot.Stop(a.move, pilot.AgentLost) }()
	conn.SetReadLimit(maxOversized)
	routines.Go(func() { defer a.hangUp(); _ = rosbridge.Pump(a.ctx, conn, a.unsent) })
	routines.Go(func() { defer a.hangUp(); a.keepPinging(conn) })
	routines.Go(func() {
		select {
		case <-a.seat.Ended:
			a.hangUp()
		case <-a.ctx.Done():
		}
	})
	for err := error(nil); err == nil; {
		err = a.readOne(conn)
	}
}

func (a *agent) keepPinging(conn *websocket.Conn) {
	for err := error(nil); err == nil; {
		select {
		case <-time.After(pingInterval):
		case <-a.ctx.Done():
		}
		ctx, cancel := context.WithTimeout(a.ctx, pingPatience)
		err = conn.Ping(ctx)
		cancel()
	}
}

func (a *agent) readOne(conn *websocket.Conn) error {
	_, message, err := conn.Reader(a.ctx)
	if err != nil {
		return err
	}
	data, err := io.ReadAll(io.LimitReader(message, rosbridge.MaxMessage))
	more, moreErr := io.Copy(io.Discard, message)
	if err = cmp.Or(err, moreErr); err != nil {
		return err
	}
	a.working.Lock()
	defer a.working.Unlock()
	if more > 0 {
		a.refuse(rosbridge.Beginning(data), invalid("the message is larger than %d MiB", rosbridge.MaxMessage>>20))
	} else if m, err := rosbridge.Decode(data); err != nil {
		a.refuse(m, invalid("the message is not rosbridge's JSON: %.200s", err))
	} else if refusal := a.obey(m); refusal != nil {
		a.refuse(m, refusal)
	}
	return nil
}

func (a *agent) send(m rosbridge.Message) {
	select {
	case a.unsent <- rosbridge.Encode(m):
	default:
		a.hangUp()
	}
}

func (a *agent) offer(m rosbridge.Message) {
	if len(a.unsent) < maxUnsent/2 {
		a.send(m)
	}
}

func (a *agent) publish(topic string, message json.RawMessage) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := a.subscriptions[topic]
	if s == nil {
		return
	}
	for _, every := range s.every {
		if time.Since(s.sent) >= every {
			s.sent = time.Now()
			a.offer(rosbridge.Message{Op: rosbridge.Publish, Topic: s.name, Msg: message})
			return
		}
	}
}

func (a *agent) notify(format string, args ...any) {
	a.publish(Notices, rosbridge.Encode(map[string]string{"data": fmt.Sprintf(format, args...)}))
}
