# The simulated UR5e. Its timing is loose, since the simulator shares a machine with everything else.
version: 1
urdf: ../../deploy/arms/ur5e.urdf
tool:
  link: tool0
  shapes: [{from: [0, 0, 0.03], to: [0, 0, 0.11], radius: 0.05}]
  joints: [{name: finger_joint, min: 0, max: 0.02, velocity: 0.1}]
payload:
  mass: 0.1
  shapes: [{from: [0, 0, 0.13], radius: 0.04}]
braking: {acceleration: 4, jerk: 40}
path_tolerance: 0.01
controller:
  action: /joint_trajectory_controller/follow_joint_trajectory
  joint_states: /joint_states
  wrench: /force_torque_sensor_broadcaster/wrench
  limits: {service: /set_limits, max_speed: speed, max_force: force, payload_mass: mass}
  period: 2ms
  latency: 100ms
  stale_after: 3s
