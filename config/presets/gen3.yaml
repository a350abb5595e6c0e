# Kinova Gen3 with ros2_kortex. Read from the driver's source (April 2026); not confirmed on hardware.
/**:
  ros__parameters:
    topics:
      joint_states: joint_states  # 1 kHz
    effort_sign: -1  # the driver passes on the actuators' torque, which has the opposite sign
    use_base_wrench: false  # set it to true if you have mounted a sensor under the base
