package pilot

import (
	"cmp"
	"time"

	"github.com/golang/geo/r3"

	"github.com/writ-sandbox/writ/internal/gate/motion"
	"github.com/writ-sandbox/writ/internal/gate/rosbridge"
)

// The causes of a stop, as the ledger has them. All but Canceled and Narrowed latch the arm.
const (
	Revoked   = "revoked"
	Closed    = "closed"
	Expired   = "expired"
	Narrowed  = "narrowed"
	LeaseLost = "lease_lost"
	AgentLost = "agent_lost"
	Shutdown  = "shutdown"
	Canceled  = "canceled"
	Force     = "max_force"
	OffPath   = "off_path"
	Stale     = "stale_state"
	Unsettled = "unsettled"
	Aborted   = "controller"
)

var reasons = map[string]string{
	Revoked: "the step was revoked", Closed: "the step was closed", Expired: "the step reached its deadline",
	LeaseLost: "the gate lost its lease", AgentLost: "the connection that sent the goal was lost",
	Shutdown: "the gate was told to stop", Canceled: "the goal was cancelled",
}

// stop is one that is under way. Its figures are the flange's, from its cause on.
type stop struct {
	cause, reason            string
	at                       float64
	speed, metres, peakForce float64
	flange                   r3.Vector
}

func (s *Seat) latch(cause, reason string) {
	if cause != Canceled && cause != Narrowed {
		s.latched = cmp.Or(s.latched, cause+": "+reason)
	}
}

// Stop begins to brake, for Canceled or AgentLost, unless the motion is over.
func (p *Pilot) Stop(m *Move, cause string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if m != nil && m == p.move {
		p.stopLocked(cause, reasons[cause])
	}
}

func (p *Pilot) stopLocked(cause, reason string) {
	m := p.move
	m.seat.latch(cause, reason)
	if m.stop != nil {
		switch {
		case cause == Force:
			// No stop that was begun just before a contact hides it.
			m.stop.cause, m.stop.reason = cause, reason+", while it braked for "+m.stop.cause
		case m.stop.cause == AgentLost && (cause == Revoked || cause == Closed || cause == Expired):
			// A step's end also cuts its connections, which the gate may hear of first.
			m.stop.cause, m.stop.reason = cause, reason
		}
		return
	}
	m.stop = &stop{cause: cause, reason: reason, at: m.timeOf(p.senses.clock(time.Now())), peakForce: p.senses.force}
	p.brakeLocked()
	flange := p.Flange(p.senses.state.Positions, p.senses.state.Velocities)
	m.stop.speed, m.stop.flange = flange.Speed, flange.From
}

// brakeLocked replaces the goal with one that brakes, from one control period on. Cancelling would stop the arm abruptly.
func (p *Pilot) brakeLocked() {
	m, state := p.move, p.senses.state
	if m.holding || m.braking != nil {
		return
	}
	var braking *motion.Path
	at := m.timeOf(p.senses.clock(time.Now()) + p.Controller.Period)
	if stray, _ := p.strayLocked(m.path); stray <= p.PathTolerance {
		braking = m.path.Brake(p.Joints, at, at-m.timeOf(state.Stamp-p.Controller.Latency))
	} else {
		planned := m.path.At(min(at, m.stop.at))
		braking = motion.Halt(p.Joints, motion.Point{
			Time: m.timeOf(state.Stamp), Positions: p.keepingGrip(state.Positions, planned.Positions),
			Velocities: p.keepingGrip(state.Velocities, make([]float64, len(p.Joints))),
		}, at)
	}
	// A controller refuses a trajectory that has ended by the time it arrives.
	braking = braking.Until(at + 2*p.Controller.Latency.Seconds())
	if p.sendLocked(m, string(rosbridge.NewID()), rosbridge.TrajectoryOf(p.names, braking), braking, false) {
		m.braking = braking
	}
}

// superviseLocked falls back on cancelling if the arm does not brake as it was told.
func (p *Pilot) superviseLocked(at float64) {
	m := p.move
	p.brakeLocked()
	m.stop.peakForce = max(m.stop.peakForce, p.senses.force)
	if stray, _ := p.strayLocked(m.following()); m.braking != nil && !m.holding && !(stray <= p.Margin(m.stop.speed)) {
		p.cancelLocked()
	}
	if at > max(m.following().End(), m.stop.at)+settlingTime {
		p.cancelLocked()
		clear(m.pending)
	}
}

// cancelLocked has the controller hold the arm where it is.
func (p *Pilot) cancelLocked() {
	m := p.move
	if m.orphaned && len(m.pending) == 0 && m.braking != nil {
		// Nothing has replaced the goal of a lost connection for sure, so that may run to its end.
		m.braking = m.path
		return
	}
	for id := range m.pending {
		p.link.Send(rosbridge.Encode(rosbridge.Message{Op: rosbridge.CancelGoal, ID: []byte(id), Action: p.Controller.Action}))
	}
	m.holding = true
}

// measureLocked adds the latest state to the figures of a stop. One from before its cause may still be arriving.
func (p *Pilot) measureLocked() {
	if p.move == nil || p.move.stop == nil {
		return
	}
	s, flange := p.move.stop, p.Flange(p.senses.state.Positions, p.senses.state.Velocities)
	if p.move.timeOf(p.senses.state.Stamp) <= s.at {
		s.speed = flange.Speed
	} else {
		s.metres += flange.From.Distance(s.flange)
	}
	s.flange = flange.From
}
