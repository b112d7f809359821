<?xml version="1.0"?>
<!--
  A UR5e, with the link and joint names of Universal Robots' ROS 2 driver.
  Lengths, ranges, speeds and torques are Universal Robots' published figures.
  The collision shapes are estimates, each taken for the capsule around it: measure your own, with its cables.
-->
<robot name="ur5e">
  <link name="base_link"/>
  <link name="base_link_inertia"/>
  <link name="shoulder_link">
    <collision><origin xyz="0 0 -0.015"/><geometry><cylinder radius="0.065" length="0.07"/></geometry></collision>
  </link>
  <link name="upper_arm_link">
    <collision><origin xyz="0 0 0.095"/><geometry><cylinder radius="0.065" length="0.11"/></geometry></collision>
    <collision><origin xyz="-0.2125 0 0.138" rpy="0 1.570796327 0"/><geometry><cylinder radius="0.055" length="0.425"/></geometry></collision>
  </link>
  <link name="forearm_link">
    <collision><origin xyz="0 0 0.075"/><geometry><cylinder radius="0.06" length="0.15"/></geometry></collision>
    <collision><origin xyz="-0.1961 0 0.007" rpy="0 1.570796327 0"/><geometry><cylinder radius="0.045" length="0.3922"/></geometry></collision>
  </link>
  <link name="wrist_1_link">
    <collision><origin xyz="0 0 -0.07"/><geometry><cylinder radius="0.045" length="0.14"/></geometry></collision>
  </link>
  <link name="wrist_2_link">
    <collision><origin xyz="0 0 -0.06"/><geometry><cylinder radius="0.045" length="0.12"/></geometry></collision>
  </link>
  <link name="wrist_3_link">
    <collision><origin xyz="0 0 -0.07"/><geometry><cylinder radius="0.045" length="0.1"/></geometry></collision>
  </link>
  <link name="tool0"/>

  <joint name="base_link-base_link_inertia" type="fixed">
    <parent link="base_link"/><child link="base_link_inertia"/>
    <origin rpy="0 0 3.141592654"/>
  </joint>
  <joint name="shoulder_pan_joint" type="revolute">
    <parent link="base_link_inertia"/><child link="shoulder_link"/>
    <origin xyz="0 0 0.1625"/><axis xyz="0 0 1"/>
    <limit lower="-6.283185307" upper="6.283185307" velocity="3.141592654" effort="150"/>
  </joint>
  <joint name="shoulder_lift_joint" type="revolute">
    <parent link="shoulder_link"/><child link="upper_arm_link"/>
    <origin rpy="1.570796327 0 0"/><axis xyz="0 0 1"/>
    <limit lower="-6.283185307" upper="6.283185307" velocity="3.141592654" effort="150"/>
  </joint>
  <joint name="elbow_joint" type="revolute">
    <parent link="upper_arm_link"/><child link="forearm_link"/>
    <origin xyz="-0.425 0 0"/><axis xyz="0 0 1"/>
    <limit lower="-3.141592654" upper="3.141592654" velocity="3.141592654" effort="150"/>
  </joint>
  <joint name="wrist_1_joint" type="revolute">
    <parent link="forearm_link"/><child link="wrist_1_link"/>
    <origin xyz="-0.3922 0 0.1333"/><axis xyz="0 0 1"/>
    <limit lower="-6.283185307" upper="6.283185307" velocity="3.141592654" effort="28"/>
  </joint>
  <joint name="wrist_2_joint" type="revolute">
    <parent link="wrist_1_link"/><child link="wrist_2_link"/>
    <origin xyz="0 -0.0997 0" rpy="1.570796327 0 0"/><axis xyz="0 0 1"/>
    <limit lower="-6.283185307" upper="6.283185307" velocity="3.141592654" effort="28"/>
  </joint>
  <joint name="wrist_3_joint" type="revolute">
    <parent link="wrist_2_link"/><child link="wrist_3_link"/>
    <origin xyz="0 0.0996 0" rpy="-1.570796327 0 0"/><axis xyz="0 0 1"/>
    <limit lower="-6.283185307" upper="6.283185307" velocity="3.141592654" effort="28"/>
  </joint>
  <joint name="wrist_3_link-tool0" type="fixed">
    <parent link="wrist_3_link"/><child link="tool0"/>
  </joint>
</robot>
