<?xml version="1.0"?>
<!--
  Kinematics, limits, masses and inertias are the KUKA LBR iiwa 14's, as published in
  lbr-stack/lbr_fri_ros2_stack. The shell is this project's own (meshes/make_reference_arm.py).
  For the demo and tests: not for use with a real arm.
-->
<robot name="reference_arm">
  <material name="graphite"><color rgba="0.3 0.32 0.35 1"/></material>
  <material name="light_grey"><color rgba="0.86 0.87 0.89 1"/></material>
  <material name="steel_blue"><color rgba="0.42 0.58 0.72 1"/></material>

  <link name="link_0">
    <inertial>
      <origin xyz="-0.012822 0 0.071507"/>
      <mass value="7.050378"/>
      <inertia ixx="0.031226" ixy="0" ixz="0.000871" iyy="0.039697" iyz="0" izz="0.043102"/>
    </inertial>
    <visual>
      <geometry><mesh filename="package://contact_flow_filter/meshes/link_0.stl"/></geometry>
      <material name="graphite"/>
    </visual>
    <collision>
      <geometry><mesh filename="package://contact_flow_filter/meshes/link_0.stl"/></geometry>
    </collision>
  </link>

  <joint name="joint_1" type="revolute">
    <parent link="link_0"/>
    <child link="link_1"/>
    <origin xyz="0 0 0.1475"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9670597283903604" upper="2.9670597283903604" effort="200" velocity="1.4835298641951802"/>
  </joint>
  <link name="link_1">
    <inertial>
      <origin xyz="0 -0.033795 0.132404"/>
      <mass value="5.289529"/>
      <inertia ixx="0.042462" ixy="0" ixz="0" iyy="0.042838" iyz="0.006341" izz="0.01587"/>
    </inertial>
    <visual>
      <geometry><mesh filename="package://contact_flow_filter/meshes/link_1.stl"/></geometry>
      <material name="light_grey"/>
    </visual>
    <collision>
      <geometry><mesh filename="package://contact_flow_filter/meshes/link_1.stl"/></geometry>
    </collision>
  </link>

  <joint name="joint_2" type="revolute">
    <parent link="link_1"/>
    <child link="link_2"/>
    <origin xyz="0 -0.01 0.2125"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.0943951023931953" upper="2.0943951023931953" effort="200" velocity="1.4835298641951802"/>
  </joint>
  <link name="link_2">
    <inertial>
      <origin xyz="0.000136 0.047548 0.076322"/>
      <mass value="5.688888"/>
      <inertia ixx="0.055182" ixy="-0.000033" ixz="0.000056" iyy="0.053983" iyz="0.010034" izz="0.016523"/>
    </inertial>
    <visual>
      <geometry><mesh filename="package://contact_flow_filter/meshes/link_2.stl"/></geometry>
      <material name="steel_blue"/>
    </visual>
    <collision>
      <geometry><mesh filename="package://contact_flow_filter/meshes/link_2.stl"/></geometry>
    </collision>
  </link>

  <joint name="joint_3" type="revolute">
    <parent link="link_2"/>
    <child link="link_3"/>
    <origin xyz="0 0.01 0.228"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9670597283903604" upper="2.9670597283903604" effort="200" velocity="1.7453292519943295"/>
  </joint>
  <link name="link_3">
    <inertial>
      <origin xyz="0 0.034913 0.123108"/>
      <mass value="3.461245"/>
      <inertia ixx="0.02172" ixy="0" ixz="0" iyy="0.02073" iyz="-0.003845" izz="0.007701"/>
    </inertial>
    <visual>
      <geometry><mesh filename="package://contact_flow_filter/meshes/link_3.stl"/></geometry>
      <material name="light_grey"/>
    </visual>
    <collision>
      <geometry><mesh filename="package://contact_flow_filter/meshes/link_3.stl"/></geometry>
    </collision>
  </link>

  <joint name="joint_4" type="revolute">
    <parent link="link_3"/>
    <child link="link_4"/>
    <origin xyz="0 0.0105 0.192"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-2.0943951023931953" upper="2.0943951023931953" effort="200" velocity="1.3089969389957472"/>
  </joint>
  <link name="link_4">
    <inertial>
      <origin xyz="0 -0.039793 0.086944"/>
      <mass value="4.122995"/>
      <inertia ixx="0.03241" ixy="0" ixz="0" iyy="0.030758" iyz="-0.006022" izz="0.009883"/>
    </inertial>
    <visual>
      <geometry><mesh filename="package://contact_flow_filter/meshes/link_4.stl"/></geometry>
      <material name="steel_blue"/>
    </visual>
    <collision>
      <geometry><mesh filename="package://contact_flow_filter/meshes/link_4.stl"/></geometry>
    </collision>
  </link>

  <joint name="joint_5" type="revolute">
    <parent link="link_4"/>
    <child link="link_5"/>
    <origin xyz="0 -0.0105 0.2075"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9670597283903604" upper="2.9670597283903604" effort="200" velocity="2.2689280275926285"/>
  </joint>
  <link name="link_5">
    <inertial>
      <origin xyz="0 -0.029824 0.076267"/>
      <mass value="1.563756"/>
      <inertia ixx="0.008677" ixy="0" ixz="0" iyy="0.007297" iyz="0.002869" izz="0.003935"/>
    </inertial>
    <visual>
      <geometry><mesh filename="package://contact_flow_filter/meshes/link_5.stl"/></geometry>
      <material name="light_grey"/>
    </visual>
    <collision>
      <geometry><mesh filename="package://contact_flow_filter/meshes/link_5.stl"/></geometry>
    </collision>
  </link>

  <joint name="joint_6" type="revolute">
    <parent link="link_5"/>
    <child link="link_6"/>
    <origin xyz="0 -0.0707 0.1925"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.0943951023931953" upper="2.0943951023931953" effort="200" velocity="2.356194490192345"/>
  </joint>
  <link name="link_6">
    <inertial>
      <origin xyz="0 0.07102 0.00495"/>
      <mass value="2.457878"/>
      <inertia ixx="0.007227" ixy="0" ixz="0" iyy="0.006958" iyz="0.000318" izz="0.004734"/>
    </inertial>
    <visual>
      <geometry><mesh filename="package://contact_flow_filter/meshes/link_6.stl"/></geometry>
      <material name="steel_blue"/>
    </visual>
    <collision>
      <geometry><mesh filename="package://contact_flow_filter/meshes/link_6.stl"/></geometry>
    </collision>
  </link>

  <joint name="joint_7" type="revolute">
    <parent link="link_6"/>
    <child link="link_7"/>
    <origin xyz="0 0.0707 0.091"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.0543261909900763" upper="3.0543261909900763" effort="200" velocity="2.356194490192345"/>
  </joint>
  <link name="link_7">
    <inertial>
      <origin xyz="0.000003 -0.000002 0.013782"/>
      <mass value="0.265331"/>
      <inertia ixx="0.000175" ixy="0" ixz="0" iyy="0.000175" iyz="0" izz="0.000306"/>
    </inertial>
    <visual>
      <geometry><mesh filename="package://contact_flow_filter/meshes/link_7.stl"/></geometry>
      <material name="graphite"/>
    </visual>
    <collision>
      <geometry><mesh filename="package://contact_flow_filter/meshes/link_7.stl"/></geometry>
    </collision>
  </link>

  <joint name="flange_joint" type="fixed">
    <parent link="link_7"/>
    <child link="flange"/>
    <origin xyz="0 0 0.035"/>
  </joint>
  <link name="flange"/>
</robot>
