package rosbridge

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/gate/motion"
)

// ActionType is the one action that passes.
const ActionType = "control_msgs/action/FollowJointTrajectory"

// The action's error codes.
const (
	Successful            = 0
	InvalidGoal           = -1
	InvalidJoints         = -2
	OldHeaderTimestamp    = -3
	PathToleranceViolated = -4
	GoalToleranceViolated = -5
)

// How a goal has ended, as action_msgs/GoalStatus has it.
const (
	Succeeded = 4
	Canceled  = 5
	Aborted   = 6
)

// Limits on a goal.
const (
	MaxPoints   = 4096
	MaxDuration = 5 * time.Minute
	minSpacing  = 500 * time.Microsecond
	// restingSpeed is what a goal's last velocities may be, and count as zero.
	restingSpeed = 1e-3
)

// Result is the action's.
type Result struct {
	Code   int    `json:"error_code"`
	Reason string `json:"error_string"`
}

// Failure returns a Result that is not Successful.
func Failure(code int, format string, args ...any) *Result {
	return &Result{code, fmt.Sprintf(format, args...)}
}

// Goal is a trajectory, in the order of the arm's joints.
type Goal struct {
	// Stamp is zero if it is to start at once.
	Stamp  time.Duration
	Points []motion.Point
}

type point[Number any] struct {
	Positions     []Number `json:"positions"`
	Velocities    []Number `json:"velocities"`
	Accelerations []Number `json:"accelerations"`
	Effort        []Number `json:"effort,omitempty"`
	TimeFromStart Time     `json:"time_from_start"`
}

// DecodeGoal reads the arguments of a goal. Its tolerances are left out, so the controller's own apply.
func DecodeGoal(args []byte, joints []string) (Goal, *Result) {
	var message struct {
		Trajectory struct {
			Header     Header
			JointNames []string `json:"joint_names"`
			// Each is read only once they have been counted.
			Points []json.RawMessage
		}
		MultiDOF struct{ Points []struct{} } `json:"multi_dof_trajectory"`
	}
	if err := json.Unmarshal(args, &message); err != nil {
		return Goal{}, Failure(InvalidGoal, "the goal is not a FollowJointTrajectory's: %.200s", err)
	}
	trajectory := message.Trajectory
	order, failure := orderOfGoal(joints, trajectory.JointNames)
	switch {
	case failure != nil:
		return Goal{}, failure
	case len(message.MultiDOF.Points) > 0:
		return Goal{}, Failure(InvalidGoal, "multi_dof_trajectory is not checked, so it must be empty")
	case len(trajectory.Points) == 0 || len(trajectory.Points) > MaxPoints:
		return Goal{}, Failure(InvalidGoal, "the goal has %d points, and needs 1 to %d", len(trajectory.Points), MaxPoints)
	}
	goal, earliest := Goal{Stamp: trajectory.Header.Stamp.Duration()}, time.Duration(0)
	for i, raw := range trajectory.Points {
		decoded, at, fault := decodePoint(raw, order)
		if fault == "" && (at < earliest || (at > 0 && at < minSpacing)) {
			fault = fmt.Sprintf("is at %s; times must rise from zero, by at least %s a point", at, minSpacing)
		}
		if fault == "" && i > 0 && (decoded.Velocities == nil) != (goal.Points[0].Velocities == nil) {
			fault = "differs from the first; give velocities for every point or for none"
		}
		if fault != "" {
			return Goal{}, Failure(InvalidGoal, "point %d %s", i, fault)
		}
		goal.Points, earliest = append(goal.Points, decoded), at+minSpacing
	}
	last := goal.Points[len(goal.Points)-1]
	if at := slices.IndexFunc(last.Velocities, func(v float64) bool { return math.Abs(v) > restingSpeed }); at >= 0 {
		return Goal{}, Failure(InvalidGoal, "the goal must end at rest, and %s does not", joints[at])
	}
	return goal, nil
}

func orderOfGoal(joints, named []string) ([]int, *Result) {
	if at := slices.IndexFunc(named, func(name string) bool { return !slices.Contains(joints, name) }); at >= 0 {
		return nil, Failure(InvalidJoints, "the arm has no joint %.64q", named[at])
	}
	order := orderOf(joints, named)
	if at := slices.Index(order, -1); at >= 0 {
		return nil, Failure(InvalidJoints, "the goal lacks the joint %s", joints[at])
	}
	if len(named) > len(joints) {
		return nil, Failure(InvalidJoints, "the goal names a joint twice")
	}
	return order, nil
}

func decodePoint(raw []byte, order []int) (decoded motion.Point, at time.Duration, fault string) {
	var p point[number]
	if err := json.Unmarshal(raw, &p); err != nil {
		return decoded, 0, fmt.Sprintf("is not a JointTrajectoryPoint: %.200s", err)
	}
	at = p.TimeFromStart.Duration()
	decoded = motion.Point{Time: at.Seconds(), Positions: arranged(p.Positions, order), Velocities: arranged(p.Velocities, order), Accelerations: arranged(p.Accelerations, order)}
	whole := func(given []number, sorted []float64) bool { return len(given) == len(sorted) }
	switch {
	case decoded.Positions == nil || !whole(p.Positions, decoded.Positions):
		fault = "needs one finite position for each joint"
	case !whole(p.Velocities, decoded.Velocities) || !whole(p.Accelerations, decoded.Accelerations):
		fault = "needs one finite velocity and acceleration for each joint, or none"
	case decoded.Accelerations != nil && decoded.Velocities == nil:
		fault = "has accelerations but no velocities"
	case len(p.Effort) > 0:
		fault = "has effort, which is not checked"
	case at > MaxDuration:
		fault = fmt.Sprintf("is later than %s", MaxDuration)
	}
	return decoded, at, fault
}

// Trajectory is a path as the controller gets it, but for when it starts.
type Trajectory struct{ names, points json.RawMessage }

// TrajectoryOf counts times from the path's start.
func TrajectoryOf(joints []string, path *motion.Path) Trajectory {
	points := make([]point[float64], len(path.Points))
	for i, p := range path.Points {
		points[i] = point[float64]{p.Positions, p.Velocities, p.Accelerations, nil, TimeOf(Seconds(p.Time) - Seconds(path.Start()))}
	}
	return Trajectory{Encode(joints), Encode(points)}
}

// Goal returns the message that has it start at a time on the controller's clock, which may have passed.
func (t Trajectory) Goal(action string, id json.RawMessage, start time.Duration, feedback bool) []byte {
	// A stamp of zero would mean at once.
	return fmt.Appendf(nil, `{"op":%q,"id":%s,"action":%s,"action_type":%q,"feedback":%t,"args":{"trajectory":{"header":%s,"joint_names":%s,"points":%s}}}`,
		SendGoal, id, Encode(action), ActionType, feedback, Encode(Header{TimeOf(max(start, 1))}), t.names, t.points)
}
