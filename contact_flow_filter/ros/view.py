"""RViz's command line for an arm: its fixed frame and its description's topic come from the settings."""

import shutil
import time
from contextlib import suppress
from typing import Any

from ament_index_python.packages import get_package_prefix
from rclpy.node import Node
from std_msgs.msg import String

from contact_flow_filter.errors import ContactFlowError, RobotError
from contact_flow_filter.files import share_directory
from contact_flow_filter.robot.tree import Tree
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.ros import qos
from contact_flow_filter.ros.base import ros_parameters
from contact_flow_filter.settings import Settings

_PATIENCE = 10.0  # [s] for the URDF


def rviz_command(executor: Any, parameters: dict[str, Any], fixed_frame: str, likely_frame: str) -> list[str]:
    program = _program()
    node = Node("rviz")
    try:
        settings = Settings.from_parameters(parameters | ros_parameters(node))
        topic = node.resolve_topic_name(settings.topics.robot_description)
        try:
            frame = fixed_frame or Tree(_description(executor, node, settings)).root
        except RobotError as error:
            frame = likely_frame or "world"
            node.get_logger().warning(f"{error} RViz's fixed frame is '{frame}'; fixed_frame:= sets another.")
    finally:
        executor.shutdown()
        node.destroy_node()
    view = share_directory() / "config" / "contact_flow_filter.rviz"
    return [program, "-d", str(view), "-f", frame, "--ros-args", "-r", f"robot_description:={topic}", "--"]


def _program() -> str:
    if program := shutil.which("rviz2"):
        return program
    with suppress(OSError, KeyError):  # no ROS is sourced, or it has no RViz
        return f"{get_package_prefix('rviz2')}/lib/rviz2/rviz2"
    raise ContactFlowError("RViz is not installed. Install ROS's package rviz2, or launch with rviz:=false.")


def _description(executor: Any, node: Node, settings: Settings) -> Urdf:
    if settings.urdf:
        return Urdf.from_file(settings.urdf)
    messages: list[String] = []
    topic = node.create_subscription(
        String, settings.topics.robot_description, messages.append, qos.LATCHED
    ).topic_name
    executor.add_node(node)
    end = time.monotonic() + _PATIENCE
    while not messages and time.monotonic() < end:
        executor.spin_once(timeout_sec=0.1)
    if not messages:
        raise RobotError(f"No URDF came on {topic}.")
    return Urdf.from_text(messages[-1].data, topic)
