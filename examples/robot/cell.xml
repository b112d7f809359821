<!--
  A UR5e with a gripper, two bins, a part and a sprung plate. It is written from the arm's published lengths, not from the gate's URDF:
  every body is unturned, with the arm stretched out along x. Geoms of group 3 are the volumes that tests judge by.
-->
<mujoco model="cell">
  <compiler angle="radian"/>
  <option timestep="0.002" integrator="implicitfast" cone="elliptic" impratio="10" noslip_iterations="2"/>
  <default>
    <geom solref="0.005 1" friction="1.5 0.02 0.001" condim="4"/>
    <joint axis="0 1 0" armature="0.1"/>
    <default class="link"><geom type="capsule" group="3" contype="0" conaffinity="0"/></default>
    <default class="large"><position kp="20000" kv="400" forcerange="-150 150"/></default>
    <default class="small"><position kp="4000" kv="50" forcerange="-28 28"/></default>
    <default class="finger">
      <joint type="slide" armature="1"/>
      <geom type="box" size="0.004 0.03 0.01" mass="0.05"/>
    </default>
  </default>
  <worldbody>
    <body name="shoulder" pos="0 0 0.1625" gravcomp="1">
      <joint name="shoulder_pan_joint" axis="0 0 1"/>
      <geom class="link" fromto="0 0 -0.05 0 0 0.02" size="0.065" mass="3.761"/>
      <body name="upper_arm" gravcomp="1">
        <joint name="shoulder_lift_joint"/>
        <geom class="link" fromto="0 0.04 0 0 0.15 0" size="0.065" mass="3"/>
        <geom class="link" fromto="0 0.138 0 0.425 0.138 0" size="0.055" mass="5.058"/>
        <body name="forearm" pos="0.425 0 0" gravcomp="1">
          <joint name="elbow_joint"/>
          <geom class="link" fromto="0 0 0 0 0.15 0" size="0.06" mass="1"/>
          <geom class="link" fromto="0 0.007 0 0.3922 0.007 0" size="0.045" mass="1.846"/>
          <body name="wrist_1" pos="0.3922 0.1333 0" gravcomp="1">
            <joint name="wrist_1_joint"/>
            <geom class="link" fromto="0 -0.14 0 0 0 0" size="0.045" mass="1.37"/>
            <body name="wrist_2" pos="0 0 -0.0997" gravcomp="1">
              <joint name="wrist_2_joint" axis="0 0 -1"/>
              <geom class="link" fromto="0 0 0.12 0 0 0" size="0.045" mass="1.3"/>
              <body name="wrist_3" pos="0 0.0996 0" gravcomp="1">
                <joint name="wrist_3_joint"/>
                <geom class="link" fromto="0 -0.12 0 0 -0.02 0" size="0.045" mass="0.365"/>
                <body name="gripper" gravcomp="1">
                  <site name="flange"/>
                  <site name="tip" pos="0 0.13 0"/>
                  <geom type="cylinder" fromto="0 0 0 0 0.08 0" size="0.038" mass="0.4"/>
                  <geom class="link" fromto="0 0.03 0 0 0.11 0" size="0.05" mass="0"/>
                  <geom class="link" type="sphere" pos="0 0.13 0" size="0.04" mass="0"/>
                  <body pos="-0.032 0.11 0" childclass="finger" gravcomp="1"><joint name="finger_joint" axis="1 0 0"/><geom/></body>
                  <body pos="0.032 0.11 0" childclass="finger" gravcomp="1"><joint name="other_finger" axis="-1 0 0"/><geom/></body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
    <body name="part" pos="0.45 -0.3 0.02"><freejoint/><geom type="box" size="0.02 0.02 0.02" mass="0.1"/></body>
    <body name="plate" pos="0.25 0.5 0.09" gravcomp="1">
      <joint type="slide" axis="0 0 1" stiffness="4000" damping="60"/>
      <geom type="box" size="0.06 0.06 0.01" mass="0.2"/>
    </body>
    <geom type="plane" size="2 2 0.1"/>
    <body name="bin_a" pos="0.45 -0.3 0.03">
      <geom type="box" size="0.005 0.1 0.03" pos="0.1 0 0"/><geom type="box" size="0.005 0.1 0.03" pos="-0.1 0 0"/>
      <geom type="box" size="0.1 0.005 0.03" pos="0 0.1 0"/><geom type="box" size="0.1 0.005 0.03" pos="0 -0.1 0"/>
    </body>
    <body name="bin_b" pos="0.55 0.1 0.03">
      <geom type="box" size="0.005 0.1 0.03" pos="0.1 0 0"/><geom type="box" size="0.005 0.1 0.03" pos="-0.1 0 0"/>
      <geom type="box" size="0.1 0.005 0.03" pos="0 0.1 0"/><geom type="box" size="0.1 0.005 0.03" pos="0 -0.1 0"/>
    </body>
  </worldbody>
  <equality><joint joint1="other_finger" joint2="finger_joint" solref="0.005 1"/></equality>
  <actuator>
    <position class="large" joint="shoulder_pan_joint"/>
    <position class="large" joint="shoulder_lift_joint"/>
    <position class="large" joint="elbow_joint"/>
    <position class="small" joint="wrist_1_joint"/>
    <position class="small" joint="wrist_2_joint"/>
    <position class="small" joint="wrist_3_joint"/>
    <position joint="finger_joint" kp="12000" kv="300"/>
  </actuator>
  <sensor><force site="flange"/></sensor>
</mujoco>
