// Package gatetest has an ideal arm behind rosbridge, for tests and benchmarks that need no physics.
package gatetest

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/writ-sandbox/writ/internal/gate/motion"
	"github.com/writ-sandbox/writ/internal/gate/rosbridge"
)

// Faults are what can be made to go wrong.
type Faults struct {
	Force float64
	// Offset is added to the joints' measured positions.
	Offset [3]float64
	// Mute is a topic that is not published, and Frozen one whose stamp stands still.
	Mute, Frozen                       string
	RefusesGoals, RefusesLimits, Abort bool
	// Unplugged drops every connection.
	Unplugged bool
}

// Received is a message that has reached the controller.
type Received struct {
	rosbridge.Message
	At time.Time
}

// Controller follows each trajectory exactly, and publishes its state at an interval.
type Controller struct {
	interval time.Duration
	epoch    time.Time

	mu       sync.Mutex
	faults   Faults
	received []Received
	path     *motion.Path
	// goal is the ID of the one that is active, and answer reaches its sender.
	goal   json.RawMessage
	answer func(rosbridge.Message)
}

// NewController returns one at rest, with every joint at zero.
func NewController(interval time.Duration) *Controller {
	return &Controller{interval: interval, epoch: time.Now().Add(-time.Hour), path: motion.Through([]motion.Point{{Positions: make([]float64, len(Joints))}})}
}

// Break replaces the faults.
func (c *Controller) Break(faults Faults) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = faults
}

// Received returns the messages of an operation.
func (c *Controller) Received(op string) []Received {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.received), func(r Received) bool { return r.Op != op })
}

// Commanded returns the joints' state now.
func (c *Controller) Commanded() motion.Point {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.path.At(time.Since(c.epoch).Seconds())
}

func (c *Controller) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer conn.CloseNow()
	conn.SetReadLimit(-1)
	ctx, hangUp := context.WithCancel(r.Context())
	defer hangUp()
	unsent := make(chan []byte, 1024)
	send := func(m rosbridge.Message) {
		select {
		case unsent <- rosbridge.Encode(m):
		default:
		}
	}
	go rosbridge.Pump(ctx, conn, unsent) //nolint:errcheck // reading fails too
	go func() {
		defer hangUp()
		for ctx.Err() == nil && c.publish(send) {
			time.Sleep(c.interval)
		}
	}()
	for _, data, err := conn.Read(ctx); err == nil; _, data, err = conn.Read(ctx) {
		at := time.Now()
		m, _ := rosbridge.Decode(data)
		c.obey(Received{m, at}, send)
	}
}

func (c *Controller) obey(m Received, send func(rosbridge.Message)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch c.received = append(c.received, m); {
	case m.Op == rosbridge.CallService:
		send(rosbridge.Message{Op: rosbridge.ServiceResponse, ID: m.ID, Result: new(true), Values: rosbridge.Encode(map[string]bool{"success": !c.faults.RefusesLimits})})
	case m.Op == rosbridge.CancelGoal && string(m.ID) == string(c.goal):
		c.holdLocked(rosbridge.Canceled)
	case m.Op == rosbridge.SendGoal && (c.faults.RefusesGoals || pathOf(m.Args).End() < time.Since(c.epoch).Seconds()):
		send(rosbridge.Message{Op: rosbridge.ActionResult, ID: m.ID, Result: new(false), Values: rosbridge.Encode("Action goal was rejected")})
	case m.Op == rosbridge.SendGoal:
		c.finishLocked(rosbridge.Canceled)
		c.path, c.goal, c.answer = pathOf(m.Args), m.ID, send
	}
}

func (c *Controller) holdLocked(status int) {
	c.path = motion.Through([]motion.Point{c.path.At(time.Since(c.epoch).Seconds())})
	c.finishLocked(status)
}

func (c *Controller) finishLocked(status int) {
	if c.goal != nil {
		c.answer(rosbridge.Message{Op: rosbridge.ActionResult, ID: c.goal, Status: status, Result: new(true), Values: rosbridge.Encode(rosbridge.Result{})})
	}
	c.goal = nil
}

func (c *Controller) publish(send func(rosbridge.Message)) (plugged bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Since(c.epoch)
	state := c.path.At(now.Seconds())
	for joint, offset := range c.faults.Offset {
		state.Positions[joint] += offset
	}
	for topic, message := range map[string]map[string]any{
		"/joint_states": {"name": Joints, "position": state.Positions, "velocity": state.Velocities},
		"/wrench":       {"wrench": map[string]any{"force": map[string]float64{"x": 0.6 * c.faults.Force, "y": 0, "z": -0.8 * c.faults.Force}}},
	} {
		if message["header"] = (rosbridge.Header{Stamp: rosbridge.TimeOf(now)}); topic == c.faults.Frozen {
			message["header"] = rosbridge.Header{Stamp: rosbridge.TimeOf(now.Truncate(time.Minute))}
		}
		if topic != c.faults.Mute && !c.faults.Unplugged {
			send(rosbridge.Message{Op: rosbridge.Publish, Topic: topic, Msg: rosbridge.Encode(message)})
		}
	}
	switch {
	case c.goal == nil:
	case c.faults.Abort:
		c.holdLocked(rosbridge.Aborted)
	case now.Seconds() >= c.path.End():
		c.finishLocked(rosbridge.Succeeded)
	default:
		c.answer(rosbridge.Message{Op: rosbridge.Feedback, ID: c.goal, Values: rosbridge.Encode(map[string]any{"joint_names": Joints})})
	}
	return !c.faults.Unplugged
}

func pathOf(args []byte) *motion.Path {
	var goal struct {
		Trajectory struct {
			Header rosbridge.Header
			Points []struct {
				motion.Point
				TimeFromStart rosbridge.Time `json:"time_from_start"`
			}
		}
	}
	if err := json.Unmarshal(args, &goal); err != nil {
		panic(err)
	}
	var points []motion.Point
	for _, p := range goal.Trajectory.Points {
		p.Time = (goal.Trajectory.Header.Stamp.Duration() + p.TimeFromStart.Duration()).Seconds()
		points = append(points, p.Point)
	}
	return motion.Through(points)
}
