package gatetest

import (
	"fmt"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/gate/arm"
	"github.com/writ-sandbox/writ/internal/gate/rosbridge"
)

// Joints are those of a boom that turns about z and slides out along itself, with a gripper.
var Joints = []string{"turn", "slide", "finger"}

// URDF has the boom's tip at 0.5 m along x.
const URDF = `<robot name="boom">
  <link name="base"/>
  <link name="column"><collision><geometry><sphere radius="0.05"/></geometry></collision></link>
  <link name="boom"><collision><origin xyz="-0.2 0 0"/><geometry><box size="0.4 0.04 0.04"/></geometry></collision></link>
  <joint name="turn" type="revolute">
    <parent link="base"/><child link="column"/><axis xyz="0 0 1"/><limit lower="-3" upper="3" velocity="2"/>
  </joint>
  <joint name="slide" type="prismatic">
    <parent link="column"/><child link="boom"/><origin xyz="0.5 0 0"/><limit lower="0" upper="0.4" velocity="1"/>
  </joint>
</robot>`

// Description names the URDF as boom.urdf, and ends inside its controller, where timing may be added.
const Description = `urdf: boom.urdf
tool:
  link: boom
  shapes: [{from: [0, 0, 0], radius: 0.04}]
  joints: [{name: finger, min: 0, max: 0.04, velocity: 0.2}]
braking: {acceleration: 4, jerk: 40}
controller:
  action: /follow
  joint_states: /joint_states
  wrench: /wrench
  limits: {service: /limit, max_speed: speed, max_force: force}
`

// Boom returns the parsed Description.
func Boom() *arm.Description {
	d, err := arm.Parse([]byte(Description), func(string) ([]byte, error) { return []byte(URDF), nil })
	if err != nil {
		panic(err)
	}
	return d
}

// Envelope lets the boom turn to the left, but not a radian to the right.
func Envelope(name string) capability.Capability {
	return capability.Capability{
		Type: capability.Robot, Arm: name, MaxSpeed: 1, MaxForce: 40,
		Workspace: []capability.Box{{Min: [3]float64{-0.8, -0.8, -0.2}, Max: [3]float64{0.8, 0.8, 0.2}}},
		KeepOut:   []capability.Box{{Min: [3]float64{0.38, -0.3, -0.1}, Max: [3]float64{0.5, -0.2, 0.1}}},
	}
}

// Goal returns the message for a straight line to some positions.
func Goal(id string, seconds, turn, slide, finger float64) string {
	return GoalOf(id, fmt.Sprintf(`{"joint_names":["turn","slide","finger"],"points":[{"positions":[%g,%g,%g],"time_from_start":%s}]}`,
		turn, slide, finger, rosbridge.Encode(rosbridge.TimeOf(rosbridge.Seconds(seconds)))))
}

// GoalOf returns the message for a trajectory.
func GoalOf(id, trajectory string) string {
	return fmt.Sprintf(`{"op":"send_action_goal","id":%q,"action":"/follow","action_type":%q,"args":{"trajectory":%s}}`, id, rosbridge.ActionType, trajectory)
}
