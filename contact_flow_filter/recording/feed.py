"""Handing messages to an observer or an estimator."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

from contact_flow_filter.errors import RecordingError
from contact_flow_filter.observer.census import Census
from contact_flow_filter.observer.messages import Clock, JointPicker, positions_of, wrench_of
from contact_flow_filter.observer.mounted import MountedObserver
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import Array, Fault, Observation

Result = TypeVar("Result")
_HOPELESS = 5000  # joint states from the start, none of them usable
_SILENT = 0.25  # [s] after which the arm's driver counts as stopped


def with_published_joints(settings: Settings, urdf: Urdf, messages: Iterable[tuple[bool, Any]]) -> Settings:
    """The settings, with `joints` taken from the first messages if the description leaves it open."""
    if settings.joints or not (census := Census(urdf)).undecided:
        return settings
    for message in islice((message for is_joints, message in messages if is_joints), _HOPELESS):
        census.add(message)
    return settings.model_copy(update={"joints": census.joints()})


def observe(
    observer: Observer, arm: Arm, settings: Settings, messages: Iterable[tuple[bool, Any]]
) -> Iterator[tuple[int, float, Observation | Fault]]:
    """`feed`, for an observer alone."""
    mounted = MountedObserver(observer, arm, settings)
    others = mounted.add_other_joints if mounted.joint_names else None
    return feed(
        arm.joint_names, messages, observer.add_wrench, mounted.add_joints, others, lambda: observer.stamp
    )


def feed(
    joint_names: Sequence[str],
    messages: Iterable[tuple[bool, Any]],
    add_wrench: Callable[[float, Array], None],
    add_joints: Callable[[float, Array, Array, Array | None], Result],
    add_other_joints: Callable[[float, Mapping[str, float]], None] | None,
    answered: Callable[[], float],
) -> Iterator[tuple[int, float, Result | Fault]]:
    """For each joint state of the arm: its stamp [ns], its time, and what `add_joints` made of it.

    `answered` gives the time of that answer. A repeated or late message has no answer of its own.
    """
    clock, picker = Clock(), JointPicker(joint_names)
    usable, unusable, reason = False, 0, "There is no joint state between --start and --end."
    fewest, fewest_at, last = 0, -math.inf, math.nan
    for is_joint_state, message in messages:
        header = message.header.stamp
        stamp, time = header.sec * 10**9 + header.nanosec, clock.seconds(header)
        if not is_joint_state:
            add_wrench(time, wrench_of(message))
            continue
        if add_other_joints:
            add_other_joints(time, positions_of(message))
        if len(message.name) > fewest and abs(time - fewest_at) < _SILENT:
            continue  # another topic, which repeats the driver's joints among the whole robot's
        picked = picker.pick(message)
        if not isinstance(picked, Fault):
            usable, fewest, fewest_at = True, len(message.name), time
            result, when = add_joints(time, *picked), answered()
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
