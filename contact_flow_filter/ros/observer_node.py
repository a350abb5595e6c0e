"""`contact_observer`: joint states and the base wrench in, external torques and wrench out."""

from typing import Any

from geometry_msgs.msg import WrenchStamped
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from contact_flow_filter.messages.outputs import set_vector
from contact_flow_filter.observer.messages import Clock, JointPicker, positions_of, wrench_of
from contact_flow_filter.observer.mounted import MountedObserver
from contact_flow_filter.observer.observer import Observer, rehearse
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.mount import wrench_in_root
from contact_flow_filter.ros import qos
from contact_flow_filter.ros.base import ArmNode
from contact_flow_filter.ros.link import Link
from contact_flow_filter.ros.meter import Meter
from contact_flow_filter.values import WRENCH, Fault, Observation


class ObserverNode(ArmNode):
    changeable = ("payload.mass", "payload.com")

    def __init__(self, parameters: dict[str, Any], link: Link) -> None:
        super().__init__("contact_observer", parameters)
        self._observer: Observer | None = None
        self._kept: Observer | None = None  # a description of the same arm must not cost what was learnt
        self._stamps, self._joints, self._wrenches = Clock(), Meter(), Meter()
        self._fault: Fault | None = None
        self._unmatched: Fault | None = None
        self._torque, self._wrench = JointState(), WrenchStamped()
        self._link = link
        link.open_sender(self)
        self._torque_out = self.create_publisher(JointState, "external_torque", qos.OUTPUT)
        self._wrench_out = self.create_publisher(WrenchStamped, "external_wrench", qos.OUTPUT)
        self._torque_wanted = self._wrench_wanted = False
        self.create_service(
            Trigger, "contacts/zero", lambda _, response: self._serve(Observer.zero, response)
        )
        self.create_service(
            Trigger, "contacts/reset", lambda _, response: self._serve(Observer.reset, response)
        )
        self.begin()
        self.listen(JointState, self.settings.topics.joint_states, self._on_joints)
        for topic in self.settings.topics.other_joint_states:
            self.listen(JointState, topic, self._on_other_joints)
        if self.settings.use_base_wrench:
            self.listen(WrenchStamped, self.settings.topics.base_wrench, self._on_wrench)

    def prepare(self, arm: Arm) -> None:
        if self._kept and self._kept.models(arm):
            observer = self._kept
        else:
            observer = self._kept = Observer(arm, self.settings)
            rehearse(arm, self.progress)
        self._mounted = MountedObserver(observer, arm, self.settings)
        self._observer, self._picker = observer, JointPicker(arm.joint_names)
        self._torque.name = list(arm.joint_names)
        self._torque.header.frame_id = self._wrench.header.frame_id = arm.root_link

    def forget(self) -> None:
        self._observer = None

    def fault(self) -> Fault | None:
        self._torque_wanted = self._torque_out.get_subscription_count() > 0
        self._wrench_wanted = self._wrench_out.get_subscription_count() > 0 and self.settings.use_base_wrench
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
        return self._joints.figures("joint states", seconds) | self._wrenches.figures("base wrench", seconds)

    def settings_changed(self) -> None:
        if self._kept:
            self._kept.carry(self.settings.payload)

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

    def _on_other_joints(self, message: JointState) -> None:
        if self._observer and self._mounted.joint_names:
            self._mounted.add_other_joints(self._stamps.seconds(message.header.stamp), positions_of(message))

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
        result = picked if isinstance(picked, Fault) else self._mounted.add_joints(time, *picked)
        self._unmatched = None
        if isinstance(result, Fault):
            self._fault = result
            return
        self._fault = None
        if result.time != time:
            stamp.sec, stamp.nanosec = divmod(self._stamps.nanoseconds(result.time), 10**9)
        self._link.send(stamp.sec, stamp.nanosec, result, self._mounted.pose)
        self._publish_residual(result, stamp)

    def _publish_residual(self, observation: Observation, stamp: Any) -> None:
        if self._torque_wanted:
            torque = self._torque
            torque.header.stamp.sec, torque.header.stamp.nanosec = stamp.sec, stamp.nanosec
            torque.position, torque.effort = (
                observation.position.tolist(),
                observation.residual[-len(observation.position) :].tolist(),
            )
            self._torque_out.publish(torque)
        if self._wrench_wanted:
            self._wrench.header.stamp.sec, self._wrench.header.stamp.nanosec = stamp.sec, stamp.nanosec
            wrench = wrench_in_root(self._mounted.pose, observation.residual[:WRENCH])
            set_vector(self._wrench.wrench.force, wrench[:3])
            set_vector(self._wrench.wrench.torque, wrench[3:])
            self._wrench_out.publish(self._wrench)
