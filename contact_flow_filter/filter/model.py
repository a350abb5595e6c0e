"""The numbers of the filter's model, and its densities. A cost is minus a log-density [nat]."""

import math
from typing import NamedTuple

from contact_flow_filter import compiled as c
from contact_flow_filter.robot.surface import Surface


class Model(NamedTuple):
    """docs/model.md says where each enters. `python -m benchmarks.ablation` shows what each is worth."""

    birth_odds: float = 0.01
    """Of one more contact: people mostly touch with one hand."""
    death_odds: float = 2.0
    """That a force which has fallen has ended, and not merely become lighter."""
    slide_odds: float = 0.01
    """Of a contact starting or ceasing to slide within the window."""
    slide_speed: float = 0.1
    """[m/s] along each axis, as of a stroking hand."""
    force: float = 17.0
    """[N] the median of a contact's peak force, which scatters by a factor of e."""
    heavy_force: float = 30.0
    """[N] Beyond it, forces thin out exponentially, and their changes grow no more."""
    slant: float = 0.28
    """[rad] of a force from the inward normal, along each axis: skin on plastic holds up to about 0.5."""
    mesh_error: float = 0.0007
    """[m] between a smooth surface and its faces."""
    apart: float = 0.03
    """[m] Two contacts on one body that are nearer are one."""
    agility: float = 1.5
    """How much faster than the whole residual one force may grow and turn."""
    tremor: float = 0.03
    """[1/√s] of a force's size and direction, when the residual shows no change."""
    least_change: float = 0.005
    """Of its peak, by which a force that is absent changes from frame to frame."""
    jump_tail: float = 2.0
    """Degrees of freedom of what often jumps: sizes, directions, and heights above the mesh."""
    light_tail: float = 10.0
    """The `tail` of what seldom does: slants, slides, and depths under the mesh."""
    error_tail: float = 20.0
    """The `tail` of a frame's error: real residuals have outliers."""
    persistence: float = 0.95
    """The correlation of the lasting error from frame to frame, on a still arm."""
    error_travel: float = 0.1
    """[rad] of joint motion in which that correlation falls by a factor of e."""
    occam_limit: float = 2.0
    """[nat] that the freedom of one unknown in one frame can cost: motion is smoother than a random walk."""
    width: float = 0.01
    """[m] of one component along the surface, which is about flat this far."""
    alike: float = 0.3
    """The relative difference below which two frames are merged by their age alone."""


MODEL = Model()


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
    cost, precision = student(angle**2, variance, model.light_tail)
    return cost + math.log(variance), precision
