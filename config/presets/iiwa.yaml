# KUKA LBR iiwa with lbr_fri_ros2_stack. Read from the driver's source (October 2024); not confirmed on hardware.
# The driver runs at 100 Hz and smooths the torques at 10 Hz. For quicker contacts, raise update_rate in its
# lbr_controllers.yaml and measured_torque_cutoff_frequency in its lbr_system_config.yaml.
/**:
  ros__parameters:
    topics:
      joint_states: /lbr/joint_states
      robot_description: /lbr/robot_description
    effort_sign: 1  # sources disagree; a wrong sign is reported as a fault, and 'check' finds it
    use_base_wrench: false  # the driver's wrench topic is an estimate for the tool, not a base sensor
    observer:
      bandwidth: 80.0  # the torques hold nothing faster
      effort_cutoff: 10.0  # the driver's measured_torque_cutoff_frequency
