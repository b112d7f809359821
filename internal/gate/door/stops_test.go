package door_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/gate/gatetest"
	"github.com/writ-sandbox/writ/internal/gate/pilot"
	"github.com/writ-sandbox/writ/internal/gate/rosbridge"
)

func (r *rig) stoppedFor(cause string) ledger.Motion {
	r.Helper()
	stops := r.recorded(ledger.ArmStopped)
	r.expect(len(stops) == 1 && stops[0].Code == cause && r.speed() == 0, "want %s; at %g rad/s, the journal has %+v", cause, r.speed(), stops)
	return *stops[0].Motion
}

func TestC11RevocationBrakesAtOnceAndReturnsAtRest(t *testing.T) {
	simulate(t, func(r *rig) {
		r.connect(1).swing(2.5)
		revoked, from := time.Now(), r.arm.Commanded().Positions[0]
		r.ok(r.End(r.Context(), 1, pilot.Revoked))
		stop, pose := r.stoppedFor(pilot.Revoked), r.arm.Commanded().Positions
		r.expect(r.goals()[2].At.Equal(revoked) && len(r.arm.Received(rosbridge.CancelGoal)) == 0, "it did not brake at once")
		// From 1 rad/s, within 4 rad/s² and 40 rad/s³, no stop takes less than 0.35 s and 0.175 rad.
		r.expect(pose[0]-from > 0.175 && pose[0]-from < 0.2 && pose[2] == 0.03, "it stopped at %v, from %g", pose, from)
		r.expect(math.Abs(stop.Seconds-0.37) < 0.03 && math.Abs(stop.Metres-(pose[0]-from)/2) < 0.006 && stop.Speed == 0.5, "%+v", stop)
	})
}

func TestEveryCauseBrakesAndKeepsTheGrip(t *testing.T) {
	breaking := func(faults gatetest.Faults) func(*agent) {
		return func(a *agent) {
			a.arm.Break(faults)
			time.Sleep(300 * time.Millisecond)
			a.arm.Break(gatetest.Faults{})
		}
	}
	narrower := gatetest.Envelope("boom")
	narrower.MaxSpeed = 0.3
	for name, c := range map[string]struct {
		cause     string
		bring     func(*agent)
		unlatched bool
	}{
		"deadline":    {cause: pilot.Expired, bring: func(a *agent) { a.ok(a.hold(1, 2, time.Millisecond, gatetest.Envelope("boom"))) }},
		"lease":       {cause: pilot.LeaseLost, bring: func(a *agent) { a.unleased.Store(true); time.Sleep(time.Second); a.unleased.Store(false) }},
		"hang-up":     {cause: pilot.AgentLost, bring: func(a *agent) { _ = a.conn.CloseNow() }},
		"frozen":      {cause: pilot.AgentLost, bring: func(a *agent) { close(a.frozen); a.send(`{"op":"call_service"}`); time.Sleep(7 * time.Second) }},
		"force":       {cause: pilot.Force, bring: breaking(gatetest.Faults{Force: 41})},
		"stray":       {cause: pilot.OffPath, bring: func(a *agent) { a.arm.Break(gatetest.Faults{Offset: [3]float64{0, 0.011, -0.01}}) }},
		"no state":    {cause: pilot.Stale, bring: breaking(gatetest.Faults{Mute: "/joint_states"})},
		"no wrench":   {cause: pilot.Stale, bring: breaking(gatetest.Faults{Mute: "/wrench"})},
		"same wrench": {cause: pilot.Stale, bring: breaking(gatetest.Faults{Frozen: "/wrench"})},
		"unplugged":   {cause: pilot.Stale, bring: breaking(gatetest.Faults{Unplugged: true})},
		"aborted":     {cause: pilot.Aborted, bring: breaking(gatetest.Faults{Abort: true})},
		"cancel":      {pilot.Canceled, func(a *agent) { a.send(`{"op":"cancel_action_goal","id":"swing","action":"/follow"}`) }, true},
		"narrowed":    {pilot.Narrowed, func(a *agent) { a.ok(a.hold(1, 2, time.Minute, narrower)) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				a := r.connect(1)
				a.swing(12)
				c.bring(a)
				time.Sleep(time.Second)
				r.stoppedFor(c.cause)
				pose := r.arm.Commanded().Positions
				r.expect(pose[0] < 2 && pose[2] == 0.03, "it stopped at %v", pose)
				r.expect((len(r.goals()) == 3) != (c.cause == pilot.Aborted), "the controller got %d goals", len(r.goals()))

				r.arm.Break(gatetest.Faults{})
				back := gatetest.Goal("back", 5, 0, 0, 0.03)
				if c.unlatched {
					r.connect(1).gets(back, 0, "")
				} else if r.hold(1, 9, time.Minute, gatetest.Envelope("boom")) == nil {
					r.connect(1).gets(back, rosbridge.InvalidGoal, "latched until a new step holds it, after a stop for "+c.cause)
				}
				r.ok(r.hold(2, 1, time.Minute, gatetest.Envelope("boom")))
				r.connect(2).gets(back, 0, "")
			})
		})
	}
}

