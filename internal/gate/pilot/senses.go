package pilot

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/gate/arm"
	"github.com/writ-sandbox/writ/internal/gate/rosbridge"
)

// restTime is how long the joints must read as still before the arm is at rest.
const restTime = 20 * time.Millisecond

// senses are the latest that the controller has said. A message whose stamp has not changed says nothing.
type senses struct {
	*arm.Description
	state                  rosbridge.JointState
	force                  float64
	forceStamp             time.Duration
	stateHeard, forceHeard time.Time
	// fault is why the latest message, or the connection, was of no use.
	fault error

	// zeros has when the controller's clock was at zero, going by each of the latest states. The earliest was delayed least.
	zeros []time.Time
	// The joints have read as still since stillSince, if they do now.
	still, resting bool
	stillSince     time.Duration
}

func (s *senses) takeState(state rosbridge.JointState, now time.Time) {
	const remembered = 16
	if state.Stamp < s.state.Stamp {
		s.zeros, s.still = nil, false
	}
	s.zeros = append(s.zeros[max(len(s.zeros)-remembered, 0):], now.Add(-state.Stamp))
	if !s.still {
		s.stillSince = state.Stamp
	}
	s.still = !slices.ContainsFunc(state.Velocities, func(v float64) bool { return math.Abs(v) > s.RestSpeed })
	s.state, s.stateHeard, s.resting = state, now, s.still && state.Stamp-s.stillSince >= restTime
}

// clock estimates the controller's, once there has been a state.
func (s *senses) clock(now time.Time) time.Duration {
	return now.Sub(slices.MinFunc(s.zeros, time.Time.Compare))
}

func (s *senses) seesJoints(now time.Time) bool {
	return now.Sub(s.stateHeard) <= s.Controller.StaleAfter
}

func (s *senses) stale(now time.Time) error {
	topic := s.Controller.JointStates
	if s.seesJoints(now) {
		if topic = s.Controller.Wrench; topic == "" || now.Sub(s.forceHeard) <= s.Controller.StaleAfter {
			return nil
		}
	}
	if s.fault != nil {
		return fmt.Errorf("the controller's %s is stale: %w", topic, s.fault)
	}
	return fmt.Errorf("the controller's %s is stale: nothing new for %s", topic, s.Controller.StaleAfter)
}

// listener is the pilot, as its link sees it.
type listener struct{ *Pilot }

func (p listener) Hear(m rosbridge.Message) {
	p.mu.Lock()
	switch m.Op {
	case rosbridge.Publish:
		defer p.Publish(m)
		p.senseLocked(m)
	case rosbridge.Feedback:
		if p.move != nil && p.move.agent.WantsFeedback && string(m.ID) == p.move.id {
			p.move.agent.Feedback(m.Values)
		}
	case rosbridge.ActionResult:
		p.takeResultLocked(m)
	}
	p.reviewLocked()
	p.mu.Unlock()
}

func (p *Pilot) senseLocked(m rosbridge.Message) {
	var err error
	switch s, now := &p.senses, time.Now(); m.Topic {
	case p.Controller.JointStates:
		var state rosbridge.JointState
		if state, err = rosbridge.DecodeJointState(m.Msg, p.names); err == nil && state.Stamp != s.state.Stamp {
			s.takeState(state, now)
			s.fault = nil
			p.measureLocked()
		}
	case p.Controller.Wrench:
		var stamp time.Duration
		var force float64
		if stamp, force, err = rosbridge.DecodeWrench(m.Msg); err == nil && stamp != s.forceStamp {
			s.force, s.forceStamp, s.forceHeard = force, stamp, now
		}
	}
	if err != nil {
		p.senses.fault = fmt.Errorf("a message on %s cannot be used: %w", m.Topic, err)
	}
}

func (p listener) Lose(reason error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.senses.stateHeard, p.senses.fault = time.Time{}, fmt.Errorf("there is no connection: %w", reason)
	if m := p.move; m != nil {
		// Its goals run on, and neither their results nor a cancellation can pass any more.
		clear(m.pending)
		m.orphaned, m.braking, m.holding = true, nil, false
		p.reviewLocked()
	}
}
