# Every parameter, at its default. Copy this file, and keep only what you change.
# 'make docs' writes it from contact_flow_filter/settings.py.
/**:
  ros__parameters:
    # The arm's URDF file. If empty, the nodes read `robot_description`.
    urdf: ""
    # The arm's joints. If empty, the chain whose joints are published.
    # joints: [first, second]
    # Whether there is a force/torque sensor under the base.
    use_base_wrench: true
    # Whether the joints have torque sensors. If not, efforts are ignored.
    use_joint_torques: true
    # 1 if effort has the sign of inverse dynamics, -1 if the driver reverses it.
    effort_sign: 1
    # Gravity in the root link [m/s²].
    gravity: [0.0, 0.0, -9.81]
    # A file from 'calibrate'. If empty, the URDF is the start.
    calibration: ""
    # Seeds all sampling.
    seed: 0
    # Of the markers and the particles [Hz].
    display_rate: 30.0

    topics:
      # The driver's fast joint states.
      joint_states: "joint_states"
      # More topics with the positions of joints off the chain: a gripper, a rail, a torso.
      # other_joint_states: [first, second]
      # The base sensor's wrench.
      base_wrench: "base_wrench"
      # The wrist sensor's wrench.
      wrist_wrench: "wrist_wrench"
      # The URDF, if `urdf` is empty.
      robot_description: "robot_description"

    wrench_sensor:
      # The base sensor's position in the root link [m]. If empty, that of the arm's base link.
      # xyz: [0.0, 0.0, 0.0]
      # Its roll, pitch and yaw in the root link [rad]. If empty, the base link's.
      # rpy: [0.0, 0.0, 0.0]
      # 1 if it reports the load that the arm puts on it, -1 if it reports the reaction.
      sign: 1

    wrist_sensor:
      # The link in whose frame a wrist sensor reports. It carries that link and all beyond. If
      # empty, there is none.
      link: ""
      # 1 if it reports the load that the tool puts on it, -1 if it reports the reaction.
      sign: 1

    payload:
      # A load that the URDF lacks [kg].
      mass: 0.0
      # Its centre of mass, in the child link of the arm's last joint [m].
      com: [0.0, 0.0, 0.0]

    tool:
      # A tool that the URDF lacks: 'box X Y Z', 'cylinder RADIUS LENGTH', 'capsule RADIUS LENGTH',
      # 'sphere RADIUS' [m], or a mesh file. If empty, there is none. It may be set while running,
      # as may the tool's other parameters.
      shape: ""
      # Contacts on it have this as their link.
      name: "attached_tool"
      # The link that holds it. If empty, a wrist sensor's, or else the last joint's child.
      link: ""
      # The shape's centre, or the mesh's origin, in that link [m].
      xyz: [0.0, 0.0, 0.0]
      # Its roll, pitch and yaw in that link [rad].
      rpy: [0.0, 0.0, 0.0]
      # Of a mesh: 0.001 if it is in millimetres.
      scale: 1.0

    observer:
      # Of each of the two low-pass stages [1/s]. Residuals lag by 2 / this.
      bandwidth: 200.0
      # If the driver low-passes the efforts, its cutoff, which is then undone [Hz].
      effort_cutoff: 0.0

    filter:
      # The most hypotheses, and the belief's samples of each contact.
      particles: 100
      # The most contacts at one time.
      max_contacts: 3
      # A lighter push is not reported [N].
      min_force: 2.0
      # The friction cone that no force may leave.
      friction: 1.0

    flow:
      # 'auto' takes the shipped model that fits the arm, if any; 'none' uses geometry alone;
      # anything else is the path of a model from 'train'.
      model: "auto"
      # Where the model runs. 'auto' takes CUDA only if it works and is faster.
      provider: "auto"
      # Pairs of points drawn in each call.
      samples: 100

    regions:
      # A file of buttons, sliders and zones. It may be set while running.
      file: ""
      # Each NAME=NEWTONS overrides the file's threshold. They may be set while running.
      # thresholds: [first, second]
