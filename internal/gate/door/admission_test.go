package door_test

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/gate/door"
	"github.com/writ-sandbox/writ/internal/gate/gatetest"
	"github.com/writ-sandbox/writ/internal/gate/pilot"
	"github.com/writ-sandbox/writ/internal/gate/rosbridge"
)

var small = gatetest.Goal("small", 1, 0.1, 0, 0)

func TestAGoalInsideItsEnvelopeCompletes(t *testing.T) {
	simulate(t, func(r *rig) {
		a := r.connect(1)
		a.send(`{"op":"send_action_goal","id":7,"action":"follow","feedback":true,"args":{"path_tolerance":[{"position":-1}],"trajectory":
			{"joint_names":["finger","turn","slide"],"points":[{"positions":[0.01,0.5,0.1],"time_from_start":{"sec":2}}]}}}`)
		r.expect(string(a.next(rosbridge.Feedback).ID) == "7", "feedback has another ID")
		result, pose := a.next(rosbridge.ActionResult), r.arm.Commanded().Positions
		r.expect(string(result.ID) == "7" && result.Status == rosbridge.Succeeded && fmt.Sprint(pose) == "[0.5 0.1 0.01]", "%s at %v", result.Values, pose)
		r.expect(!strings.Contains(string(r.goals()[0].Args), "tolerance"), "the agent's tolerances reached the controller")
		limits := r.arm.Received(rosbridge.CallService)
		r.expect(len(limits) == 1 && string(limits[0].Args) == `{"force":40,"speed":1}`, "limits: %+v", limits)
		uses := r.recorded(ledger.Use)
		r.expect(len(uses) == 1 && uses[0].Arm == "boom" && math.Abs(uses[0].Motion.Seconds-2.3) < 0.1, "uses: %+v", uses)
	})
}

func TestBadGoalsAreRefusedBeforeAnythingMoves(t *testing.T) {
	through := func(points ...string) string {
		return gatetest.GoalOf("bad", `{"joint_names":["turn","slide","finger"],"points":[`+strings.Join(points, ",")+`]}`)
	}
	at := func(seconds int, fields string) string {
		return fmt.Sprintf(`{%s,"time_from_start":{"sec":%d}}`, fields, seconds)
	}
	const still = `"positions":[0,0,0]`
	stamped := func(seconds int) string {
		return strings.Replace(small, `{"joint_names"`, fmt.Sprintf(`{"header":{"stamp":{"sec":%d}},"joint_names"`, seconds), 1)
	}
	cases := []struct {
		goal   string
		code   int
		reason string
	}{
		{through(at(1, `"positions":[NaN,0,0]`)), -1, "point 0 needs one finite position"},
		{through(at(1, `"positions":[null,0,0]`)), -1, "finite position"},
		{through(at(1, `"positions":[0,-Infinity,0]`)), -1, "finite position"},
		{through(at(1, `"positions":[0,1e999,0]`)), -1, "finite position"},
		{through(at(1, `"positions":["0",0,0]`)), -1, "finite position"},
		{through(at(1, `"positions":[0,0,0,0]`)), -1, "finite position"},
		{through(at(1, `"positions":[1e308,0,0]`)), -1, "turn would pass its"},
		{through(at(1, still+`,"velocities":[1e308,0,0]`), at(2, still+`,"velocities":[0,0,0]`)), -1, "turn would pass its"},
		{through(at(1, still+`,"velocities":[Infinity,0,0]`)), -1, "finite velocity"},
		{through(at(1, still+`,"velocities":[0.1,0,0]`)), -1, "must end at rest"},
		{through(at(1, still+`,"accelerations":[0,0,0]`)), -1, "no velocities"},
		{through(at(1, still+`,"effort":[1,0,0]`)), -1, "effort"},
		{through(at(1, still), at(2, still+`,"velocities":[0,0,0]`)), -1, "every point or for none"},
		{through(at(2, still), at(1, still)), -1, "point 1 is at 1s; times must rise"},
		{through(at(1, still), at(1, still)), -1, "times must rise"},
		{through(at(-1, still)), -1, "times must rise"},
		{through(at(301, still)), -1, "later than 5m"},
		{through(), -1, "has 0 points"},
		{through(strings.Repeat("{},", rosbridge.MaxPoints) + "{}"), -1, "has 4097 points"},
		{through(strings.Repeat(" ", rosbridge.MaxMessage)), -1, "larger than 4 MiB"},
		{small[:len(small)-3], -1, "not rosbridge's JSON"},
		{through(at(0, `"positions":[0.1,0,0]`), at(1, still)), -1, "0.050 m from where it is measured"},
		{strings.Replace(small, `"slide"`, `"elbow"`, 1), -2, `no joint "elbow"`},
		{strings.Replace(small, `"slide",`, ``, 1), -2, "lacks the joint slide"},
		{strings.Replace(small, `"slide",`, `"slide","turn",`, 1), -2, "twice"},
		{strings.Replace(small, `"args":{`, `"args":{"multi_dof_trajectory":{"points":[{}]},`, 1), -1, "multi_dof"},
		{strings.Replace(small, "/follow", "/other", 1), -1, "only goals for /follow"},
		{stamped(1), -3, "ended already"},
		{stamped(9000), -1, "starts at once"},
		{gatetest.Goal("ends are legal", 4, -1.2, 0, 0), -1, "at 0.99 s, the tool would come within the margin, 0.013 m, of keep_out [0.38 -0.3 -0.1]"},
		{gatetest.Goal("far", 2, 0, 0.3, 0), -1, "of leaving the workspace"},
		{gatetest.Goal("fast", 1.5, 2.9, 0, 0), -1, "would pass max_speed, 1 m/s"},
		{gatetest.Goal("round", 9, 3.1, 0, 0), -1, "turn would pass its position limits"},
		{gatetest.Goal("sudden", 0.1, 0.1, 0, 0), -1, "turn would pass its jerk limit"},
		{gatetest.Goal("snap", 0.15, 0, 0, 0.04), -1, "finger would pass its"},
		{gatetest.Goal("slow", 60, 1, 0, 0), -1, "past the step's deadline"},
	}
	simulate(t, func(r *rig) {
		a := r.connect(1)
		for _, c := range cases {
			a.gets(c.goal, c.code, c.reason)
		}
		r.expect(len(r.goals()) == 0 && len(r.recorded(ledger.Denial)) == len(cases), "%d goals, %d denials", len(r.goals()), len(r.recorded(ledger.Denial)))
		a.gets(stamped(3600), 0, "")
	})
}

