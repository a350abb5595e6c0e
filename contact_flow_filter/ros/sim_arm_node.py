"""`sim_arm`: a driver for a simulated arm, which is pushed again and again."""

import threading
import time
from typing import Any

import numpy as np
from geometry_msgs.msg import WrenchStamped
from rclpy.node import Node
from sensor_msgs.msg import JointState, MultiDOFJointState
from std_msgs.msg import Float64MultiArray, String

from contact_flow_filter.errors import SettingsError
from contact_flow_filter.files import reference_urdf
from contact_flow_filter.parameters import own_parameters
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.surface_cache import load_surface
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.ros import qos
from contact_flow_filter.ros.outputs import ContactsMessage, set_vector
from contact_flow_filter.settings import Settings
from contact_flow_filter.simulation.scenarios import SCENARIOS
from contact_flow_filter.simulation.simulator import Installation, simulate

_MOST_BEHIND = 0.01  # [s] after a longer stall, simulated time carries on without a burst


class SimArmNode(Node):
    """Its one parameter of its own, `scenario`, says what happens to the arm."""

    def __init__(self, parameters: dict[str, Any]) -> None:
        super().__init__("sim_arm")
        parameters = parameters | own_parameters(
            {name: p.value for name, p in self._parameter_overrides.items()}
        )
        name = parameters.pop("scenario", "moving")
        if name not in SCENARIOS:
            raise SettingsError(
                f"Parameter 'scenario' cannot be {name!r}. Choose from: {', '.join(SCENARIOS)}."
            )
        settings = Settings.from_parameters(parameters)
        self._arm = arm = Arm(Urdf.from_file(settings.urdf or reference_urdf()), settings.joints)
        self._steering = np.zeros(arm.joint_count)
        installation = Installation.of(arm.with_sensor_pose(settings))
        self._samples = simulate(
            arm, load_surface(arm), SCENARIOS[name], None, settings.seed, installation, self._steering
        )

        topics = settings.topics
        self.create_publisher(String, topics.robot_description, qos.LATCHED).publish(
            String(data=arm.urdf.text)
        )
        self._joints_out = self.create_publisher(JointState, topics.joint_states, qos.OUTPUT)
        self._wrench_out = self.create_publisher(WrenchStamped, topics.base_wrench, qos.OUTPUT)
        self._truth_out = self.create_publisher(MultiDOFJointState, "true_contacts", qos.OUTPUT)
        self.create_subscription(Float64MultiArray, "joint_velocity_command", self._on_command, qos.INPUT)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._drive, daemon=True)
        self._thread.start()
        self.get_logger().info(f"Simulating '{arm.name}' in the scenario '{name}'.")

    def destroy_node(self) -> None:
        self._stop.set()
        self._thread.join()
        super().destroy_node()

    def _on_command(self, message: Float64MultiArray) -> None:
        if len(message.data) == len(self._steering) and np.isfinite(message.data).all():
            self._steering[:] = message.data
        else:
            self.get_logger().warning(f"A command needs {len(self._steering)} finite velocities.", once=True)

    def _drive(self) -> None:
        joints, wrench = JointState(name=self._arm.joint_names), WrenchStamped()
        truth = ContactsMessage(self._arm.root_link)
        wrench.header = joints.header = truth.header
        epoch, start = self.get_clock().now().nanoseconds, time.monotonic()
        for sample in self._samples:
            ahead = start + sample.time - time.monotonic()
            if self._stop.is_set():
                return
            time.sleep(max(ahead, 0.0))
            start -= min(ahead + _MOST_BEHIND, 0.0)
            sec, nanosec = divmod(epoch + round(sample.time * 1e9), 10**9)
            contacts = truth.fill(sec, nanosec, sample.contacts)
            joints.position, joints.velocity = sample.position.tolist(), sample.velocity.tolist()
            joints.effort = sample.effort.tolist()
            self._joints_out.publish(joints)
            if sample.wrench is not None:
                set_vector(wrench.wrench.force, sample.wrench[:3])
                set_vector(wrench.wrench.torque, sample.wrench[3:])
                self._wrench_out.publish(wrench)
            if self._truth_out.get_subscription_count():
                self._truth_out.publish(contacts)
