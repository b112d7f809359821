package browser

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
)

// maxEventBytes bounds a message of Chromium's, such as a screenshot or a request's body. Downloads do not come this way.
const maxEventBytes = 32 << 20

var errGone = errors.New("the browser has crashed or was closed; the next connection starts a fresh one")

// A message is a command, an answer or an event of the Chrome DevTools Protocol.
type message struct {
	ID      *int64          `json:"id,omitempty"`
	Session string          `json:"sessionId,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *failure        `json:"error,omitempty"`
}

type failure struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// serverError is the protocol's code for a failure that has no other.
const serverError = -32000

var errNoSession = &failure{Code: -32001, Message: "Session with given id not found."}

func (f *failure) Error() string { return clip(f.Message) }

type object = map[string]any

// encode is for values that cannot fail to be encoded. Escaping HTML would let a page make a message six times as large.
func encode(value any) json.RawMessage {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSuffix(data.Bytes(), []byte("\n"))
}

// decode leaves zero what Chromium has sent in another shape, which allows nothing.
func decode[T any](data json.RawMessage) (value T) {
	_ = json.Unmarshal(data, &value)
	return value
}

// A pipe carries messages to and from Chromium, each followed by a NUL. Its context ends with it.
type pipe struct {
	ctx      context.Context
	fail     context.CancelCauseFunc
	outgoing chan []byte

	calls   sync.Mutex
	lastID  int64
	waiting map[int64]waiter
}

type waiter struct {
	session string
	answer  func(message)
}

func newPipe() *pipe {
	p := &pipe{outgoing: make(chan []byte), waiting: map[int64]waiter{}}
	p.ctx, p.fail = context.WithCancelCause(context.Background())
	return p
}

func (p *pipe) serve(conn io.ReadWriteCloser, onEvent func(message)) {
	context.AfterFunc(p.ctx, func() { conn.Close() })
	go p.write(conn)
	go func() { p.fail(p.read(bufio.NewReaderSize(conn, 64<<10), onEvent)) }()
}

// write sends together what is waiting together, since each write is a trip into the guest.
func (p *pipe) write(conn io.Writer) {
	buffer := bufio.NewWriterSize(conn, 64<<10)
	for {
		var data []byte
		select {
		case data = <-p.outgoing:
		default:
			if buffer.Flush() != nil {
				p.fail(errGone)
			}
			select {
			case data = <-p.outgoing:
			case <-p.ctx.Done():
				return
			}
		}
		_, _ = buffer.Write(data) // Flush fails too
	}
}

func (p *pipe) read(from *bufio.Reader, onEvent func(message)) error {
	for {
		var data []byte
		for err := bufio.ErrBufferFull; err != nil; {
			var piece []byte
			if piece, err = from.ReadSlice(0); err != nil && !errors.Is(err, bufio.ErrBufferFull) {
				return errGone
			}
			if data = append(data, piece...); len(data) > maxEventBytes {
				return fmt.Errorf("the browser sent a message of over %d MiB, and was ended", maxEventBytes>>20)
			}
		}
		var m message
		if json.Unmarshal(data[:len(data)-1], &m) != nil {
			return errors.New("the browser sent a malformed message, and was ended")
		}
		if m.ID == nil {
			onEvent(m)
		} else if w, ok := p.take(*m.ID); ok {
			w.answer(m)
		}
	}
}

func (p *pipe) take(id int64) (waiter, bool) {
	p.calls.Lock()
	defer p.calls.Unlock()
	w, ok := p.waiting[id]
	delete(p.waiting, id)
	return w, ok
}

// send passes on a command. Unless it is nil, answer is called at most once, in order with the events.
func (p *pipe) send(ctx context.Context, session, method string, params any, answer func(message)) (int64, error) {
	p.calls.Lock()
	p.lastID++
	id := p.lastID
	if answer != nil {
		p.waiting[id] = waiter{session, answer}
	}
	p.calls.Unlock()
	command := message{ID: &id, Session: session, Method: method}
	if params != nil {
		command.Params = encode(params)
	}
	select {
	case p.outgoing <- append(encode(command), 0):
		return id, nil
	case <-ctx.Done():
	case <-p.ctx.Done():
	}
	p.take(id)
	return id, p.cause(ctx)
}

func (p *pipe) cause(ctx context.Context) error {
	if p.ctx.Err() != nil {
		return context.Cause(p.ctx)
	}
	return ctx.Err()
}

// post is for a command whose failure leaves nothing to be done.
func (p *pipe) post(ctx context.Context, session, method string, params any) {
	_, _ = p.send(ctx, session, method, params, nil)
}

func (p *pipe) call(ctx context.Context, session, method string, params, result any) error {
	answered := make(chan message, 1)
	id, err := p.send(ctx, session, method, params, func(m message) { answered <- m })
	if err != nil {
		return err
	}
	defer p.take(id)
	select {
	case m := <-answered:
		if m.Error != nil {
			return m.Error
		}
		if result == nil {
			return nil
		}
		return json.Unmarshal(m.Result, result)
	case <-ctx.Done():
	case <-p.ctx.Done():
	}
	return p.cause(ctx)
}

// forget fails the commands of a session that has ended, which Chromium will not answer.
func (p *pipe) forget(session string) {
	p.abandon(func(other string) bool { return other == session }, errNoSession)
}

func (p *pipe) abandon(ofSession func(string) bool, why *failure) {
	var abandoned []waiter
	p.calls.Lock()
	for id, w := range p.waiting {
		if ofSession(w.session) {
			abandoned = append(abandoned, w)
			delete(p.waiting, id)
		}
	}
	p.calls.Unlock()
	for _, w := range abandoned {
		w.answer(message{Error: why})
	}
}
