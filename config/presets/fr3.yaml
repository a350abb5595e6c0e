# Franka FR3 with franka_ros2. Read from the driver's source (June 2026); not confirmed on hardware.
# The topics are relative, so give the driver's namespace if it has one. On its Humble branch,
# franka.config.yaml names NS_1: launch with namespace:=NS_1, and subscribe to /NS_1/contacts.
/**:
  ros__parameters:
    topics:
      joint_states: franka/joint_states  # 1 kHz; the driver's joint_states is a 30 Hz republish
      other_joint_states: [franka_gripper/joint_states]  # the fingers, if there is a hand
    effort_sign: 1  # effort is the link-side torque tau_J
    use_base_wrench: false  # set it to true if you have mounted a sensor under the base
