# A UR5e with a gripper that holds a small part. Change the tool, the payload and the names to yours.
version: 1
urdf: ur5e.urdf
tool:
  link: tool0
  shapes: [{from: [0, 0, 0.03], to: [0, 0, 0.11], radius: 0.05}]
payload:
  mass: 0.1
  shapes: [{from: [0, 0, 0.13], radius: 0.04}]
# Universal Robots publishes no such limits. Its ROS driver brakes at this rate, and the jerk is a choice.
braking: {acceleration: 4, jerk: 40}
path_tolerance: 0.01
controller:
  action: /joint_trajectory_controller/follow_joint_trajectory
  joint_states: /joint_states
  wrench: /force_torque_sensor_broadcaster/wrench
  period: 2ms
  latency: 20ms
  stale_after: 100ms
