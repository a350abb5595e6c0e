"""The whole estimator behind one small class."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from contact_flow_filter.errors import ContactFlowError, SettingsError
from contact_flow_filter.observer.mounted import MountedObserver
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.progress import Progress, no_progress
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.mount import belief_in_root, contacts_in_root
from contact_flow_filter.robot.surface_cache import load_surface
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.settings import Payload, Settings
from contact_flow_filter.tracker import build_filter
from contact_flow_filter.values import WRENCH, Array, Belief, Contact, Fault, Observation


class ContactEstimator:
    """Give it the samples in the order in which they arrive. The same samples give the same contacts."""

    def __init__(
        self, urdf: Urdf | Path | str, settings: Settings | None = None, progress: Progress = no_progress
    ) -> None:
        settings = settings or Settings()
        if not urdf:
            raise SettingsError("No URDF was given. Name the arm's URDF file with --urdf.")
        self.arm = Arm(urdf if isinstance(urdf, Urdf) else Urdf.from_file(urdf), settings.joints)
        self._observer = Observer(self.arm, settings)
        self._mounted = MountedObserver(self._observer, self.arm, settings)
        self.surface = load_surface(self.arm, progress)
        self._filter, _ = build_filter(self.arm, self.surface, settings, False, progress)
        self.observation: Observation | None = None
        """What the observer made of the last joint sample: the residual and its noise. None while blind."""

    @property
    def joint_names(self) -> tuple[str, ...]:
        """The order of the values in `add_joints`."""
        return self.arm.joint_names

    @property
    def mount_joint_names(self) -> tuple[str, ...]:
        """The joints of the rail, lift or torso that carries the arm. `add_other_joints` must get them."""
        return self._mounted.joint_names

    @property
    def mount_pose(self) -> Array | None:
        """How those joints have moved the arm from where it is with them at zero; 4 by 4, or None if none."""
        return self._mounted.pose

    def add_other_joints(self, time: float, positions: Mapping[str, float]) -> None:
        """Positions [rad or m] of joints off the chain, by name, at `time` [s]. Others are ignored."""
        self._mounted.add_other_joints(float(time), positions)

    def add_wrench(self, time: float, wrench: ArrayLike) -> None:
        """The base sensor's force [N] and moment [N·m], in its own frame, at `time` [s]."""
        self._observer.add_wrench(float(time), _values(wrench, WRENCH, "wrench"))

    def add_joints(
        self, time: float, position: ArrayLike, effort: ArrayLike, velocity: ArrayLike | None = None
    ) -> list[Contact] | Fault:
        """The contacts at `time` [s], oldest first; or a `Fault` if they cannot be known."""
        count = len(self.arm.joint_names)
        observation = self._mounted.add_joints(
            float(time),
            _values(position, count, "position"),
            _values(effort, count, "effort"),
            None if velocity is None else _values(velocity, count, "velocity"),
        )
        if isinstance(observation, Fault):
            self.observation = None
            return observation
        self.observation = observation
        return contacts_in_root(self.mount_pose, self._filter.step(observation))

    def belief(self) -> Belief:
        """Samples of where each of the last contacts may be; none while blind."""
        if not self.observation:
            return Belief(np.zeros(0, np.int64), np.zeros((0, 3)))
        return belief_in_root(self.mount_pose, self._filter.belief())

    def zero(self) -> None:
        """Declare that nothing touches the arm now."""
        self._observer.zero()

    def reset(self) -> None:
        """Start again, as if no sample had come."""
        self._observer.reset()
        self._mounted.reset()
        self._filter.reset()

    def carry(self, payload: Payload) -> None:
        """Declare the load that the arm carries from now on."""
        self._observer.carry(payload)


def _values(given: ArrayLike, count: int, name: str) -> Array:
    values = np.array(given, dtype=float)
    if values.shape != (count,):
        raise ContactFlowError(f"The {name} must have {count} values, but has the shape {values.shape}.")
    return values
