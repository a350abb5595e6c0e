# KUKA LBR iiwa with lbr_fri_ros2_stack. Read from the driver's source (October 2024); not confirmed on hardware.
# The driver runs at 100 Hz and smooths the torques at 10 Hz. For quicker contacts, raise update_rate in its
# lbr_controllers.yaml and measured_torque_cutoff_frequency in its lbr_system_config.yaml.
# With open_loop: true in that file, the default, it publishes the commanded positions as the measured ones.
# They are close under position control. Set it to false if the arm yields, as under impedance control.
/**:
  ros__parameters:
    topics:
      joint_states: /lbr/joint_states  # lbr is the driver's robot_name
      robot_description: /lbr/robot_description
    effort_sign: -1  # the torques in real logs are opposite to inverse dynamics
    use_base_wrench: false  # the driver's wrench topic is an estimate for the tool, not a base sensor
    observer:
      bandwidth: 80.0  # the torques hold nothing faster
      effort_cutoff: 10.0  # the driver's measured_torque_cutoff_frequency

/**/sim_arm:
  ros__parameters:
    joint_rate: 100.0
