package rosbridge

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

const (
	// linkSilence is how long a controller may say or take nothing before it is dialled again.
	linkSilence = 5 * time.Second
	redialPause = 100 * time.Millisecond
	maxUnsent   = 64
)

// direct takes no proxy from the environment, which would lie between a stop and the arm.
var direct = &http.Client{Transport: &http.Transport{}}

// Listener is told of a link's messages, and of each loss of its connection, by one goroutine.
type Listener interface {
	Hear(Message)
	Lose(reason error)
}

// Link is the connection to a controller's rosbridge.
type Link struct {
	URL    string
	Topics []string
	// Client may be nil.
	Client *http.Client

	// unsent is nil while there is no connection.
	unsent atomic.Pointer[chan []byte]
	// calls has a channel for each service call that waits, by its ID.
	calls sync.Map
}

// NewID returns one that no earlier gate has used.
func NewID() json.RawMessage { return Encode("writ:" + rand.Text()) }

// Run keeps the link connected until ctx ends.
func (l *Link) Run(ctx context.Context, listener Listener) {
	for ctx.Err() == nil {
		listener.Lose(l.converse(ctx, listener))
		select {
		case <-time.After(redialPause):
		case <-ctx.Done():
		}
	}
}

func (l *Link) converse(ctx context.Context, listener Listener) error {
	var writing sync.WaitGroup
	defer writing.Wait()
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	silence := time.AfterFunc(linkSilence, func() { hangUp(errors.New("it has gone silent")) })
	defer silence.Stop()
	conn, _, err := websocket.Dial(ctx, l.URL, &websocket.DialOptions{HTTPClient: cmp.Or(l.Client, direct)})
	if err != nil {
		return err
	}
	defer conn.CloseNow()
	conn.SetReadLimit(MaxMessage)
	unsent := make(chan []byte, maxUnsent)
	writing.Go(func() { hangUp(Pump(ctx, conn, unsent)) })
	l.unsent.Store(&unsent)
	defer l.unsent.Store(nil)
	for _, topic := range l.Topics {
		l.Send(Encode(Message{Op: Subscribe, Topic: topic}))
	}
	for {
		_, data, err := conn.Read(ctx)
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		silence.Reset(linkSilence)
		m, _ := Decode(data) // what is missing from a state makes it stale
		if waiting, found := l.calls.LoadAndDelete(string(m.ID)); found {
			waiting.(chan Message) <- m
		} else {
			listener.Hear(m)
		}
	}
}

// Pump writes messages until one cannot be written in time, or ctx ends.
func Pump(ctx context.Context, conn *websocket.Conn, unsent <-chan []byte) (err error) {
	for err == nil {
		select {
		case data := <-unsent:
			writing, cancel := context.WithTimeout(ctx, linkSilence)
			err = conn.Write(writing, websocket.MessageText, data)
			cancel()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// Send never waits. It reports whether the message is on its way.
func (l *Link) Send(data []byte) bool {
	if unsent := l.unsent.Load(); unsent != nil {
		select {
		case *unsent <- data:
			return true
		default:
		}
	}
	return false
}

// Call fails if the service does, or if its response has success and that is false.
func (l *Link) Call(ctx context.Context, service string, request any) error {
	ctx, cancel := context.WithTimeout(ctx, linkSilence)
	defer cancel()
	id, answer := NewID(), make(chan Message, 1)
	l.calls.Store(string(id), answer)
	defer l.calls.Delete(string(id))
	if !l.Send(Encode(Message{Op: CallService, ID: id, Service: service, Args: Encode(request)})) {
		return errors.New("it is not connected")
	}
	select {
	case m := <-answer:
		response := struct{ Success bool }{true}
		if json.Unmarshal(m.Values, &response) != nil || m.Result == nil || !*m.Result || !response.Success {
			return fmt.Errorf("%s answered %.200s", service, m.Values)
		}
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%s did not answer", service)
	}
}
