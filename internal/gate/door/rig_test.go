package door_test

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/gate/door"
	"github.com/writ-sandbox/writ/internal/gate/gatetest"
	"github.com/writ-sandbox/writ/internal/gate/motion"
	"github.com/writ-sandbox/writ/internal/gate/pilot"
	"github.com/writ-sandbox/writ/internal/gate/rosbridge"
)

// pipes is a network in memory, on which time can be simulated.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (p pipes) Close() error { close(p); return nil }
func (pipes) Addr() net.Addr { return &net.UnixAddr{} }

func serve(t *testing.T, handler http.Handler) *http.Client {
	network, server := make(pipes), &http.Server{Handler: handler, BaseContext: func(net.Listener) context.Context { return t.Context() }}
	go server.Serve(network) //nolint:errcheck // it is closed
	t.Cleanup(func() { time.Sleep(time.Minute); server.Close() })
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		network <- far
		return near, nil
	}}}
}

// rig is a door and a pilot before an ideal arm, which step one holds.
type rig struct {
	*testing.T
	*pilot.Pilot
	arm                *gatetest.Controller
	client             *http.Client
	unleased, diskFull atomic.Bool

	mu      sync.Mutex
	journal []ledger.Observation
}

func simulate(t *testing.T, test func(r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, arm: gatetest.NewController(10 * time.Millisecond)}
		var front *door.Door
		r.Pilot = pilot.New(pilot.Config{
			Name: "boom", Description: gatetest.Boom(), URL: "ws://arm", Client: serve(t, r.arm), Record: r.record,
			Leased: func() bool { return !r.unleased.Load() }, Publish: func(m rosbridge.Message) { front.Publish(m) },
		})
		front = door.New(r.Pilot)
		r.client = serve(t, front)
		go r.Pilot.Run(t.Context())
		time.Sleep(100 * time.Millisecond)
		r.ok(r.hold(1, 1, time.Minute, gatetest.Envelope("boom")))
		test(r)
	})
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) expect(holds bool, format string, args ...any) {
	r.Helper()
	if !holds {
		r.Fatalf(format, args...)
	}
}

func (r *rig) record(seen ledger.Observation) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.diskFull.Load() {
		return errors.New("the disk is full")
	}
	r.journal = append(r.journal, seen)
	return nil
}

func (r *rig) recorded(kind ledger.Kind) []ledger.Observation {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.journal), func(seen ledger.Observation) bool { return seen.Kind != kind })
}

func (r *rig) hold(turn, revision int64, ttl time.Duration, c capability.Capability) error {
	envelope, err := motion.Prepare(c)
	r.ok(err)
	return r.Hold(r.Context(), pilot.Terms{
		Turn: turn, Revision: revision, Step: "step", Secret: secretOf(turn), Envelopes: []motion.Envelope{envelope}, Deadline: time.Now().Add(ttl),
	})
}

func secretOf(turn int64) string { return strings.Repeat("s", int(turn)) }

func (r *rig) dial(header http.Header) (*websocket.Conn, error) {
	conn, _, err := websocket.Dial(r.Context(), "ws://gate", &websocket.DialOptions{HTTPClient: r.client, HTTPHeader: header})
	return conn, err
}

type agent struct {
	*rig
	conn  *websocket.Conn
	heard chan rosbridge.Message
	// frozen is closed to keep it from reading.
	frozen chan struct{}
}

func (r *rig) connect(turn int64) *agent {
	r.Helper()
	conn, err := r.dial(http.Header{"Authorization": {secretOf(turn)}})
	r.ok(err)
	a := &agent{r, conn, make(chan rosbridge.Message, 10000), make(chan struct{})}
	go func() {
		defer close(a.heard)
		defer conn.CloseNow()
		for _, data, err := conn.Read(r.Context()); err == nil; _, data, err = conn.Read(r.Context()) {
			m, _ := rosbridge.Decode(data)
			select {
			case <-a.frozen:
				<-r.Context().Done()
			default:
				a.heard <- m
			}
		}
	}()
	return a
}

func (a *agent) send(message string) {
	a.Helper()
	a.ok(a.conn.Write(a.Context(), websocket.MessageText, []byte(message)))
}

func (a *agent) next(op string) rosbridge.Message {
	a.Helper()
	for patience := time.After(30 * time.Second); ; {
		select {
		case m, open := <-a.heard:
			if a.expect(open, "the connection ended before %s", op); m.Op == op {
				return m
			}
		case <-patience:
			a.Fatalf("no %s came", op)
		}
	}
}

func (a *agent) result() (result rosbridge.Result) {
	a.Helper()
	a.ok(json.Unmarshal(a.next(rosbridge.ActionResult).Values, &result))
	return result
}

// gets sends a goal, and checks its result.
func (a *agent) gets(goal string, code int, reason string) {
	a.Helper()
	a.send(goal)
	result := a.result()
	a.expect(result.Code == code && strings.Contains(result.Reason, reason), "%.200s got %+v, want %d with %q", goal, result, code, reason)
}

// swing returns at full speed, a second into a turn of 2.5 rad with the gripper shut.
func (a *agent) swing(seconds float64) {
	a.Helper()
	a.gets(gatetest.Goal("grip", 0.5, 0, 0, 0.03), 0, "")
	a.send(gatetest.Goal("swing", seconds, 2.5, 0, 0.03))
	time.Sleep(time.Second + 3*time.Millisecond)
	a.expect(a.speed() > 0, "it does not move")
}

func (r *rig) speed() float64 { return r.arm.Commanded().Velocities[0] }

func (r *rig) goals() []gatetest.Received { return r.arm.Received(rosbridge.SendGoal) }
