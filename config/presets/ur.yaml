# A Universal Robots arm with Universal_Robots_ROS2_Driver, on a force/torque sensor of your own.
# Read from the driver's source; not confirmed on hardware.
# Name your sensor's topic in topics.base_wrench. Its axes are taken to be those of base_link_inertia, which is
# base_link turned by 180 degrees about z; wrench_sensor.rpy sets others.
# The driver's force_torque_sensor_broadcaster gives the controller's actual_TCP_force. That is no base sensor.
/**:
  ros__parameters:
    topics:
      joint_states: joint_states  # at the controller manager's update_rate: 500 Hz on an e-Series
    use_joint_torques: false  # the efforts are motor currents
    use_base_wrench: true

/**/sim_arm:
  ros__parameters:
    joint_rate: 500.0