func TestAStopIsTheGoalsResult(t *testing.T) {
	simulate(t, func(r *rig) {
		a := r.connect(1)
		a.swing(5)
		r.arm.Break(gatetest.Faults{Force: 45})
		time.Sleep(50 * time.Millisecond)
		r.arm.Break(gatetest.Faults{Force: 52})
		result := a.result()
		r.expect(result.Code == rosbridge.PathToleranceViolated && strings.Contains(result.Reason, "45.0 N, past max_force, 40 N"), "%+v", result)
		r.expect(r.stoppedFor(pilot.Force).PeakForce == 52, "%+v", r.stoppedFor(pilot.Force))
	})
}

func TestFingersThatGripGoOnBeingToldToShut(t *testing.T) {
	simulate(t, func(r *rig) {
		a := r.connect(1)
		a.gets(gatetest.Goal("grip", 0.5, 0, 0, 0.03), 0, "")
		r.arm.Break(gatetest.Faults{Offset: [3]float64{0, 0, -0.02}})
		time.Sleep(time.Second)
		a.send(gatetest.Goal("carry", 2, 1, 0, 0.03))
		time.Sleep(500 * time.Millisecond)
		r.expect(r.speed() > 0 && r.arm.Commanded().Positions[2] == 0.03, "%+v", r.arm.Commanded())
	})
}

func TestAControllerThatRefusesToBrakeIsCancelled(t *testing.T) {
	simulate(t, func(r *rig) {
		r.connect(1).swing(5)
		r.arm.Break(gatetest.Faults{RefusesGoals: true})
		r.ok(r.End(r.Context(), 1, pilot.Revoked))
		r.expect(r.stoppedFor(pilot.Revoked).Seconds < 0.05 && len(r.arm.Received(rosbridge.CancelGoal)) == 1, "it was not cancelled")
	})
}

func TestRestIsMeasuredAndNeverAssumed(t *testing.T) {
	for _, faults := range []gatetest.Faults{{Mute: "/joint_states"}, {Unplugged: true}} {
		simulate(t, func(r *rig) {
			r.connect(1).swing(20)
			r.arm.Break(faults)
			ctx, cancel := context.WithTimeout(r.Context(), 3*time.Second)
			defer cancel()
			r.expect(errors.Is(r.End(ctx, 1, pilot.Revoked), pilot.ErrNotAtRest), "%+v: it was confirmed", faults)
			r.arm.Break(gatetest.Faults{})
			r.ok(r.End(r.Context(), 1, pilot.Revoked))
			r.stoppedFor(pilot.Revoked)
			r.expect(r.arm.Commanded().Positions[0] < 1, "it ran on")
		})
	}
}

func TestARevocationBeforeTheFirstMovementKeepsTheArmStill(t *testing.T) {
	simulate(t, func(r *rig) {
		r.connect(1).send(small)
		time.Sleep(time.Millisecond)
		r.ok(r.End(r.Context(), 1, pilot.Revoked))
		time.Sleep(2 * time.Second)
		r.expect(r.stoppedFor(pilot.Revoked).Metres == 0 && r.arm.Commanded().Positions[0] == 0, "it moved")
	})
}

func TestCancellingJustBeforeAContactStillLatches(t *testing.T) {
	simulate(t, func(r *rig) {
		a := r.connect(1)
		a.swing(2.5)
		a.send(`{"op":"cancel_action_goal","id":"swing","action":"/follow"}`)
		time.Sleep(100 * time.Millisecond)
		r.arm.Break(gatetest.Faults{Force: 45})
		time.Sleep(50 * time.Millisecond)
		r.arm.Break(gatetest.Faults{})
		result := a.result()
		r.expect(result.Code == rosbridge.PathToleranceViolated && strings.Contains(result.Reason, "while it braked for canceled"), "%+v", result)
		r.stoppedFor(pilot.Force)
		a.gets(small, rosbridge.InvalidGoal, "after a stop for max_force")
	})
}
