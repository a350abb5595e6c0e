"""`contact_observer`: joint states and wrenches in, external torques and wrenches out."""

from collections.abc import Collection
from typing import Any

from builtin_interfaces.msg import Time
from geometry_msgs.msg import InertiaStamped, WrenchStamped
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from contact_flow_filter.messages.outputs import payload, set_wrench
from contact_flow_filter.observer.intake import Intake
from contact_flow_filter.observer.messages import Clock, JointPicker, positions_of, wrench_of
from contact_flow_filter.observer.observer import Observer, rehearse
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.ros import qos, timers
from contact_flow_filter.ros.base import TOOL_PARAMETERS, ArmNode
from contact_flow_filter.ros.link import Link
from contact_flow_filter.ros.message_types import TYPES
from contact_flow_filter.ros.meter import Meter
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import Fault, Observation


class ObserverNode(ArmNode):
    changeable = ("payload.mass", "payload.com", *TOOL_PARAMETERS)

    def __init__(self, parameters: dict[str, Any], link: Link) -> None:
        super().__init__("contact_observer", parameters)
        self._observer: Observer | None = None
        self._kept: Observer | None = None  # a description of the same arm must not cost what was learnt
        self._stamps, self._joints, self._wrenches = Clock(), Meter(), Meter()
        self._wrists = Meter()
        self._fault: Fault | None = None
        self._unmatched: Fault | None = None
        self._torque, self._wrench, self._wrist = JointState(), WrenchStamped(), WrenchStamped()
        self._wrist.header.frame_id = self.settings.wrist_sensor.link
        self._link = link
        link.open_sender(self)
        self._torque_out = self.create_publisher(JointState, "external_torque", qos.OUTPUT)
        self._wrench_out = self.create_publisher(WrenchStamped, "external_wrench", qos.OUTPUT)
        self._wrist_out = self.create_publisher(WrenchStamped, "external_wrist_wrench", qos.OUTPUT)
        self._torque_wanted = self._wrench_wanted = self._wrist_wanted = False
        self.create_service(
            Trigger, "contacts/zero", lambda _, response: self._serve(Observer.zero, response)
        )
        self.create_service(
            Trigger, "contacts/reset", lambda _, response: self._serve(Observer.reset, response)
        )
        self.create_service(Trigger, "contacts/expect_payload", lambda _, response: self._expect(response))
        self._payload_out = self.create_publisher(InertiaStamped, "payload", qos.OUTPUT)
        self._declared, self._stamp = self.settings.payload, self._torque.header.stamp
        self.begin()
        timers.every(1 / self.settings.display_rate, self._publish_payload)
        self.listen(JointState, self.settings.topics.joint_states, self._on_joints)
        for topic in self.settings.topics.other_joint_states:
            self.listen(JointState, topic, self._on_other_joints)
        if self.settings.use_base_wrench:
            self.listen(WrenchStamped, self.settings.topics.base_wrench, self._on_wrench)
        if self.settings.wrist_sensor.link:
            self.listen(WrenchStamped, self.settings.topics.wrist_wrench, self._on_wrist_wrench)

    def prepare(self, arm: Arm) -> None:
        if self._kept and self._kept.models(arm):
            observer = self._kept
        else:
            observer = self._kept = Observer(arm, self.settings)
            rehearse(arm, self.progress)
        self._arm, self._intake = arm, Intake(observer, arm, self.settings)
        self._observer, self._picker = observer, JointPicker(arm.joint_names, self.settings.use_joint_torques)
        self._torque.name = list(arm.joint_names)
        self._torque.header.frame_id = self._wrench.header.frame_id = arm.root_link

    def forget(self) -> None:
        self._observer = None

    def fault(self) -> Fault | None:
        self._torque_wanted = self._torque_out.get_subscription_count() > 0
        self._wrench_wanted = self._wrench_out.get_subscription_count() > 0
        self._wrist_wanted = self._wrist_out.get_subscription_count() > 0
        if not self._joints.stale:
            return self._fault
        topic = self.resolve_topic_name(self.settings.topics.joint_states)
        stale = (
            f"The joint states are stale: none is arriving on {topic}. "
            "Start the driver, or set topics.joint_states."
        )
        return self._unmatched or Fault("no_joint_states", stale)

    def caution(self) -> str:
        return " ".join(self._observer.judge.notes) if self._observer else ""

    def fault_changed(self, fault: Fault | None) -> None:
        self._link.send_fault(fault)

    def figures(self, seconds: float) -> dict[str, str]:
        figures = self._joints.figures("joint states", seconds) | self._wrenches.figures(
            "base wrench", seconds
        )
        return figures | (
            self._wrists.figures("wrist wrench", seconds) if self.settings.wrist_sensor.link else {}
        )

    def settings_changed(self) -> None:
        if self._kept and self.settings.payload != self._declared:
            self._kept.carry(self.settings.payload)
        self._declared = self.settings.payload

    def admit(self, settings: Settings, changed: Collection[str]) -> None:
        """A tool matters here only as the place where a load is expected."""
        if self._observer and settings.tool != self.settings.tool:
            self._intake.change_tool(self._arm.with_tool(settings.tool))

    def _expect(self, response: Trigger.Response) -> Trigger.Response:
        response.success = self._observer is not None
        response.message = "A load may come or go now." if self._observer else "There is no URDF yet."
        if self._observer:
            self._intake.expect_payload()
        return response

    def _publish_payload(self) -> None:
        if self._observer and self._payload_out.get_subscription_count() and not self.fault():
            stamp = Time(sec=self._stamp.sec, nanosec=self._stamp.nanosec)
            self._payload_out.publish(payload(TYPES, stamp, self._arm, self._observer.payload))

    def _serve(self, action: Any, response: Trigger.Response) -> Trigger.Response:
        response.success = self._observer is not None
        response.message = (
            "Zeroing: do not touch the arm for a moment." if self._observer else "There is no URDF yet."
        )
        if self._observer:
            action(self._observer)
        return response

    def _on_wrench(self, message: WrenchStamped) -> None:
        time = self._stamps.seconds(message.header.stamp)
        self._wrenches.tick(time)
        if self._observer:
            self._observer.add_wrench(time, wrench_of(message))

    def _on_wrist_wrench(self, message: WrenchStamped) -> None:
        time = self._stamps.seconds(message.header.stamp)
        self._wrists.tick(time)
        if self._observer:
            self._observer.add_wrist_wrench(time, wrench_of(message))

    def _on_other_joints(self, message: JointState) -> None:
        if self._observer and self._intake.other_joint_names:
            self._intake.add_other_joints(self._stamps.seconds(message.header.stamp), positions_of(message))

    def _on_joints(self, message: JointState) -> None:
        if not self._observer:
            return
        self._on_other_joints(message)
        picked = self._picker.pick(message)
        if isinstance(picked, Fault) and picked.name == "other_joints":
            self._unmatched = picked  # harmless if the arm's own joint states come too
            return
        stamp = message.header.stamp
        time = self._stamps.seconds(stamp)
        self._joints.tick(time)
        result = picked if isinstance(picked, Fault) else self._intake.add_joints(time, *picked)
        self._unmatched = None
        if isinstance(result, Fault):
            self._fault = result
            return
        self._fault = None
        if result.time != time:
            stamp.sec, stamp.nanosec = divmod(self._stamps.nanoseconds(result.time), 10**9)
        self._stamp = stamp
        self._link.send(stamp.sec, stamp.nanosec, result, self._intake.pose, self._intake.fingers.angles)
        self._publish_residual(result, stamp)

    def _publish_residual(self, observation: Observation, stamp: Any) -> None:
        intake = self._intake
        if self._torque_wanted:
            torque = intake.external_torque(observation)
            self._torque.position = observation.position.tolist()
            self._torque.effort = [] if torque is None else torque.tolist()
            self._torque_out.publish(_stamped(self._torque, stamp))
        if self._wrench_wanted and (wrench := intake.external_wrench(observation)) is not None:
            set_wrench(self._wrench.wrench, wrench)
            self._wrench_out.publish(_stamped(self._wrench, stamp))
        if self._wrist_wanted and (wrench := intake.external_wrist_wrench(observation)) is not None:
            set_wrench(self._wrist.wrench, wrench)
            self._wrist_out.publish(_stamped(self._wrist, stamp))


def _stamped(message: Any, stamp: Any) -> Any:
    message.header.stamp.sec, message.header.stamp.nanosec = stamp.sec, stamp.nanosec
    return message
