"""The observer and the estimator, beside an arm's driver.

`ros2 launch` runs this in the system's Python, so it imports nothing of the package or of its dependencies.
The nodes read and check the parameters themselves: ROS refuses much that people type, such as [0, 0, -9.81].
"""

import difflib
import inspect
import os

from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription, OpaqueFunction
from launch.logging import get_logger
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions
from launch_ros.actions import Node

from launch import LaunchContext, LaunchDescription

PACKAGE = "contact_flow_filter"
ARGUMENTS = {
    "preset": ("", "fr3, panda, iiwa, gen3, ur or xarm."),
    "params_file": ("", "Overrides the preset."),
    "urdf": ("", "The arm's URDF or xacro file; by default it comes from robot_description."),
    "use_base_wrench": ("", "false if there is no sensor under the base."),
    "use_joint_torques": ("", "false if the joints have no torque sensors."),
    "calibration": ("", "A file from 'contact-flow-filter calibrate'."),
    "joint_topic": ("", "The driver's fast joint states."),
    "wrench_topic": ("", "The base sensor's wrench."),
    "wrist_topic": ("", "The wrist sensor's wrench. Give wrist_sensor.link too."),
    "namespace": ("", "Of the nodes and their topics."),
    "use_sim_time": ("false", "true to follow /clock."),
    "observer": ("true", "false if it runs elsewhere."),
    "estimator": ("true", "false if it runs elsewhere."),
    "rviz": ("false", "true to start RViz."),
    "fixed_frame": ("", "For RViz; by default the URDF's root link."),
}
# Each of these arguments, if given, sets the parameter beside it.
SHORTCUTS = {
    "urdf": "urdf",
    "use_base_wrench": "use_base_wrench",
    "use_joint_torques": "use_joint_torques",
    "calibration": "calibration",
    "joint_topic": "topics.joint_states",
    "wrench_topic": "topics.base_wrench",
    "wrist_topic": "topics.wrist_wrench",
}
SWITCHES = ("use_sim_time", "observer", "estimator", "rviz")
FILES = ("params_file", "urdf", "calibration")
TRUTH = {"true": True, "1": True, "false": False, "0": False}
# RViz's fixed frame if no URDF comes in time, where that is not "world".
ROOT_LINKS = {"fr3": "base", "panda": "panda_link0", "iiwa": "lbr_floating_link"}


def passed_names(context: LaunchContext) -> set[str]:
    """The arguments that were written for this file, on the command line or where it is included.

    The context mixes them with those of every file above. Only the include that is being carried out knows
    them, and the call stack is the one way to it.
    """
    for call in inspect.stack(0):
        for value in call.frame.f_locals.values():
            if isinstance(value, IncludeLaunchDescription):
                names = (normalize_to_list_of_substitutions(name) for name, _ in value.launch_arguments)
                return {perform_substitutions(context, name) for name in names}
    return set(context.launch_configurations)


def may_be_ours(name: str, value: str, context: LaunchContext) -> bool:
    """Whether an argument that is only inherited can be meant for us: a parent may have its own `rviz`."""
    if name in SWITCHES:
        return value.lower() in TRUTH
    if name in FILES:
        is_file = os.path.isfile(os.path.expanduser(value))
        if value and not is_file:
            get_logger(PACKAGE).info(f"The inherited argument '{name}' names no file, and is not used.")
        return is_file
    if name == "namespace":  # the parent may have pushed it already
        return context.launch_configurations.get("ros_namespace", "/") == "/"
    return name in ARGUMENTS or "." in name


def own_arguments(context: LaunchContext, passed: set[str]) -> dict[str, str]:
    given = {name: value for name, value in context.launch_configurations.items() if isinstance(value, str)}
    # An include's arguments outlive it, and the second arm must not get the first one's calibration.
    earlier = context.get_locals_as_dict().get(PACKAGE, {})
    context.extend_globals(
        {PACKAGE: earlier | {name: given.get(name) for name in passed if name != "use_sim_time"}}
    )
    return {name: default for name, (default, _) in ARGUMENTS.items()} | {
        name: value
        for name, value in given.items()
        if name in passed or (earlier.get(name) != value and may_be_ours(name, value, context))
    }


def node_options(given: dict[str, str], passed: set[str]) -> list[str]:
    options = [f"--preset={given['preset']}"] if given["preset"] else []
    if given["params_file"]:
        options.append(f"--{'params' if 'params_file' in passed else 'shared-params'}={given['params_file']}")
    for name, value in given.items():
        if name in ARGUMENTS or not value:
            continue
        if close := difflib.get_close_matches(name, ARGUMENTS, 1, 0.8):
            get_logger(PACKAGE).warning(f"Unknown launch argument '{name}'. Did you mean '{close[0]}'?")
        options.append(f"--shared={name}:={value}")
    return options + [f"--param={name}:={given[key]}" for key, name in SHORTCUTS.items() if given[key]]


def nodes(context: LaunchContext) -> list[Node]:
    passed = passed_names(context)
    given = own_arguments(context, passed)
    for name in SWITCHES:
        if given[name].lower() not in TRUTH:
            raise ValueError(f"The launch argument '{name}' must be true or false, not '{given[name]}'.")
    on = {name for name in SWITCHES if TRUTH[given[name].lower()]}
    if on >= {"observer", "estimator"}:
        on = on - {"observer", "estimator"} | {"combined"}
    options = node_options(given, passed)
    frames = [
        f"--fixed-frame={given['fixed_frame']}",
        f"--likely-frame={ROOT_LINKS.get(given['preset'], '')}",
    ]
    # No node has an on_exit: the arm's driver may be in the same launch, and must outlive us.
    return [
        Node(
            package=PACKAGE,
            executable=f"{role}_node",
            namespace=given["namespace"] or None,
            arguments=options + frames if role == "rviz" else options,
            ros_arguments=["-p", "use_sim_time:=true"] if "use_sim_time" in on else None,
            output="both",
        )
        for role in ("combined", "observer", "estimator", "rviz")
        if role in on
    ]


def generate_launch_description() -> LaunchDescription:
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in ARGUMENTS.items()
    ]
    # The group keeps our defaults from the files that a parent includes after this one.
    return LaunchDescription([GroupAction([*declarations, OpaqueFunction(function=nodes)])])
