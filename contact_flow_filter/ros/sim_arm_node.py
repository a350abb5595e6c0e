"""`sim_arm`: a driver for a simulated arm, which is pushed again and again.

It publishes what the settings expect, so with a preset it stands in for that vendor's driver.
"""

import copy
import itertools
import math
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from geometry_msgs.msg import WrenchStamped
from pydantic import BaseModel, Field, ValidationError
from rclpy.node import Node
from sensor_msgs.msg import JointState, MultiDOFJointState
from std_msgs.msg import Float64MultiArray, String
from std_srvs.srv import Trigger

from contact_flow_filter.errors import RobotError, SettingsError
from contact_flow_filter.files import reference_urdf
from contact_flow_filter.messages.outputs import ContactsMessage, set_wrench
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.surface_cache import load_surface
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.ros import qos
from contact_flow_filter.ros.base import ros_parameters
from contact_flow_filter.ros.message_types import TYPES
from contact_flow_filter.settings import Settings
from contact_flow_filter.simulation.scenarios import SCENARIOS, Scenario
from contact_flow_filter.simulation.simulator import Installation, Sample, simulate

_MOST_BEHIND = 0.01  # [s] after a longer stall, simulated time carries on without a burst
_AT_REST = Scenario(pushes=(), length=1.0, move=0.0)


class _Options(BaseModel):
    """The simulator's parameters, besides the settings."""

    scenario: str = "moving"
    joint_rate: float = Field(default=1000.0, gt=0, le=1000)
    worn: bool = True
    await_contacts: bool = False
    """Whether the arm rests until the estimator answers, so that it is never zeroed during a push."""


