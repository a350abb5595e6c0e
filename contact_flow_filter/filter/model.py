"""The numbers of the filter's model, and its densities. A cost is minus a log-density [nat]."""

import math
from typing import NamedTuple

from contact_flow_filter import compiled as c
from contact_flow_filter.robot.surface import Surface


class Model(NamedTuple):
    """docs/model.md says where each enters. `python -m benchmarks.ablation` shows what each is worth."""

    birth_odds: float = 1.0
    """Of one more contact, beside what it pays for having begun (`sizes.onset_cost`)."""
    onset_odds: float = 500.0
    """Given back to a contact that begins within the window: its jump pays for its birth and size already."""
    grasp_odds: float = 0.02
    """Of a contact being a grasp and not a push."""
    switch_odds: float = 0.003
    """Of a contact that has long been of one kind turning out to be of the other."""
    death_odds: float = 2.0
    """That a force which has fallen has ended, and not merely become lighter."""
    slide_odds: float = 0.05
    """Of a contact starting or ceasing to slide within the window."""
    slide_speed: float = 0.05
    """[m/s] along each axis: between an obstacle that the arm rolls over and a stroking hand."""
    force: float = 16.0
    """[N] the commonest peak of a push, unless the residual tells of more."""
    slant: float = 0.28
    """[rad] of a force from the inward normal, along each axis: skin on plastic holds up to about 0.5."""
    friction: float = 1.0
    """The cone that a push does not leave. The filter takes it from `filter.friction`."""
    mesh_error: float = 0.0007
    """[m] between a smooth surface and its faces."""
    agility: float = 1.8
    """How much faster than the whole residual one force may grow and turn."""
    turning: float = 0.85
    """The share of that which holds for its direction, which is steadier than its size."""
    tremor: float = 0.03
    """[1/√s] of a force's size and direction, when the residual shows no change."""
    jump_tail: float = 2.0
    """Degrees of freedom of what often jumps: sizes, directions, and heights above the mesh."""
    light_tail: float = 8.0
    """Those of what seldom does: a frame's error, slants, slides, and depths under the mesh."""
    persistence: float = 0.9
    """The correlation of the lasting error from frame to frame."""
    width: float = 0.01
    """[m] of one component along the surface, which is about flat this far."""
    extent: float = 0.03
    """[m] over which a mode that the data leave free spreads, before the link ends or turns away."""
    reach: float = 1.2
    """[s] for which the oldest frame is kept. Over that time a grasp seldom goes on looking like a push."""
    alike: float = 0.3
    """The relative difference below which two frames are merged by their age alone."""


MODEL = Model()
_CONE_EDGE = 0.1  # [rad] over which the density ends at the cone, since a step would stall the fit
_PLATEAU = 1.25  # times `Model.force`, beyond which the changes of a force grow no more
_FRAME = 0.02  # [s] the usual length of a frame


@c.inner_kernel
def student(square: float, variance: float, tail: float) -> tuple[float, float]:
    """Student's cost of a squared deviation, less its normaliser, and the precision that has its slope.

    It is the Gaussian's near zero, and grows as a logarithm once the chi-square passes `tail`, which is the
    degrees of freedom plus the dimensions.
    """
    return tail / 2 * math.log1p(square / (tail * variance)), 1 / (variance + square / tail)


@c.inner_kernel
def slant_cost(surface: Surface, face: int, direction: c.Vector, model: Model) -> tuple[float, float]:
    """The cost and the precision of a force's unit direction, which scatters more on a rough patch."""
    angle = math.acos(min(max(-c.dot(c.vector(surface.pads[face]), direction), -1.0), 1.0))
    variance = model.slant**2 + (surface.pads[face, 3] / 2) ** 2
    cost, precision = student(angle**2, variance, 2 + model.light_tail)
    beyond = max(angle - math.atan(model.friction) - surface.pads[face, 3], 0.0)
    cost += (beyond / _CONE_EDGE) ** 2 / 2
    return cost + math.log(variance), precision + beyond / (_CONE_EDGE**2 * (angle + 1e-9))


@c.inner_kernel
def turn_scale(expected: float, model: Model) -> float:
    """By how much a direction may change from one frame to the next, given the residual's turn [rad]."""
    return model.turning * min(expected, model.slant)


@c.inner_kernel
def change_scales(peak: float, model: Model) -> tuple[float, float]:
    """By how much a size may change even while it is zero [N], and the share of the usual changes beyond.

    Changes grow with the force only so far, or a huge one along a joint's axis would explain any wobble.
    """
    return model.tremor * math.sqrt(_FRAME) * peak, 1 / math.hypot(1.0, peak / (_PLATEAU * model.force))
