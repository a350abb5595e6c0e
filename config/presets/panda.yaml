# Franka Emika Panda with franka_ros2. Read from the driver's source (v0.1.0); not confirmed on hardware.
# The topics are relative, so give the driver's namespace if it has one, such as namespace:=NS_1.
/**:
  ros__parameters:
    topics:
      joint_states: franka/joint_states  # 1 kHz; the driver's joint_states is a 30 Hz republish
      # The fingers, if there is a hand. Later releases of the driver use the second name.
      other_joint_states: [panda_gripper/joint_states, franka_gripper/joint_states]
    effort_sign: 1  # effort is the link-side torque tau_J
    use_base_wrench: false  # set it to true if you have mounted a sensor under the base
