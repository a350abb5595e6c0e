"""Listening to a driver for a while, for `check`."""

import time
from typing import Any

from contact_flow_filter.errors import ContactFlowError
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.ros.main import ros_session
from contact_flow_filter.settings import Settings

_DISCOVERY = 3.0  # [s] to wait for the first message


def listen(settings: Settings, seconds: float) -> tuple[list[tuple[bool, Any]], Urdf | None]:
    """The messages, as `Bag.messages` gives them, and the URDF if no file is named."""
    with ros_session([]) as executor:
        from geometry_msgs.msg import WrenchStamped
        from rclpy.node import Node
        from sensor_msgs.msg import JointState
        from std_msgs.msg import String

        from contact_flow_filter.ros import qos

        node, topics = Node("contact_check"), settings.topics
        messages: list[tuple[bool, Any]] = []
        texts: list[str] = []
        for topic in (topics.joint_states, *topics.other_joint_states):
            node.create_subscription(JointState, topic, lambda m: messages.append((True, m)), qos.INPUT)
        node.create_subscription(
            WrenchStamped, topics.base_wrench, lambda m: messages.append((False, m)), qos.INPUT
        )
        node.create_subscription(
            String, topics.robot_description, lambda m: texts.append(m.data), qos.LATCHED
        )
        executor.add_node(node)
        end = time.monotonic() + _DISCOVERY
        while not messages and time.monotonic() < end:
            executor.spin_once(timeout_sec=0.1)
        end = time.monotonic() + seconds * bool(messages)
        while time.monotonic() < end:
            executor.spin_once(timeout_sec=0.1)
        offered = [
            (name, types[0])
            for name, types in node.get_topic_names_and_types()
            if node.count_publishers(name)
        ]
        executor.shutdown()
        node.destroy_node()

    heard = {is_joint_state for is_joint_state, _ in messages}
    for name, kind, missing, otherwise in (
        ("joint_states", "JointState", True not in heard, "start the driver"),
        (
            "base_wrench",
            "WrenchStamped",
            settings.use_base_wrench and False not in heard,
            "set use_base_wrench:=false",
        ),
        ("robot_description", "String", not (settings.urdf or texts), "give --urdf FILE"),
    ):
        if missing:
            others = ", ".join(topic for topic, its in offered if its.endswith(f"/{kind}")) or "none"
            raise ContactFlowError(
                f"Nothing came on {getattr(topics, name)}. Topics of that type: {others}. "
                f"Set topics.{name}, or {otherwise}."
            )
    return messages, None if settings.urdf else Urdf.from_text(texts[-1], topics.robot_description)
