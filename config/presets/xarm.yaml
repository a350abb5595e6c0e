# A UFACTORY xArm with xarm_ros2, on a force/torque sensor of your own.
# Read from the driver's source; not confirmed on hardware.
# Name your sensor's topic in topics.base_wrench. The driver's uf_ftsensor topics are of a sensor at the wrist.
# On its own, the driver publishes joint states at 5 Hz, which is too slow: start it with report_type:=dev,
# for 100 Hz. Under ros2_control they come at the controller manager's update_rate.
/**:
  ros__parameters:
    topics:
      joint_states: xarm/joint_states  # xarm is the driver's hw_ns; the gripper's joints come here too
    use_joint_torques: false  # the joints have no torque sensors
    use_base_wrench: true

/**/sim_arm:
  ros__parameters:
    joint_rate: 100.0
