"""An observer with all of its inputs and outputs, as the nodes, the commands and the API use it."""

from collections.abc import Mapping

from contact_flow_filter.observer.mounted import MountedObserver
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.fingers import Fingers, Shifts
from contact_flow_filter.robot.grip import Grip
from contact_flow_filter.robot.mount import wrench_in_root
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import WRENCH, Array, Observation


class Intake(MountedObserver):
    def __init__(self, observer: Observer, arm: Arm, settings: Settings) -> None:
        super().__init__(observer, arm, settings)
        self._has_base, self._has_wrist = settings.use_base_wrench, arm.wrist_pose is not None
        first = WRENCH * self._has_base
        self._torques = slice(first, first + arm.joint_count) if settings.use_joint_torques else None
        self.fingers, self._grip = Fingers(arm), Grip(arm)
        self._measured: tuple[Shifts, float, Array] | None = None

    @property
    def other_joint_names(self) -> tuple[str, ...]:
        """Those that `add_other_joints` has a use for."""
        return self.joint_names + self.fingers.joint_names

    def change_tool(self, arm: Arm) -> None:
        """To the same arm with another tool."""
        fingers, grip = Fingers(arm), Grip(arm)
        fingers.move(self.fingers.angles)
        self.fingers, self._grip = fingers, grip

    def add_other_joints(self, time: float, positions: Mapping[str, float]) -> None:
        if self.joint_names:
            super().add_other_joints(time, positions)
        if not (self.fingers.add(positions) and self._grip.has_fingers):
            return
        shifts = self.fingers.shifts
        if not self._measured or self._measured[0] is not shifts:
            self._measured = shifts, self._grip.opening(shifts), self._grip.point(shifts)
        self._observer.add_fingers(*self._measured[1:])

    def expect_payload(self) -> None:
        self._observer.expect_payload(self._grip.point(self.fingers.shifts))

    def add_wrench(self, time: float, wrench: Array) -> None:
        self._observer.add_wrench(time, wrench)

    def add_wrist_wrench(self, time: float, wrench: Array) -> None:
        self._observer.add_wrist_wrench(time, wrench)

    def external_torque(self, observation: Observation) -> Array | None:
        """What contacts put on each joint. This and the next two are None if there is no such sensor."""
        return observation.residual[self._torques] if self._torques else None

    def external_wrench(self, observation: Observation) -> Array | None:
        """Their force and moment about the root link's origin."""
        return wrench_in_root(self.pose, observation.residual[:WRENCH]) if self._has_base else None

    def external_wrist_wrench(self, observation: Observation) -> Array | None:
        """What those beyond the wrist sensor put on it, in its frame."""
        return observation.residual[-WRENCH:] if self._has_wrist else None
