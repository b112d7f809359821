# The shipped UR5e, with the simulated gripper's joint.
urdf: ../../deploy/arms/ur5e.urdf
tool:
  link: tool0
  shapes: [{from: [0, 0, 0.03], to: [0, 0, 0.11], radius: 0.05}]
  joints: [{name: finger_joint, min: 0, max: 0.02, velocity: 0.1}]
payload: {shapes: [{from: [0, 0, 0.13], radius: 0.04}]}
braking: {acceleration: 4, jerk: 40}
path_tolerance: 0.01
controller: {action: /follow, joint_states: /joint_states, wrench: /wrench, period: 2ms, latency: 20ms}
