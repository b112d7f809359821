package pilot

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/gate/arm"
	"github.com/writ-sandbox/writ/internal/gate/motion"
	"github.com/writ-sandbox/writ/internal/gate/rosbridge"
)

// The codes of a refusal, besides capability.CodeNotGranted for what lies outside the envelope.
const (
	CodeInvalidGoal = "invalid_goal"
	CodeUnavailable = "arm_unavailable"
	CodeLatched     = "arm_latched"
)

const (
	// latestStart is how far ahead a goal's stamp may be, and still mean at once.
	latestStart = time.Second
	// longestPath leaves room for what planning adds to the longest goal.
	longestPath = rosbridge.MaxDuration + 5*time.Second
	// readingTime is what a controller is given for each point, before a motion begins.
	readingTime = 200 * time.Microsecond
)

// Refusal is a goal's result, with its code in the ledger.
type Refusal struct {
	rosbridge.Result
	Denial string
}

func refuse(denial, format string, args ...any) *Refusal {
	return &Refusal{*rosbridge.Failure(rosbridge.InvalidGoal, format, args...), denial}
}

// Judge is the part of admission that depends on neither the time nor the controller. The arm rests at pose.
func Judge(ctx context.Context, d *arm.Description, envelopes []motion.Envelope, pose []float64, goal rosbridge.Goal) (*motion.Path, *motion.Envelope, *Refusal) {
	if first := goal.Points[0]; first.Time == 0 {
		if gap, link := d.Gap(pose, first.Positions); !(gap <= d.PathTolerance) {
			return nil, nil, refuse(CodeInvalidGoal, "at 0.00 s, %s would be %.3f m from where it is measured, past path_tolerance, %g m", link, gap, d.PathTolerance)
		}
	}
	path := motion.Plan(d.Joints, pose, goal.Points)
	if takes := path.End() - path.Start(); !(takes <= longestPath.Seconds()) {
		return nil, nil, refuse(CodeInvalidGoal, "with its approach and its pauses at corners, the goal would take %.4g s, past %s", takes, longestPath)
	}
	envelope, violation := motion.Admit(ctx, d, path, envelopes)
	switch {
	case violation != nil:
		return nil, nil, refuse(capability.CodeNotGranted, "%v", violation)
	case envelope == nil:
		return nil, nil, refuse(capability.CodeNotGranted, "the step has no envelope")
	}
	return path, envelope, nil
}

// Start begins a motion for a holder, unless it refuses. The agent then gets the result.
// The check holds no lock, so that no stop waits for it.
func (p *Pilot) Start(ctx context.Context, seat *Seat, args []byte, agent Agent) (*Move, *Refusal) {
	goal, failure := rosbridge.DecodeGoal(args, p.names)
	if failure != nil {
		return nil, &Refusal{*failure, CodeInvalidGoal}
	}
	pose, envelopes, refusal := p.startingPoint(seat, goal)
	if refusal != nil {
		return nil, refusal
	}
	m := &Move{seat: seat, agent: agent, id: string(rosbridge.NewID()), pending: map[string]bool{}, done: make(chan struct{})}
	if m.path, m.envelope, refusal = Judge(ctx, p.Description, envelopes, pose, goal); refusal != nil {
		return nil, refusal
	}
	if err := p.setLimits(ctx, m.envelope); err != nil {
		return nil, refuse(CodeUnavailable, "the controller did not take the step's limits: %v", err)
	}
	if refusal = p.launch(m, rosbridge.TrajectoryOf(p.names, m.path)); refusal != nil {
		return nil, refusal
	}
	return m, nil
}

// requireSeatLocked is asked before the check and again after it.
func (p *Pilot) requireSeatLocked(seat *Seat) *Refusal {
	p.reviewLocked()
	switch err := p.readyLocked(); {
	case seat != p.seat:
		return refuse(capability.CodeNotGranted, "%v", ErrEnded)
	case seat.latched != "":
		return refuse(CodeLatched, "the arm is latched until a new step holds it, after a stop for %s", seat.latched)
	case err != nil:
		return refuse(CodeUnavailable, "%v", err)
	}
	return nil
}

