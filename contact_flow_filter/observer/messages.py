"""Reading ROS messages, live or from a bag, however a driver orders or pads them. Needs no ROS."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from contact_flow_filter.values import Array, Fault


class JointPicker:
    def __init__(self, names: Sequence[str]) -> None:
        self._wanted = names
        self._names: list[str] | None = None
        self._indices = np.zeros(0, np.int64)

    def pick(self, message: Any) -> tuple[Array, Array, Array | None] | Fault:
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
        if len(message.effort) < self._needed:
            return Fault(
                "no_effort",
                "The joint states have no effort. A slow republisher often drops it: set topics.joint_states "
                "to the driver's own fast topic, such as franka/joint_states.",
            )
        if len(message.position) < self._needed:
            return Fault("no_position", "The joint states have no position. Have the driver publish it.")
        indices = self._indices
        velocity = np.asarray(message.velocity)[indices] if len(message.velocity) >= self._needed else None
        return np.asarray(message.position)[indices], np.asarray(message.effort)[indices], velocity


def positions_of(message: Any) -> dict[str, float]:
    """Of all the joints in a joint state that have one."""
    return dict(zip(message.name, message.position, strict=False))


def joints_with_effort(message: Any) -> set[str]:
    """A driver gives NaN, or nothing, for a joint that has no torque sensor."""
    return {name for name, effort in zip(message.name, message.effort, strict=False) if math.isfinite(effort)}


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