func TestNothingMovesUnlessAllIsWell(t *testing.T) {
	for reason, spoil := range map[string]func(*rig){
		"/joint_states is stale":          func(r *rig) { r.arm.Break(gatetest.Faults{Frozen: "/joint_states"}) },
		"/wrench is stale":                func(r *rig) { r.arm.Break(gatetest.Faults{Mute: "/wrench"}) },
		"did not take the step's limits":  func(r *rig) { r.arm.Break(gatetest.Faults{RefusesLimits: true}) },
		"bears 41.0 N, past max_force":    func(r *rig) { r.arm.Break(gatetest.Faults{Force: 41}) },
		"the disk is full":                func(r *rig) { r.diskFull.Store(true) },
		"after a stop for lease_lost":     func(r *rig) { r.unleased.Store(true); time.Sleep(time.Second); r.unleased.Store(false) },
		"the arm is moving; wait for the": func(r *rig) { r.connect(1).send(gatetest.Goal("first", 9, 1, 0, 0)) },
	} {
		simulate(t, func(r *rig) {
			spoil(r)
			time.Sleep(time.Second)
			before := len(r.goals())
			r.connect(1).gets(small, rosbridge.InvalidGoal, reason)
			r.expect(len(r.goals()) == before, "a goal went out although %s", reason)
		})
	}
}

func TestOnlyTheActionAndTheStateTopicsPass(t *testing.T) {
	simulate(t, func(r *rig) {
		a := r.connect(1)
		a.send(`{"op":"subscribe","topic":"` + door.Notices + `"}`)
		for _, op := range []string{"publish", "advertise", "subscribe", "advertise_action", "fragment", "png", "set_level"} {
			a.send(`{"op":"` + op + `","topic":"/joint_trajectory","msg":{}}`)
			notice := string(a.next(rosbridge.Publish).Msg)
			r.expect(strings.Contains(notice, op+" /joint_trajectory is refused"), "%s", notice)
		}
		a.send(`{"op":"call_service","id":"c","service":"/limit","args":{"speed":9}}`)
		r.expect(!*a.next(rosbridge.ServiceResponse).Result, "the service was called")
		for _, op := range []string{"publish", "advertise", "call_service"} {
			r.expect(len(r.arm.Received(op)) == 0, "%s reached the controller", op)
		}
		r.expect(len(r.arm.Received("subscribe")) == 2 && len(r.recorded(ledger.Denial)) == 8, "denials: %+v", r.recorded(ledger.Denial))

		a.send(`{"op":"subscribe","id":"s","topic":"joint_states","throttle_rate":100}`)
		time.Sleep(time.Second)
		a.send(`{"op":"unsubscribe","id":"s","topic":"joint_states"}`)
		time.Sleep(time.Second)
		r.expect(len(a.heard) >= 9 && len(a.heard) <= 11 && a.next(rosbridge.Publish).Topic == "joint_states", "%d states came", len(a.heard))
	})
}

func TestOnlyTheHolderConnects(t *testing.T) {
	simulate(t, func(r *rig) {
		refused := func(status string, header http.Header) {
			r.Helper()
			_, err := r.dial(header)
			r.expect(err != nil && strings.Contains(err.Error(), status), "%v got %v", header, err)
		}
		refused("403", nil)
		refused("403", http.Header{"Authorization": {secretOf(2)}})
		refused("403", http.Header{"Authorization": {secretOf(1)}, "Origin": {"https://page.test"}})
		first := r.connect(1)
		for range door.MaxConnections - 1 {
			r.connect(1)
		}
		refused("429", http.Header{"Authorization": {secretOf(1)}})

		r.ok(r.hold(2, 1, time.Minute, gatetest.Envelope("boom")))
		_, open := <-first.heard
		r.expect(!open, "the last holder's connection is open")
		refused("403", http.Header{"Authorization": {secretOf(1)}})
	})
}

func TestLateAndRepeatedTermsGiveNothing(t *testing.T) {
	simulate(t, func(r *rig) {
		envelope := gatetest.Envelope("boom")
		r.ok(r.hold(1, 1, time.Hour, envelope))
		time.Sleep(time.Minute + time.Second)
		r.expect(r.Holder() == nil && errors.Is(r.hold(1, 2, time.Hour, envelope), pilot.ErrEnded), "it outlived its deadline")

		r.ok(r.End(r.Context(), 2, pilot.Revoked))
		r.expect(errors.Is(r.hold(2, 1, time.Hour, envelope), pilot.ErrEnded), "terms that their revocation overtook were taken")

		r.ok(r.hold(3, 1, time.Second, envelope))
		r.ok(r.hold(3, 2, time.Hour, envelope))
		r.ok(r.End(r.Context(), 2, pilot.Revoked))
		time.Sleep(time.Minute)
		r.connect(3).gets(small, 0, "")
	})
}
