"""Reading ROS messages, live or from a bag, however a driver orders or pads them. Needs no ROS."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from contact_flow_filter.values import Array, Fault

Stream = Literal["joint_states", "base_wrench", "wrist_wrench"]
"""Named as in `Settings.topics`. The joint states include those of the other joints."""
Heard = tuple[Stream, Any]
"""A message, after its stream."""


class JointPicker:
    def __init__(self, names: Sequence[str], with_effort: bool) -> None:
        self._wanted, self._with_effort = names, with_effort
        self._names: list[str] | None = None
        self._indices = np.zeros(0, np.int64)

    def pick(self, message: Any) -> tuple[Array, Array | None, Array | None] | Fault:
        """Position, effort and velocity from anything shaped like a `sensor_msgs/JointState`."""
        names = message.name
        if names != self._names:
            if missing := [name for name in self._wanted if name not in names]:
                return Fault(
                    "other_joints" if len(missing) == len(self._wanted) else "missing_joint",
                    f"The joint states lack {', '.join(missing)}; "
                    f"they have {', '.join(names) or 'no names'}. "
                    "Use the URDF that the driver uses, or name the arm's joints in the parameter 'joints'.",
                )
            self._names, self._indices = list(names), np.array([names.index(name) for name in self._wanted])
            self._needed = int(self._indices.max()) + 1
        if self._with_effort and len(message.effort) < self._needed:
            return Fault(
                "no_effort",
                "The joint states have no effort. A slow republisher often drops it: set topics.joint_states "
                "to the driver's own fast topic, such as franka/joint_states. If the arm has no "
                "torque sensors, set use_joint_torques:=false and use a sensor under its base.",
            )
        if len(message.position) < self._needed:
            return Fault("no_position", "The joint states have no position. Have the driver publish it.")
        indices = self._indices
        velocity = np.asarray(message.velocity)[indices] if len(message.velocity) >= self._needed else None
        effort = np.asarray(message.effort)[indices] if self._with_effort else None
        return np.asarray(message.position)[indices], effort, velocity


def positions_of(message: Any) -> dict[str, float]:
    """Of all the joints in a joint state that have one."""
    return dict(zip(message.name, np.asarray(message.position).tolist(), strict=False))


def sensed_joints(message: Any, with_effort: bool) -> set[str]:
    """Those with an effort, or else a position. A driver gives NaN, or nothing, where it has no sensor."""
    values = message.effort if with_effort else message.position
    return {name for name, value in zip(message.name, values, strict=False) if math.isfinite(value)}


def wrench_of(message: Any) -> Array:
    """From anything shaped like a `geometry_msgs/WrenchStamped`."""
    force, torque = message.wrench.force, message.wrench.torque
    return np.array((force.x, force.y, force.z, torque.x, torque.y, torque.z))


class Clock:
    """Header stamps as seconds since the first, which keeps their nanoseconds in a float."""

    def __init__(self) -> None:
        self._epoch: int | None = None

    def seconds(self, stamp: Any) -> float:
        if self._epoch is None:
            self._epoch = stamp.sec
        return float(stamp.sec - self._epoch + 1e-9 * stamp.nanosec)

    def nanoseconds(self, seconds: float) -> int:
        """The way back, to a stamp since the driver's own epoch."""
        return (self._epoch or 0) * 10**9 + round(seconds * 1e9)
