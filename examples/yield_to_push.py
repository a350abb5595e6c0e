"""A controller that yields to pushes, and stops when the estimator falls silent.

Start `ros2 launch contact_flow_filter demo.launch.py`, then run this. It needs nothing of this package.
"""

import time

import numpy as np
import pinocchio as pin
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState, MultiDOFJointState
from std_msgs.msg import Float64MultiArray, String

COMPLIANCE = 0.02  # [rad/s for each N·m]
TOP_SPEED = 0.3  # [rad/s]
TIMEOUT = 0.05  # [s]


class YieldToPush(Node):
    def __init__(self) -> None:
        super().__init__("yield_to_push")
        self.model = self.joints = self.contacts = None
        self.heard_at = 0.0
        newest = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_subscription(String, "robot_description", self.on_description, latched)
        self.create_subscription(JointState, "joint_states", self.on_joints, newest)
        self.create_subscription(MultiDOFJointState, "contacts", self.on_contacts, newest)
        self.command = self.create_publisher(Float64MultiArray, "joint_velocity_command", 1)
        self.create_timer(0.01, self.control)

    def on_description(self, message: String) -> None:
        self.model = pin.buildModelFromXML(message.data)
        self.data = self.model.createData()

    def on_joints(self, message: JointState) -> None:
        self.joints = message

    def on_contacts(self, message: MultiDOFJointState) -> None:
        self.contacts, self.heard_at = message, time.monotonic()

    def control(self) -> None:
        if self.model is None or self.joints is None:
            return
        # An empty message means "nothing touches the arm". No message means "unknown", so stop.
        torques = self.torques() if time.monotonic() - self.heard_at < TIMEOUT else np.zeros(self.model.nv)
        velocities = np.clip(COMPLIANCE * torques, -TOP_SPEED, TOP_SPEED)
        self.command.publish(Float64MultiArray(data=velocities.tolist()))

    def torques(self) -> np.ndarray:
        """What the contacts put on the joints."""
        position = np.array(
            [self.joints.position[self.joints.name.index(name)] for name in self.model.names[1:]]
        )
        pin.computeJointJacobians(self.model, self.data, position)
        torques, contacts = np.zeros(self.model.nv), self.contacts
        for link, place, wrench in zip(
            contacts.joint_names, contacts.transforms, contacts.wrench, strict=True
        ):
            point, force = (np.array([v.x, v.y, v.z]) for v in (place.translation, wrench.force))
            jacobian = pin.getFrameJacobian(self.model, self.data, self.model.getFrameId(link), pin.WORLD)
            torques += jacobian.T @ np.append(force, np.cross(point, force))
        return torques


if __name__ == "__main__":
    rclpy.init()
    try:
        rclpy.spin(YieldToPush())
    except (KeyboardInterrupt, ExternalShutdownException):
        rclpy.try_shutdown()
