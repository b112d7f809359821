package rosbridge

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// JointState is a sensor_msgs/JointState, in the order of the arm's joints.
type JointState struct {
	Stamp                 time.Duration
	Positions, Velocities []float64
}

// DecodeJointState refuses a state that lacks one of the joints.
func DecodeJointState(data []byte, joints []string) (JointState, error) {
	var message struct {
		Header             Header
		Name               []string
		Position, Velocity []number
	}
	if err := json.Unmarshal(data, &message); err != nil {
		return JointState{}, err
	}
	order := orderOf(joints, message.Name)
	if at := slices.Index(order, -1); at >= 0 {
		return JointState{}, fmt.Errorf("it has no joint %s", joints[at])
	}
	state := JointState{message.Header.Stamp.Duration(), arranged(message.Position, order), arranged(message.Velocity, order)}
	if state.Positions == nil || state.Velocities == nil {
		return JointState{}, errors.New("it lacks a finite position and velocity for each joint")
	}
	return state, nil
}

func orderOf(joints, named []string) []int {
	order := make([]int, len(joints))
	for i, joint := range joints {
		order[i] = slices.Index(named, joint)
	}
	return order
}

// DecodeWrench returns the time and the magnitude of a geometry_msgs/WrenchStamped's force.
func DecodeWrench(data []byte) (stamp time.Duration, newtons float64, err error) {
	var message struct {
		Header Header
		Wrench struct{ Force struct{ X, Y, Z number } }
	}
	force, missing := &message.Wrench.Force, number(math.NaN())
	force.X, force.Y, force.Z = missing, missing, missing
	err = json.Unmarshal(data, &message)
	if newtons = math.Hypot(math.Hypot(float64(force.X), float64(force.Y)), float64(force.Z)); err == nil && math.IsNaN(newtons) {
		err = errors.New("it lacks a finite force")
	}
	return message.Header.Stamp.Duration(), newtons, err
}
