"""The whole estimator behind one small class."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pinocchio as pin
from numpy.typing import ArrayLike

from contact_flow_filter.errors import ContactFlowError, SettingsError
from contact_flow_filter.observer.intake import Intake
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.progress import Progress, no_progress
from contact_flow_filter.regions.definition import Region
from contact_flow_filter.regions.panel import Buttons, Panel
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.fingers import Shifts
from contact_flow_filter.robot.links import rehearse_links, with_link_points
from contact_flow_filter.robot.mount import belief_in_root, contacts_in_root
from contact_flow_filter.robot.posed_surface import PosedSurface
from contact_flow_filter.robot.surface_cache import bare_surface, tooled
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.settings import Payload, Settings, Tool
from contact_flow_filter.tracker import build_filter
from contact_flow_filter.values import WRENCH, Array, Belief, Contact, Fault, Observation

_NO_SAMPLE = Fault("no_joint_states", "No joint sample has come yet. Call add_joints.")


class ContactEstimator:
    """Give it the samples in the order in which they arrive. The same samples give the same contacts."""

    def __init__(
        self, urdf: Urdf | Path | str, settings: Settings | None = None, progress: Progress = no_progress
    ) -> None:
        self.settings = settings = settings or Settings()
        if not urdf:
            raise SettingsError("No URDF was given. Name the arm's URDF file with --urdf.")
        self.arm = Arm.of(urdf if isinstance(urdf, Urdf) else Urdf.from_file(urdf), settings)
        self._observer = Observer(self.arm, settings)
        self._intake = Intake(self._observer, self.arm, settings)
        self._bare = bare_surface(self.arm, progress)
        self.surface = tooled(self.arm, self._bare)
        """With the tool, and with the fingers at zero."""
        self._posed = PosedSurface(self.arm, self.surface)
        self._panel = Panel.from_settings(self.arm, self.surface, settings.regions)
        self._fault: Fault | None = _NO_SAMPLE
        self._filter, self._proposer = build_filter(self.arm, self._posed.surface, settings, False, progress)
        rehearse_links(self.arm)
        self.observation: Observation | None = None
        """What the observer made of the last joint sample: the residual and its noise. None while blind."""

    @property
    def joint_names(self) -> tuple[str, ...]:
        """The order of the values in `add_joints`."""
        return self.arm.joint_names

    @property
    def mount_joint_names(self) -> tuple[str, ...]:
        """The joints of the rail, lift or torso that carries the arm. `add_other_joints` must get them."""
        return self._intake.joint_names

    @property
    def other_joint_names(self) -> tuple[str, ...]:
        """All that `add_other_joints` has a use for: the mount's joints, and the fingers'."""
        return self._intake.other_joint_names

    @property
    def mount_pose(self) -> Array | None:
        """How those joints have moved the arm from where it is with them at zero; 4 by 4, or None if none."""
        return self._intake.pose

    @property
    def finger_shifts(self) -> Shifts:
        """How the fingers' joints have moved their links from zero; see `robot.fingers.Shifts`."""
        return self._intake.fingers.shifts

    @property
    def payload(self) -> Payload:
        """What the arm is taken to carry: the declared load, and any that it has picked up."""
        load = self.payload_inertia
        return Payload.model_construct(mass=float(load.mass), com=tuple(load.lever.tolist()))

    @property
    def payload_inertia(self) -> pin.Inertia:
        """The same with its inertia."""
        return self._observer.payload

    @property
    def external_torque(self) -> Array | None:
        """What contacts put on each joint at the last sample [N·m]; None if blind, or not measured."""
        return self._intake.external_torque(self.observation) if self.observation else None

    @property
    def external_wrench(self) -> Array | None:
        """The same for their force and moment about the root link's origin; None without a base sensor."""
        return self._intake.external_wrench(self.observation) if self.observation else None

    @property
    def external_wrist_wrench(self) -> Array | None:
        """The same for the contacts beyond a wrist sensor, in its frame; None without one."""
        return self._intake.external_wrist_wrench(self.observation) if self.observation else None

    @property
    def regions(self) -> tuple[Region, ...]:
        """From `regions.file`, with the thresholds that hold now."""
        return self._panel.regions

    @property
    def stamp(self) -> float:
        """The time that the last answer is for [s]: the one given, unless that had to be repaired."""
        return self._observer.stamp

    @property
    def notes(self) -> list[str]:
        """What is amiss with the input although the estimator works, such as a dropped channel."""
        return self._observer.judge.notes

    def add_other_joints(self, time: float, positions: Mapping[str, float]) -> None:
        """Positions [rad or m] of joints off the chain, by name, at `time` [s]. Others are ignored."""
        self._intake.add_other_joints(float(time), positions)

    def add_wrench(self, time: float, wrench: ArrayLike) -> None:
        """The base sensor's force [N] and moment [N·m], in its own frame, at `time` [s]."""
        self._observer.add_wrench(float(time), _values(wrench, WRENCH, "wrench"))

    def add_wrist_wrench(self, time: float, wrench: ArrayLike) -> None:
        """The same for the wrist sensor, in the frame of `wrist_sensor.link`."""
        self._observer.add_wrist_wrench(float(time), _values(wrench, WRENCH, "wrist wrench"))

    def add_joints(
        self,
        time: float,
        position: ArrayLike,
        effort: ArrayLike | None = None,
        velocity: ArrayLike | None = None,
    ) -> list[Contact] | Fault:
        """The contacts at `time` [s], oldest first; or a `Fault` if they cannot be known."""
        count, with_effort = len(self.arm.joint_names), self.settings.use_joint_torques
        if with_effort and effort is None:
            raise ContactFlowError(
                "No effort was given. If the arm has no torque sensors, set use_joint_torques to false."
            )
        observation = self._intake.add_joints(
            float(time),
            _values(position, count, "position"),
            _values(effort, count, "effort") if with_effort and effort is not None else None,
            None if velocity is None else _values(velocity, count, "velocity"),
        )
        if isinstance(observation, Fault):
            self.observation, self._fault = None, observation
            return observation
        self.observation, fingers = observation, self.finger_shifts
        if observation.touched:
            self._posed.move(fingers)
        found = contacts_in_root(self.mount_pose, self._filter.step(observation))
        if isinstance(found, Fault):
            self._fault = found
            return found
        self._fault, found = (
            None,
            with_link_points(self.arm, observation.position, self.mount_pose, found, fingers),
        )
        self._panel.update(
            observation.time, observation.position, self.mount_pose, found, self.belief, fingers
        )
        return found

    def buttons(self) -> Buttons | Fault:
        """The regions at the last sample; or a `Fault` if they cannot be known."""
        return self._fault or self._panel.buttons

    def set_threshold(self, region: str, force: float) -> None:
        """The force that presses a region from now on [N]."""
        self._panel.set_thresholds({each.name: each.threshold for each in self.regions} | {region: force})

    def belief(self) -> Belief:
        """Samples of where each of the last contacts may be; none while blind."""
        if not self.observation:
            return Belief(np.zeros(0, np.int64), np.zeros((0, 3)))
        return belief_in_root(self.mount_pose, self._filter.belief())

    def sensitivity(self, sudden: bool = True) -> tuple[Array, float] | None:
        """C and a threshold. A push that adds e to the residual is felt if e' inverse(C) e exceeds it.

        Unless `sudden`, that holds however slowly it builds up, within 100 s. None while blind.
        """
        return self._observer.sensitivity(sudden) if self.observation else None

    def zero(self) -> None:
        """Declare that nothing touches the arm now."""
        self._observer.zero()

    def reset(self) -> None:
        """Start again, as if no sample had come."""
        self._observer.reset()
        self._intake.reset()
        self._filter.reset()
        self._proposer.rewind()
        self._panel.reset()
        self.observation, self._fault = None, _NO_SAMPLE

    def carry(self, payload: Payload) -> None:
        """Declare the load that the arm carries from now on."""
        self._observer.carry(payload)

    def expect_payload(self) -> None:
        """A load is about to be picked up or put down, by a gripper whose joints are not given."""
        self._intake.expect_payload()

    def attach(self, tool: Tool) -> None:
        """Feel contacts on this shape from now on, in place of any other tool. Its mass is a payload."""
        arm = self.arm.with_tool(tool)
        surface = tooled(arm, self._bare)
        posed, settings = PosedSurface(arm, surface), self.settings.model_copy(update={"tool": tool})
        successor, proposer = build_filter(arm, posed.surface, settings, False)
        self._panel.moved_to(arm, surface)
        self._intake.change_tool(arm)
        successor.continue_ids(self._filter)
        self.arm, self.surface, self.settings, self._posed = arm, surface, settings, posed
        self._filter, self._proposer = successor, proposer

    def detach(self) -> None:
        """Remove the tool."""
        self.attach(Tool())


def _values(given: ArrayLike, count: int, name: str) -> Array:
    values = np.array(given, dtype=float)
    if values.shape != (count,):
        raise ContactFlowError(f"The {name} must have {count} values, but has the shape {values.shape}.")
    return values
