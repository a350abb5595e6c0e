"""The joints beyond the arm's last one, and where their published positions put their links."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pinocchio as pin

from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.tree import Tree
from contact_flow_filter.robot.urdf import numbers
from contact_flow_filter.values import Array

Shifts = Mapping[str, Array]
"""For each link that fingers have moved, that motion from `Arm.links`, in its body's frame; 4 by 4."""

_LEAST_SLIDE, _LEAST_TURN = 2e-4, 2e-3  # [m, rad] a smaller change is not followed


class Knuckle(NamedTuple):
    name: str
    link: str
    """Its child."""
    parent: int
    """The knuckle that carries it, or -1."""
    screw: pin.Motion
    """In the body, with all at zero."""
    driver: str
    """The joint that it mimics, or itself."""
    ratio: float
    offset: float
    limits: tuple[float, float]
    least: float


class Fingers:
    """They are at zero until their positions come, and stay where they were last."""

    def __init__(self, arm: Arm) -> None:
        self.knuckles: list[Knuckle] = []
        """Parents first."""
        self.parts: dict[str, int] = {}
        """For each link that fingers move, the last knuckle before it."""
        tree = Tree(arm.urdf)
        for joint in tree.descend(tree.joints[arm.joint_names[-1]].child):
            part = self.parts.get(joint.parent, -1)
            if joint.movable:
                mimic, limit = joint.element.find("mimic"), joint.element.find("limit")
                lower, upper = (float(numbers(limit, end, "0")[0]) for end in ("lower", "upper"))
                knuckle = Knuckle(
                    joint.name,
                    joint.child,
                    part,
                    pin.SE3(arm.links[joint.child][1]).act(pin.Motion(joint.twist)),
                    joint.driver,
                    float(numbers(mimic, "multiplier", "1")[0]),
                    float(numbers(mimic, "offset", "0")[0]),
                    (lower, upper) if lower < upper and joint.kind != "continuous" else (-math.inf, math.inf),
                    _LEAST_SLIDE if joint.kind == "prismatic" else _LEAST_TURN,
                )
                part = len(self.knuckles)
                self.knuckles.append(knuckle)
            if part >= 0:
                self.parts[joint.child] = part
        if arm.tool and arm.tool.link in self.parts:
            self.parts[arm.tool.name] = self.parts[arm.tool.link]
        self.joint_names = tuple(dict.fromkeys(name for k in self.knuckles for name in (k.driver, k.name)))
        """Those whose positions count."""
        self._limits = {k.name: k.limits for k in self.knuckles if k.driver == k.name}
        self._heard: dict[str, float] = {}
        self.angles = [0.0] * len(self.knuckles)
        """Of each knuckle [rad or m]."""
        self.shifts: Shifts = {}
        """A new object whenever they have moved."""

    def add(self, positions: Mapping[str, float]) -> bool:
        """Take published positions, and return whether any was a finger's."""
        own = {name: float(at) for name in self.joint_names if abs(at := positions.get(name, math.nan)) < 1e6}
        if own and not own.items() <= self._heard.items():
            self._heard |= own
            self.move(self.angles_at(self._heard))
        return bool(own)

    def move(self, angles: list[float]) -> None:
        if any(
            abs(new - old) > k.least for k, new, old in zip(self.knuckles, angles, self.angles, strict=True)
        ):
            self.angles, self.shifts = angles, self.shifts_at(angles)

    def angles_at(self, positions: Mapping[str, float]) -> list[float]:
        """A mimic joint follows its driver. Only if that is not given does its own position count."""
        known = dict(positions)
        for k in self.knuckles:
            if k.driver not in known and k.name in positions and k.ratio:
                known[k.driver] = (positions[k.name] - k.offset) / k.ratio
        for name, (lower, upper) in self._limits.items():
            if name in known:
                known[name] = min(max(known[name], lower), upper)
        for k in self.knuckles:
            if k.driver != k.name and k.driver in known:
                known[k.name] = k.ratio * known[k.driver] + k.offset
        return [known.get(k.name, 0.0) for k in self.knuckles]

    def shifts_at(self, angles: list[float]) -> Shifts:
        moved: list[Array] = []
        for knuckle, angle in zip(self.knuckles, angles, strict=True):
            own = np.array(pin.exp6(knuckle.screw * angle).homogeneous)
            moved.append(own if knuckle.parent < 0 else moved[knuckle.parent] @ own)
        return {link: moved[part] for link, part in self.parts.items()}


def shifted(shift: Array, points: Array) -> Array:
    return np.array(points @ shift[:3, :3].T + shift[:3, 3])
