"""Waiting for the joint states that tell which of a description's chains is the arm."""

import math
import time
from collections.abc import Sequence

from rclpy.node import Node
from sensor_msgs.msg import JointState

from contact_flow_filter.errors import RobotError
from contact_flow_filter.observer.census import LISTENING, Census
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.ros import qos
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import Fault


class ChainFinder:
    """It listens only if it must, and only until it is closed."""

    def __init__(self, node: Node, urdf: Urdf, settings: Settings) -> None:
        self.urdf, self._node, self._given = urdf, node, settings.joints
        self._census, self._subscription = Census(urdf, settings.use_joint_torques), None
        self._heard_at = math.inf
        self._awaited = "joint states with efforts" if settings.use_joint_torques else "joint states"
        if self._census.undecided and not settings.joints:
            topic = settings.topics.joint_states
            self._subscription = node.create_subscription(JointState, topic, self._census.add, qos.INPUT)

    def joints(self) -> Sequence[str] | Fault:
        """What to build the `Arm` with, or why that is not known."""
        if not self._subscription:
            return self._given
        if self._census.groups:
            self._heard_at = min(self._heard_at, time.monotonic())
        if time.monotonic() - self._heard_at < LISTENING:
            return Fault(
                "no_joint_states",
                f"Waiting for {self._awaited} on {self._subscription.topic_name}, to tell which "
                "joints are the arm. Start the driver, or set topics.joint_states.",
            )
        try:
            return self._census.joints()
        except RobotError as error:
            return Fault("ambiguous_chain", str(error))

    def close(self) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None
