"""Where a hand holds things, and how far apart its fingertips are. docs/descriptions.md gives the rules."""

import hashlib
import math
from collections.abc import Callable, Mapping
from io import BytesIO

import numpy as np

from contact_flow_filter.cache import keep, recall
from contact_flow_filter.errors import ContactFlowError
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.fingers import Fingers, Shifts, shifted
from contact_flow_filter.robot.shapes import shapes_of
from contact_flow_filter.robot.tool import tool_shapes
from contact_flow_filter.values import Array

_VERSION = b"ends 1"  # change it with anything that changes `_ends`
_PAD = 0.01  # [m] from a fingertip's middle to its end
_FINGER = 0.7  # share of the longest finger's length; a shorter branch is part of a linkage


class Grip:
    """Points are in the frame of the last joint's child link."""

    def __init__(self, arm: Arm) -> None:
        self._fingers = fingers = Fingers(arm)
        knuckles, (self.axis, self._end, *tips) = fingers.knuckles, _ends(arm, fingers)
        drivers = {k.name: k.limits for k in knuckles if k.driver == k.name and math.isfinite(k.limits[0])}
        roots, driven = list[Array](), list[bool]()
        for k in knuckles:
            roots.append(arm.links[k.link][1][:3, 3] if k.parent < 0 else roots[k.parent])
            driven.append(k.driver in drivers or (k.parent >= 0 and driven[k.parent]))
        leaves = [i for i in range(len(knuckles)) if driven[i] and all(k.parent != i for k in knuckles)]
        lengths = {i: np.linalg.norm(tips[i] - roots[i]) for i in leaves}
        self._tips = {
            knuckles[i].link: tips[i] for i in leaves if lengths[i] >= _FINGER * max(lengths.values())
        }
        self.has_fingers = bool(self._tips)
        self.opened, self.closed = (self._extreme(drivers if self._tips else {}, best) for best in (max, min))
        """Positions of the joints that drive the fingers."""
        self._closed_width = self._width(self.shifts_at(self.closed)) if self._tips else 0.0

    def shifts_at(self, positions: Mapping[str, float]) -> Shifts:
        return self._fingers.shifts_at(self._fingers.angles_at(positions))

    def point(self, shifts: Shifts) -> Array:
        """Between the fingertips; with no fingers, the far end of the hand or of its tool."""
        return np.array(self._placed(shifts).mean(axis=0) if self._tips else self._end)

    def opening(self, shifts: Shifts) -> float:
        """How much further apart the fingertips are than when they are closed [m]."""
        return max(self._width(shifts) - self._closed_width, 0.0)

    def _placed(self, shifts: Shifts) -> Array:
        """A lone finger closes on a fixed jaw, which it meets at zero."""
        tips = [shifted(shifts[link], tip) if link in shifts else tip for link, tip in self._tips.items()]
        return np.array(tips if len(tips) > 1 else [*tips, *self._tips.values()])

    def _width(self, shifts: Shifts) -> float:
        tips = self._placed(shifts)
        return 2 * float(np.linalg.norm(tips - tips.mean(axis=0), axis=1).mean())

    def _extreme(
        self, drivers: Mapping[str, tuple[float, float]], best: Callable[..., float]
    ) -> dict[str, float]:
        """Each driver in turn goes to where the fingertips are furthest apart, or nearest."""
        positions = {name: min(max(0.0, lower), upper) for name, (lower, upper) in drivers.items()}
        for name, limits in drivers.items():
            widths = {
                at: round(self._width(self.shifts_at(positions | {name: at})), 6)
                for at in (positions[name], *np.linspace(*limits, 17).tolist())
            }
            positions[name] = best(widths, key=widths.get)
        return positions


def _ends(arm: Arm, fingers: Fingers) -> Array:
    """The direction in which the arm ends, its far end, and the tip of each knuckle's part.

    The observer needs no meshes, so without them the links' origins stand in.
    """
    origins = {link: pose[None, :3, 3] for link, (body, pose) in arm.links.items() if body >= arm.joint_count}
    try:
        shapes = [shape for shape in shapes_of(arm) + tool_shapes(arm) if shape.link in origins]
        key = hashlib.sha256(_VERSION + repr(fingers.parts).encode() + b"".join(s.digest() for s in shapes))
        for values in (*arm.chain, *origins.values()):
            key.update((values.round(9) + 0.0).tobytes())
        if content := recall(name := f"surface-ends-{key.hexdigest()[:32]}"):
            return np.array(np.load(BytesIO(content)))
        corners = [(shape.link, np.array(shape.mesh().vertices)) for shape in shapes]
    except ContactFlowError:
        return _ends_of(arm, fingers, list(origins.items()), 0.0)
    shaped = {fingers.parts.get(link, -1) for link, _ in corners}
    bare = [(link, origin) for link, origin in origins.items() if fingers.parts.get(link, -1) not in shaped]
    np.save(file := BytesIO(), ends := _ends_of(arm, fingers, corners + bare, _PAD))
    keep(name, file.getvalue())
    return ends


def _ends_of(arm: Arm, fingers: Fingers, corners: list[tuple[str, Array]], pad: float) -> Array:
    whole = np.vstack([points for _, points in corners])
    axis = _outward(arm, (whole.min(axis=0) + whole.max(axis=0)) / 2)

    def far_end(points: Array) -> Array:
        along = points @ axis
        last = points[along > along.max() - _PAD]
        middle = (last.min(axis=0) + last.max(axis=0)) / 2
        return np.array(middle + axis * (along.max() - middle @ axis))

    tips = [
        far_end(np.vstack([points for link, points in corners if fingers.parts.get(link) == part]))
        - pad * axis
        for part in range(len(fingers.knuckles))
    ]
    return np.array([axis, far_end(whole), *tips])


def _outward(arm: Arm, middle: Array) -> Array:
    """Along the last joint's axis, unless the hand, whose `middle` is given, sticks out across that."""
    axis = arm.chain.twists[-1].reshape(2, 3).sum(axis=0)
    if np.linalg.norm(middle) < 0.03:  # a bare flange faces away from the joint before
        behind = np.linalg.inv(arm.chain.placements[arm.joint_count - 1])[:3, 3]
        return np.array(axis if axis @ (middle - behind) > -1e-6 else -axis)
    along = axis @ middle / np.linalg.norm(middle)
    return np.array(axis * np.sign(along) if abs(along) > 0.7 else middle / np.linalg.norm(middle))