// startingPoint leaves out the envelopes whose force is exceeded already, so that goal after goal cannot press ever harder.
func (p *Pilot) startingPoint(seat *Seat, goal rosbridge.Goal) (pose []float64, envelopes []motion.Envelope, refusal *Refusal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if refusal = p.requireSeatLocked(seat); refusal != nil {
		return nil, nil, refusal
	}
	envelopes = slices.DeleteFunc(slices.Clone(seat.terms.Envelopes), func(e motion.Envelope) bool { return p.senses.force > e.MaxForce })
	switch clock := p.senses.clock(time.Now()); {
	case len(envelopes) == 0:
		refusal = refuse(capability.CodeNotGranted, "at 0.00 s, the tool bears %.1f N, past max_force; backing off needs a step with more", p.senses.force)
	case goal.Stamp == 0:
	case goal.Stamp+rosbridge.Seconds(goal.Points[len(goal.Points)-1].Time) < clock:
		refusal = &Refusal{*rosbridge.Failure(rosbridge.OldHeaderTimestamp, "by its stamp, the goal has ended already"), CodeInvalidGoal}
	case goal.Stamp > clock+latestStart:
		refusal = refuse(CodeInvalidGoal, "a goal starts at once, so its stamp must be zero or the present time")
	}
	return p.keepingGrip(p.senses.state.Positions, p.commanded), envelopes, refusal
}

// keepingGrip gives the tool's joints their commanded positions. Fingers that grip are not where they are told to be, and must go on being told so.
func (p *Pilot) keepingGrip(measured, commanded []float64) []float64 {
	if commanded == nil {
		return measured
	}
	return slices.Concat(measured[:p.Chain], commanded[p.Chain:])
}

func (p *Pilot) setLimits(ctx context.Context, e *motion.Envelope) error {
	limits := p.Controller.Limits
	if limits.Service == "" {
		return nil
	}
	request := map[string]float64{limits.MaxSpeed: e.MaxSpeed, limits.MaxForce: e.MaxForce, limits.PayloadMass: p.PayloadMass}
	delete(request, "")
	return p.link.Call(ctx, limits.Service, request)
}

func (p *Pilot) launch(m *Move, trajectory rosbridge.Trajectory) *Refusal {
	p.mu.Lock()
	defer p.mu.Unlock()
	if refusal := p.requireSeatLocked(m.seat); refusal != nil {
		return refusal
	}
	wait := p.Controller.Latency + time.Duration(len(m.path.Points))*readingTime
	takes, left := wait+rosbridge.Seconds(m.path.End()-m.path.Start())+p.Controller.Latency+restTime, time.Until(m.seat.terms.Deadline)
	switch gap, _ := p.Gap(p.senses.state.Positions, m.path.Points[0].Positions); {
	case takes > left:
		return refuse(capability.CodeNotGranted, "at %.2f s, the arm would still be moving, past the step's deadline; it needs %.2f s", left.Seconds(), takes.Seconds())
	case !m.seat.allows(m.envelope) || gap > p.PathTolerance/4:
		return refuse(CodeUnavailable, "the step's envelope or the arm's pose changed while the goal was checked")
	}
	use := p.Observe(m.seat, ledger.Use, Motion)
	use.Motion = &ledger.Motion{Seconds: inThousandths(takes.Seconds())}
	err := p.Record(use)
	m.zero = p.senses.clock(time.Now()) + wait - rosbridge.Seconds(m.path.Start())
	if err == nil && !p.sendLocked(m, m.id, trajectory, m.path, m.agent.WantsFeedback) {
		err = errors.New("the controller takes no more messages")
	}
	if err != nil {
		return refuse(CodeUnavailable, "%v", err)
	}
	p.move = m
	return nil
}

func (p *Pilot) sendLocked(m *Move, id string, trajectory rosbridge.Trajectory, path *motion.Path, feedback bool) bool {
	sent := p.link.Send(trajectory.Goal(p.Controller.Action, []byte(id), m.zero+rosbridge.Seconds(path.Start()), feedback))
	if sent {
		m.pending[id] = true
	}
	return sent
}

// Motion is the Method of the entries about a goal.
const Motion = "move"

// Observe begins a journal's line about a holder.
func (p *Pilot) Observe(seat *Seat, kind ledger.Kind, method string) ledger.Observation {
	return ledger.Observation{Kind: kind, Step: seat.Step, Action: ledger.Action{Protocol: string(capability.Robot), Arm: p.Name, Method: method}}
}

func inThousandths(figure float64) float64 { return math.Round(figure*1e3) / 1e3 }
