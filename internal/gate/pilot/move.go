package pilot

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/gate/motion"
	"github.com/writ-sandbox/writ/internal/gate/rosbridge"
)

// settlingTime is how long after a path's end the controller may take to finish it.
const settlingTime = 2.0

// Agent is who has sent a goal. Its functions must not wait. Result is called once, and last.
type Agent struct {
	WantsFeedback bool
	Feedback      func(values json.RawMessage)
	Result        func(status int, result rosbridge.Result)
}

// Move is a motion that has been admitted, until the arm is measured at rest. Its pilot's mutex guards it.
type Move struct {
	seat     *Seat
	agent    Agent
	id       string
	envelope *motion.Envelope
	// The times of path and braking count from zero, on the controller's clock. braking is nil until it has been sent.
	zero          time.Duration
	path, braking *motion.Path
	// pending has the goals that the controller has yet to answer.
	pending map[string]bool
	// holding is set if the controller follows no path any more, and orphaned if it may follow one from a lost connection.
	holding, orphaned bool
	stop              *stop
	done              chan struct{}
}

func (m *Move) timeOf(stamp time.Duration) float64 { return (stamp - m.zero).Seconds() }

func (m *Move) following() *motion.Path {
	if m.braking != nil {
		return m.braking
	}
	return m.path
}

// ErrNotAtRest means that a stop has not been confirmed yet.
var ErrNotAtRest = errors.New("the arm has not been measured at rest")

// await takes nil for no motion.
func (m *Move) await(ctx context.Context) error {
	if m == nil {
		return nil
	}
	select {
	case <-m.done:
		return nil
	case <-ctx.Done():
		return ErrNotAtRest
	}
}

// strayLocked returns how far the latest state lies from a path.
func (p *Pilot) strayLocked(path *motion.Path) (metres float64, link string) {
	measured := p.senses.state.Positions[:p.Chain]
	return p.Gap(measured, path.Nearest(measured, p.move.timeOf(p.senses.state.Stamp), p.Controller.Latency.Seconds()))
}

func (p *Pilot) watchLocked(now time.Time) {
	m, at := p.move, p.move.timeOf(p.senses.state.Stamp)
	if p.senses.force > m.envelope.MaxForce && (m.stop == nil || m.stop.cause != Force) {
		p.stopLocked(Force, fmt.Sprintf("the tool bore %.1f N, past max_force, %g N", p.senses.force, m.envelope.MaxForce))
	}
	if m.stop == nil {
		switch stray, link := p.strayLocked(m.path); {
		case !(stray <= p.PathTolerance):
			p.stopLocked(OffPath, fmt.Sprintf("%s was %.3f m from its path, past path_tolerance, %g m", link, stray, p.PathTolerance))
		case p.senses.stale(now) != nil:
			p.stopLocked(Stale, p.senses.stale(now).Error())
		case at > m.path.End()+settlingTime:
			p.stopLocked(Unsettled, "the controller did not bring the goal to rest")
		}
	}
	if !p.senses.seesJoints(now) {
		return
	}
	if m.stop != nil {
		p.superviseLocked(at)
	}
	// An arm that is still may only be pausing on its path, so its goals must be over too.
	if p.senses.resting && len(m.pending) == 0 && (m.holding || at >= m.following().End()) {
		p.finishLocked()
	}
}

func (p *Pilot) takeResultLocked(answer rosbridge.Message) {
	m, id := p.move, string(answer.ID)
	if m == nil || !m.pending[id] {
		return
	}
	delete(m.pending, id)
	succeeded := answer.Status == rosbridge.Succeeded && answer.Result != nil && *answer.Result
	switch {
	case id != m.id:
		// If the goal outlives its braking, that was refused or overtaken.
		if !succeeded || m.pending[m.id] {
			p.cancelLocked()
		}
	case !succeeded && m.stop == nil:
		m.holding = true
		p.stopLocked(Aborted, fmt.Sprintf("the controller ended the goal with %.300s", answer.Values))
	}
}

func (p *Pilot) finishLocked() {
	m := p.move
	commanded := m.following().At(m.timeOf(p.senses.state.Stamp)).Positions
	if p.move, p.commanded = nil, commanded; m.holding {
		p.commanded = nil
	}
	defer close(m.done)
	if m.stop == nil {
		m.agent.Result(rosbridge.Succeeded, rosbridge.Result{})
		return
	}
	s, stopped := m.stop, p.Observe(m.seat, ledger.ArmStopped, Motion)
	stopped.Code, stopped.Reason, stopped.Motion = s.cause, s.reason, &ledger.Motion{
		Seconds: inThousandths(max(m.timeOf(p.senses.stillSince)-s.at, 0)), Metres: inThousandths(s.metres),
		Speed: inThousandths(s.speed), PeakForce: inThousandths(s.peakForce),
	}
	_ = p.Record(stopped) // the arm is at rest all the same
	status, result := rosbridge.Aborted, rosbridge.Result{Code: rosbridge.PathToleranceViolated, Reason: fmt.Sprintf("stopped at %.2f s for %s: %s", max(s.at, 0), s.cause, s.reason)}
	switch s.cause {
	case Canceled:
		status, result.Code = rosbridge.Canceled, rosbridge.Successful
	case Unsettled:
		result.Code = rosbridge.GoalToleranceViolated
	}
	m.agent.Result(status, result)
}
