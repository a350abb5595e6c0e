"""Listening to a driver for the commands."""

import time
from collections import deque
from collections.abc import Callable, Generator
from typing import Any

from contact_flow_filter.errors import ContactFlowError
from contact_flow_filter.observer.messages import Heard
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.ros.main import ros_session
from contact_flow_filter.settings import Settings

_DISCOVERY = 3.0  # [s] to wait for the first message
_SILENCE = 10.0  # [s] after which a driver counts as gone


def listen(settings: Settings, seconds: float) -> tuple[list[Heard], Urdf | None]:
    """The messages, as `Bag.messages` gives them, and the URDF if no file is named."""
    with ros_session([]) as executor:
        from rclpy.node import Node
        from std_msgs.msg import String

        from contact_flow_filter.ros import qos

        node, topics = Node("contact_check"), settings.topics
        messages: list[Heard] = []
        texts: list[str] = []
        _subscribe(node, settings, messages.append)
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

    heard = {stream for stream, _ in messages}
    for name, kind, missing, otherwise in (
        ("joint_states", "JointState", "joint_states" not in heard, "start the driver"),
        (
            "base_wrench",
            "WrenchStamped",
            settings.use_base_wrench and "base_wrench" not in heard,
            "set use_base_wrench:=false",
        ),
        (
            "wrist_wrench",
            "WrenchStamped",
            settings.wrist_sensor.link and "wrist_wrench" not in heard,
            "leave wrist_sensor.link empty",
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


def stream(settings: Settings) -> Generator[Heard, None, None]:
    """The same messages as they come, until it is closed."""
    with ros_session([]) as executor:
        from rclpy.node import Node

        node, waiting = Node("contact_listener"), deque[Heard]()
        _subscribe(node, settings, waiting.append)
        executor.add_node(node)
        try:
            end = time.monotonic() + _SILENCE
            while time.monotonic() < end:
                executor.spin_once(timeout_sec=0.1)
                while waiting:
                    yield (heard := waiting.popleft())
                    end = time.monotonic() + _SILENCE if heard[0] == "joint_states" else end
        finally:
            executor.shutdown()
            node.destroy_node()
    raise ContactFlowError(
        f"The joint states on {settings.topics.joint_states} have stopped. Check the driver."
    )


def _subscribe(node: Any, settings: Settings, take: Callable[[Heard], None]) -> None:
    from geometry_msgs.msg import WrenchStamped
    from sensor_msgs.msg import JointState

    from contact_flow_filter.ros import qos

    topics = settings.topics
    for topic in (topics.joint_states, *topics.other_joint_states):
        node.create_subscription(JointState, topic, lambda m: take(("joint_states", m)), qos.INPUT)
    node.create_subscription(WrenchStamped, topics.base_wrench, lambda m: take(("base_wrench", m)), qos.INPUT)
    if settings.wrist_sensor.link:
        node.create_subscription(
            WrenchStamped, topics.wrist_wrench, lambda m: take(("wrist_wrench", m)), qos.INPUT
        )
