"""Handing messages to an observer or an estimator."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Protocol

from contact_flow_filter.errors import RecordingError
from contact_flow_filter.observer.census import Census
from contact_flow_filter.observer.intake import Intake
from contact_flow_filter.observer.messages import Clock, Heard, JointPicker, positions_of, wrench_of
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import Array, Fault, Observation

_HOPELESS = 5000  # joint states from the start, none of them usable
_SILENT = 0.25  # [s] after which the arm's driver counts as stopped


class Receiver[Result](Protocol):
    """A `ContactEstimator`, or an `Intake`."""

    @property
    def stamp(self) -> float: ...
    @property
    def other_joint_names(self) -> tuple[str, ...]: ...
    def add_wrench(self, time: float, wrench: Array) -> None: ...
    def add_wrist_wrench(self, time: float, wrench: Array) -> None: ...
    def add_other_joints(self, time: float, positions: Mapping[str, float]) -> None: ...
    def add_joints(
        self, time: float, position: Array, effort: Array | None, velocity: Array | None
    ) -> Result: ...


def with_published_joints(settings: Settings, urdf: Urdf, messages: Iterable[Heard]) -> Settings:
    """The settings, with `joints` taken from the first messages if the description leaves it open."""
    if settings.joints or not (census := Census(urdf, settings.use_joint_torques)).undecided:
        return settings
    for message in islice((message for stream, message in messages if stream == "joint_states"), _HOPELESS):
        census.add(message)
    return settings.model_copy(update={"joints": census.joints()})


def observe(
    observer: Observer, arm: Arm, settings: Settings, messages: Iterable[Heard]
) -> Iterator[tuple[int, float, Observation | Fault]]:
    """`feed`, for an observer alone."""
    return feed(Intake(observer, arm, settings), arm, settings, messages)


def feed[Result](
    receiver: Receiver[Result], arm: Arm, settings: Settings, messages: Iterable[Heard]
) -> Iterator[tuple[int, float, Result | Fault]]:
    """For each joint state of the arm: its stamp [ns], its time, and what `add_joints` made of it.

    A repeated or late message has no answer of its own.
    """
    clock, picker = Clock(), JointPicker(arm.joint_names, settings.use_joint_torques)
    sensors = {"base_wrench": receiver.add_wrench, "wrist_wrench": receiver.add_wrist_wrench}
    has_others = bool(receiver.other_joint_names)
    usable, unusable, reason = False, 0, "There is no joint state between --start and --end."
    fewest, fewest_at, last = 0, -math.inf, math.nan
    for stream, message in messages:
        header = message.header.stamp
        stamp, time = header.sec * 10**9 + header.nanosec, clock.seconds(header)
        if stream != "joint_states":
            sensors[stream](time, wrench_of(message))
            continue
        if has_others:
            receiver.add_other_joints(time, positions_of(message))
        if len(message.name) > fewest and abs(time - fewest_at) < _SILENT:
            continue  # another topic, which repeats the driver's joints among the whole robot's
        picked = picker.pick(message)
        if not isinstance(picked, Fault):
            usable, fewest, fewest_at = True, len(message.name), time
            result, when = receiver.add_joints(time, *picked), receiver.stamp
            if when != last or isinstance(result, Fault):
                yield stamp if when == time else clock.nanoseconds(when), when, result
            last = when
            continue
        unusable, reason = unusable + 1, picked.message
        if not usable and unusable > _HOPELESS:
            break
        if picked.name != "other_joints":  # such as a gripper's driver on the same topic
            yield stamp, time, picked
    if not usable:
        raise RecordingError(reason)
