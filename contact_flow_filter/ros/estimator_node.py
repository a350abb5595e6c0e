"""`contact_estimator`: the observer's output in, contacts out."""

import statistics
import time
from collections import deque
from collections.abc import Collection
from typing import Any

from sensor_msgs.msg import Joy, MultiDOFJointState, PointCloud2
from visualization_msgs.msg import MarkerArray

from contact_flow_filter.errors import ContactFlowError
from contact_flow_filter.filter.contact_filter import ContactFilter
from contact_flow_filter.flow.proposers import InlineProposer
from contact_flow_filter.messages import outputs
from contact_flow_filter.messages.markers import blind_markers, contact_markers
from contact_flow_filter.messages.regions import JoyMessages, region_markers
from contact_flow_filter.regions.definition import thresholds_from
from contact_flow_filter.regions.panel import Panel
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import channels_of
from contact_flow_filter.robot.fingers import Fingers
from contact_flow_filter.robot.mount import belief_in_root, contacts_in_root
from contact_flow_filter.robot.posed_surface import PosedSurface
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.robot.surface_cache import bare_surface, tooled
from contact_flow_filter.ros import qos, timers
from contact_flow_filter.ros.base import TOOL_PARAMETERS, ArmNode
from contact_flow_filter.ros.link import Link, Reading
from contact_flow_filter.ros.message_types import TYPES
from contact_flow_filter.ros.meter import Meter
from contact_flow_filter.settings import Settings
from contact_flow_filter.tracker import build_filter
from contact_flow_filter.values import Array, Belief, Contact, Fault

_OTHER_ARM = Fault(
    "other_arm",
    "The observer has another URDF or other sensors, or is of another release. "
    "Give both nodes the same parameters.",
)


class EstimatorNode(ArmNode):
    changeable = ("regions.file", "regions.thresholds", *TOOL_PARAMETERS)

    def __init__(self, parameters: dict[str, Any], link: Link) -> None:
        super().__init__("contact_estimator", parameters)
        self._filter: ContactFilter | None = None
        self._proposer: InlineProposer
        self._meter = Meter()
        self._result: list[Contact] | Fault = link.why_silent()
        self._mount_pose: Array | None = None
        self._link = link
        self._step_times: deque[float] = deque(maxlen=2000)
        self._contacts_out = self.create_publisher(MultiDOFJointState, "contacts", qos.OUTPUT)
        self._details_out = self.create_publisher(PointCloud2, "contacts/details", qos.OUTPUT)
        self._particles_out = self.create_publisher(PointCloud2, "contacts/particles", qos.OUTPUT)
        self._markers_out = self.create_publisher(MarkerArray, "contacts/markers", qos.OUTPUT)
        self._buttons_out = self.create_publisher(Joy, "contacts/buttons", qos.OUTPUT)
        self._joys = JoyMessages(TYPES)
        self._details_wanted = self._buttons_wanted = False
        self.begin()
        link.open_receiver(self, self._on_reading)
        timers.every(1 / self.settings.display_rate, self._display)

    def prepare(self, arm: Arm) -> None:
        self.forget()
        self._bare = bare_surface(arm, self.progress)
        surface = tooled(arm, self._bare)
        self._panel = Panel.from_settings(arm, surface, self.settings.regions)
        self._feel_with(arm, surface)
        self._sizes = arm.joint_count, len(channels_of(arm, self.settings).bodies), len(self._fingers.angles)
        self._contacts = outputs.ContactsMessage(TYPES, arm.root_link)
        self.get_logger().info(f"Proposals come from: {self._proposer.description}.")

    def _feel_with(self, arm: Arm, surface: Surface) -> None:
        posed, before = PosedSurface(arm, surface), self._filter
        successor, proposer = build_filter(arm, posed.surface, self.settings, True, self.progress)
        if before:
            successor.continue_ids(before)
        self.forget()
        self._skin, self._posed, self._fingers = (arm, surface), posed, Fingers(arm)
        self._filter, self._proposer = successor, proposer

    def forget(self) -> None:
        if self._filter:
            self._proposer.close()
        self._filter = None

    def destroy_node(self) -> None:
        self.forget()
        super().destroy_node()

    def admit(self, settings: Settings, changed: Collection[str]) -> None:
        if not (names := set(self.changeable) & set(changed)):
            return
        if not self._filter:
            raise ContactFlowError("That can be changed once the node is ready. Try again then.")
        arm, surface = self._skin
        if retooled := settings.tool != self.settings.tool and bool(arm.tool or settings.tool.shape):
            arm = arm.with_tool(settings.tool)
            surface = tooled(arm, self._bare)
        if "regions.file" in names:
            self._panel = Panel.from_settings(arm, surface, settings.regions)
        elif retooled:
            self._panel.moved_to(arm, surface)
        if retooled:
            self._feel_with(arm, surface)
        if "regions.thresholds" in names:
            self._panel.set_thresholds(thresholds_from(settings.regions.thresholds))

    def fault(self) -> Fault | None:
        self._details_wanted = self._details_out.get_subscription_count() > 0
        self._buttons_wanted = self._buttons_out.get_subscription_count() > 0
        if self._meter.stale:
            return self._link.why_silent()
        return self._result if isinstance(self._result, Fault) else None

    def caution(self) -> str:
        return self._proposer.degraded

    def figures(self, seconds: float) -> dict[str, str]:
        figures = self._meter.figures("observations", seconds) | {"proposals": self._proposer.description}
        if self._step_times:
            figures["step median [ms]"] = f"{1000 * statistics.median(self._step_times):.3f}"
            figures["step longest [ms]"] = f"{1000 * max(self._step_times):.3f}"
            self._step_times.clear()
        return figures

    def _on_reading(self, reading: Reading) -> None:
        if not self._filter:
            return
        sec, nanosec, stamp, sizes, observation, self._mount_pose, angles = reading
        self._meter.tick(stamp)
        if sizes != self._sizes:
            self._result = _OTHER_ARM
            return
        started = time.perf_counter()
        if observation and angles:
            self._fingers.move(list(angles))
            self._posed.move(self._fingers.shifts)
        found = self._filter.step(observation) if observation else self._filter.release()
        self._result = result = contacts_in_root(self._mount_pose, found)
        self._step_times.append(time.perf_counter() - started)
        if not isinstance(result, Fault):
            self._contacts_out.publish(self._contacts.fill(sec, nanosec, result))
            position = observation.position if observation else None
            buttons = self._panel.update(
                stamp, position, self._mount_pose, result, self._belief, self._fingers.shifts
            )
            if self._buttons_wanted and (joy := self._joys.due(self._contacts.header, stamp, buttons)):
                self._buttons_out.publish(joy)
            if self._details_wanted:
                self._details_out.publish(outputs.details(TYPES, self._contacts.header, result))

    def _belief(self) -> Belief:
        assert self._filter
        return belief_in_root(self._mount_pose, self._filter.belief())

    def _display(self) -> None:
        markers, particles = (
            out.get_subscription_count() > 0 for out in (self._markers_out, self._particles_out)
        )
        if not self._filter or not (markers or particles):
            return
        header, fault = self._contacts.header, self.fault()
        if fault or isinstance(self._result, Fault):
            if markers and fault:
                self._markers_out.publish(blind_markers(TYPES, header.frame_id, fault))
            return
        if markers:
            shown = contact_markers(TYPES, header.frame_id, self._result)
            shown.markers += region_markers(TYPES, self._panel.regions, self._panel.buttons)
            self._markers_out.publish(shown)
        if particles:
            self._particles_out.publish(outputs.particles(TYPES, header, self._belief()))
