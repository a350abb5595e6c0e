# Franka FR3 with franka_ros2. Read from the driver's source (v2.5.0); not confirmed on hardware.
/**:
  ros__parameters:
    topics:
      joint_states: franka/joint_states  # 1 kHz; the driver's joint_states is a 30 Hz republish
    effort_sign: 1  # effort is the link-side torque tau_J
    use_base_wrench: false  # set it to true if you have mounted a sensor under the base
