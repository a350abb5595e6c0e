"""Handing messages to an observer or an estimator."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from contact_flow_filter.errors import RecordingError
from contact_flow_filter.observer.messages import Clock, JointPicker, wrench_of
from contact_flow_filter.values import Array, Fault

Result = TypeVar("Result")
_HOPELESS = 5000  # joint states from the start, none of them usable


def feed(
    joint_names: Sequence[str],
    messages: Iterable[tuple[bool, Any]],
    add_wrench: Callable[[float, Array], None],
    add_joints: Callable[[float, Array, Array, Array | None], Result],
) -> Iterator[tuple[Any, float, Result | Fault]]:
    """For each joint state of the arm: its stamp, its time, and what `add_joints` made of it."""
    clock, picker = Clock(), JointPicker(joint_names)
    usable, unusable, reason = False, 0, "There is no joint state between --start and --end."
    for is_joint_state, message in messages:
        stamp = message.header.stamp
        time = clock.seconds(stamp)
        if not is_joint_state:
            add_wrench(time, wrench_of(message))
            continue
        picked = picker.pick(message)
        if not isinstance(picked, Fault):
            usable = True
            yield stamp, time, add_joints(time, *picked)
            continue
        unusable, reason = unusable + 1, picked.message
        if not usable and unusable > _HOPELESS:
            break
        if picked.name != "other_joints":  # such as a gripper's driver on the same topic
            yield stamp, time, picked
    if not usable:
        raise RecordingError(reason)
