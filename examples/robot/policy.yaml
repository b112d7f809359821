version: 1
scope:
  - type: robot
    arm: ur5e
    workspace: [{min: [-0.4, -0.65, -0.05], max: [0.9, 0.8, 0.95]}]
    keep_out: [{min: [0.43, -0.02, -0.05], max: [0.67, 0.22, 0.12]}] # bin B
    max_speed: 1.0
    max_force: 120
standing: [{type: fs, mount: /work, mode: write}]
every_step: [{type: fs, mount: /work, mode: write}]
budget: {max_ttl: 2m}
escalation:
  - name: bin-b-needs-a-person
    within:
      - type: robot
        arm: ur5e
        workspace: [{min: [-0.4, -0.65, -0.05], max: [0.9, 0.8, 0.95]}]
        max_speed: 0.5
        max_force: 40
    decision: ask
