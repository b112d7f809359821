// Package door is the rosbridge that a step's processes see: one action, and the arm's state topics.
package door

import (
	"crypto/subtle"
	"net/http"
	"sync"

	"github.com/coder/websocket"

	"github.com/writ-sandbox/writ/internal/gate/pilot"
	"github.com/writ-sandbox/writ/internal/gate/rosbridge"
)

// MaxConnections is how many may be open at once.
const MaxConnections = 16

// Notices is a topic of std_msgs/String with the reason for each refusal and stop, which not every client shows.
const Notices = "/writ/notices"

// Door is safe for concurrent use.
type Door struct {
	pilot *pilot.Pilot
	// working lets the agents' messages take one processor together, so that no flood of them delays a stop.
	working sync.Mutex

	mu     sync.Mutex
	agents map[*agent]bool
}

// New returns a door for the pilot's holders.
func New(p *pilot.Pilot) *Door { return &Door{pilot: p, agents: map[*agent]bool{}} }

// ServeHTTP takes a WebSocket that shows the holder's secret, which only that step's gateway has, until the step loses the arm.
func (d *Door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	seat := d.pilot.Holder()
	if seat == nil || seat.Secret == "" || subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte(seat.Secret)) != 1 {
		http.Error(w, "this step does not hold the arm", http.StatusForbidden)
		return
	}
	a := newAgent(r.Context(), d, seat)
	defer a.hangUp()
	if !d.admit(a) {
		http.Error(w, "the gate has too many connections", http.StatusTooManyRequests)
		return
	}
	defer d.dismiss(a)
	// This refuses another site's page, which a step's browser might be showing.
	if conn, err := websocket.Accept(w, r, nil); err == nil {
		a.serve(conn)
	}
}

func (d *Door) admit(a *agent) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.agents) < MaxConnections {
		d.agents[a] = true
	}
	return d.agents[a]
}

func (d *Door) dismiss(a *agent) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.agents, a)
}

// Publish passes a message of the controller's to those who have subscribed to its topic.
func (d *Door) Publish(m rosbridge.Message) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for a := range d.agents {
		a.publish(m.Topic, m.Msg)
	}
}
