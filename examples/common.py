"""What the examples share. They need ROS 2 and numpy, and nothing of this package."""

import math
import signal
import time
from typing import Any

import numpy as np
import rclpy
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray

PERIOD = 0.01  # [s] between commands
TOP_SPEED = 0.3  # [rad/s]


class Newest:
    """A topic's last message, for as long as it is fresh. The estimator says nothing while it cannot know."""

    def __init__(self, node: Node, kind: type, topic: str, timeout: float) -> None:
        self._message, self._heard_at, self._timeout = None, -math.inf, timeout
        qos = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        node.create_subscription(kind, topic, self._take, qos)

    def get(self) -> Any:
        return self._message if time.monotonic() - self._heard_at < self._timeout else None

    def _take(self, message: Any) -> None:
        self._message, self._heard_at = message, time.monotonic()


class Controller(Node):
    """Commands the velocities of the arm's joints, from its base to its tip.

    `external_torque` has just those joints, in that order, with their positions. So the arm's description,
    its fingers and the order of its driver's joints do not matter here.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.timeout = self.declare_parameter("timeout", 0.05).value
        self._joints, self._count = Newest(self, JointState, "external_torque", self.timeout), 0
        self._command = self.create_publisher(Float64MultiArray, "joint_velocity_command", 1)
        self.create_timer(PERIOD, self._control)

    def velocities(self, position: np.ndarray, torque: np.ndarray) -> np.ndarray | None:
        """None stops the arm. `torque` is empty if the joints have no torque sensors."""
        raise NotImplementedError

    def stop(self) -> None:
        if self._count:
            self._command.publish(Float64MultiArray(data=[0.0] * self._count))

    def _control(self) -> None:
        wanted = None
        if joints := self._joints.get():
            self._count = len(joints.name)
            wanted = self.velocities(np.array(joints.position), np.array(joints.effort))
        if wanted is None:
            self.stop()
        else:
            wanted = wanted / max(abs(wanted).max() / TOP_SPEED, 1.0)
            self._command.publish(Float64MultiArray(data=wanted.tolist()))


def run(kind: type) -> None:
    """Until Ctrl-C. ROS outlives it to send a stop, since a controller keeps its last velocity."""
    for ending in (signal.SIGINT, signal.SIGTERM):  # a shell's background job starts with the first ignored
        signal.signal(ending, signal.default_int_handler)
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = kind()
    try:
        while True:
            rclpy.spin_once(node, timeout_sec=0.1)
    except KeyboardInterrupt:
        pass
    finally:
        if isinstance(node, Controller):
            node.stop()
            time.sleep(0.1)  # for the message to leave
        rclpy.try_shutdown()