class SimArmNode(Node):
    def __init__(self, parameters: dict[str, Any]) -> None:
        super().__init__("sim_arm")
        parameters = parameters | ros_parameters(self, _Options.model_fields)
        self._options = options = _take_options(parameters)
        self._settings = settings = Settings.from_parameters(parameters)
        self._arm = arm = Arm.of(Urdf.from_file(settings.urdf or reference_urdf()), settings)
        self._steering = np.zeros(arm.joint_count)
        self._stop, self._answered = threading.Event(), threading.Event()

        topics = settings.topics
        self._description_out = self.create_publisher(String, topics.robot_description, qos.LATCHED)
        self._description_out.publish(String(data=_portable(arm.urdf)))
        self._joints_out = self.create_publisher(JointState, topics.joint_states, qos.OUTPUT)
        if settings.use_base_wrench:
            self._wrench_out = self.create_publisher(WrenchStamped, topics.base_wrench, qos.OUTPUT)
        if settings.wrist_sensor.link:
            self._wrist_out = self.create_publisher(WrenchStamped, topics.wrist_wrench, qos.OUTPUT)
        gripper = topics.other_joint_states[0] if topics.other_joint_states else topics.joint_states
        self._fingers_out = self.create_publisher(JointState, gripper, qos.OUTPUT)
        self._expect_payload = self.create_client(Trigger, "contacts/expect_payload")
        self._truth_out = self.create_publisher(MultiDOFJointState, "true_contacts", qos.OUTPUT)
        self.create_subscription(Float64MultiArray, "joint_velocity_command", self._on_command, qos.INPUT)
        if options.await_contacts:
            self.create_subscription(
                MultiDOFJointState, "contacts", lambda _: self._answered.set(), qos.INPUT, raw=True
            )
        self._thread = threading.Thread(target=self._drive, args=[self._samples()], daemon=True)
        self._thread.start()
        self.get_logger().info(f"Simulating '{arm.name}' in the scenario '{options.scenario}'.")

    def destroy_node(self) -> None:
        self._stop.set()
        self._thread.join()
        super().destroy_node()

    def _samples(self) -> Iterator[Sample]:
        arm, settings, cutoff = self._arm, self._settings, self._settings.observer.effort_cutoff
        surface, scenario = load_surface(arm), SCENARIOS[self._options.scenario]
        worn = Installation.of(arm.with_sensor_pose(settings))
        flawless = Installation(sensor_xyz=worn.sensor_xyz, sensor_rpy=worn.sensor_rpy, gravity=worn.gravity)
        installation = replace(
            worn if self._options.worn else flawless,
            joint_rate=self._options.joint_rate,
            effort_smoothing=1 / (2 * math.pi * cutoff) if cutoff else 0.0,
        )
        pose = (arm.lower + arm.upper) / 2
        samples = simulate(
            arm, surface, scenario, None, settings.seed, installation, self._steering, pose=pose
        )
        # The first sample is drawn before the thread starts, so that an error ends the node.
        samples = itertools.chain([next(samples)], samples)
        if not self._options.await_contacts:
            return samples
        still = np.zeros(arm.joint_count)  # steered samples come in small blocks, which keeps the pace even
        resting = simulate(arm, surface, _AT_REST, None, settings.seed + 1, installation, still, pose=pose)
        return self._after_answer(resting, samples)

    def _after_answer(self, resting: Iterator[Sample], samples: Iterator[Sample]) -> Iterator[Sample]:
        while sample := next(resting):
            if self._answered.is_set():
                break
            yield sample
        yield from (later._replace(time=sample.time + later.time) for later in samples)

    def _on_command(self, message: Float64MultiArray) -> None:
        if len(message.data) == len(self._steering) and np.isfinite(message.data).all():
            self._steering[:] = message.data
        else:
            self.get_logger().warning(f"A command needs {len(self._steering)} finite velocities.", once=True)

    def _drive(self, samples: Iterator[Sample]) -> None:
        settings = self._settings
        joints, wrench = JointState(name=self._arm.joint_names), WrenchStamped()
        truth = ContactsMessage(TYPES, self._arm.root_link)
        wrench.header = joints.header = truth.header
        wrist = WrenchStamped()
        wrist.header.stamp, wrist.header.frame_id = truth.header.stamp, settings.wrist_sensor.link
        epoch, start = self.get_clock().now().nanoseconds, time.monotonic()
        for sample in samples:
            ahead = start + sample.time - time.monotonic()
            if self._stop.is_set():
                return
            time.sleep(max(ahead, 0.0))
            start -= min(ahead + _MOST_BEHIND, 0.0)
            sec, nanosec = divmod(epoch + round(sample.time * 1e9), 10**9)
            contacts = truth.fill(sec, nanosec, sample.contacts)
            joints.position = sample.position.tolist()
            joints.velocity = [] if sample.velocity is None else sample.velocity.tolist()
            if settings.use_joint_torques:
                joints.effort = (settings.effort_sign * sample.effort).tolist()
            self._joints_out.publish(joints)
            if fingers := sample.fingers:
                self._fingers_out.publish(
                    JointState(header=truth.header, name=[*fingers], position=[*fingers.values()])
                )
            if sample.cue and self._expect_payload.service_is_ready():
                self._expect_payload.call_async(Trigger.Request())
            if settings.use_base_wrench and sample.wrench is not None:
                set_wrench(wrench.wrench, settings.wrench_sensor.sign * sample.wrench)
                self._wrench_out.publish(wrench)
            if sample.wrist is not None:
                set_wrench(wrist.wrench, settings.wrist_sensor.sign * sample.wrist)
                self._wrist_out.publish(wrist)
            if self._truth_out.get_subscription_count():
                self._truth_out.publish(contacts)


def _take_options(parameters: dict[str, Any]) -> _Options:
    given = {name: parameters.pop(name) for name in _Options.model_fields if name in parameters}
    try:
        options = _Options(**given)
    except ValidationError as error:
        first = error.errors()[0]
        raise SettingsError(f"Parameter '{first['loc'][0]}' is wrong. {first['msg']}.") from error
    if options.scenario not in SCENARIOS:
        raise SettingsError(
            f"Parameter 'scenario' cannot be {options.scenario!r}. Choose from: {', '.join(SCENARIOS)}."
        )
    return options


def _portable(urdf: Urdf) -> str:
    """A description on a topic has no folder, so its meshes are named in full."""
    root = copy.deepcopy(urdf.root)
    for mesh in root.iter("mesh"):
        with suppress(RobotError):  # one that the arm does not need
            mesh.set("filename", f"file://{urdf.resolve(mesh.get('filename', '')).absolute()}")
    return replace(urdf, root=root).text
