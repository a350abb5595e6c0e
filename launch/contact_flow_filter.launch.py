"""The observer and the estimator, beside an arm's driver."""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from contact_flow_filter.files import PACKAGE, share_directory
from launch import LaunchContext, LaunchDescription

# Each of these, if given, sets the parameter beside it.
SHORTCUTS = {
    "urdf": ("urdf", "The arm's URDF file; by default it comes from robot_description."),
    "use_base_wrench": ("use_base_wrench", "false if there is no sensor under the base."),
    "calibration": ("calibration", "A file from 'contact-flow-filter calibrate'."),
    "joint_topic": ("topics.joint_states", "The driver's fast joint states."),
    "wrench_topic": ("topics.base_wrench", "The base sensor's wrench."),
}


def nodes(context: LaunchContext) -> list[Node]:
    from contact_flow_filter.settings import declared

    given = context.launch_configurations
    # The nodes read the file themselves: ROS refuses much that people type, such as [0, 0, -9.81].
    arguments = ["--preset", given["preset"]] if given["preset"] else []
    arguments += ["--params", str(Path(given["params_file"]).absolute())] if given["params_file"] else []
    names = {name: name for name, _ in declared()} | {key: name for key, (name, _) in SHORTCUTS.items()}
    arguments += [f"--param={name}:={given[key]}" for key, name in names.items() if given.get(key)]
    common = {
        "namespace": given["namespace"],
        "parameters": [{"use_sim_time": given["use_sim_time"].lower() == "true"}],
    }
    actions = [
        Node(
            package=PACKAGE,
            executable=f"{role}_node",
            arguments=arguments,
            output="screen",
            on_exit=Shutdown(),
            **common,
        )
        for role in ("observer", "estimator")
        if given[role].lower() == "true"
    ]
    if given["rviz"].lower() == "true":
        view = str(share_directory() / "config" / "contact_flow_filter.rviz")
        frame = ["-f", given["fixed_frame"]] if given["fixed_frame"] else []
        actions.append(Node(package="rviz2", executable="rviz2", arguments=["-d", view, *frame], **common))
    return actions


def generate_launch_description() -> LaunchDescription:
    switch = {"choices": ["true", "false", "True", "False"]}
    return LaunchDescription(
        [
            DeclareLaunchArgument("preset", default_value="", description="fr3, panda, iiwa or gen3."),
            DeclareLaunchArgument("params_file", default_value="", description="Overrides the preset."),
            *(
                DeclareLaunchArgument(key, default_value="", description=text)
                for key, (_, text) in SHORTCUTS.items()
            ),
            DeclareLaunchArgument(
                "namespace", default_value="", description="Of the nodes and their topics."
            ),
            DeclareLaunchArgument(
                "use_sim_time", default_value="false", description="Follow /clock.", **switch
            ),
            DeclareLaunchArgument("observer", default_value="true", description="Start it here.", **switch),
            DeclareLaunchArgument("estimator", default_value="true", description="Start it here.", **switch),
            DeclareLaunchArgument("rviz", default_value="false", description="Start RViz.", **switch),
            DeclareLaunchArgument(
                "fixed_frame", default_value="", description="For RViz: the URDF's root link."
            ),
            OpaqueFunction(function=nodes),
        ]
    )
