"""How the size of a contact begins and changes, whatever its kind."""

import math

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.hypothesis import SIZE, Record
from contact_flow_filter.filter.model import Model, change_scales, student
from contact_flow_filter.filter.window import Evidence

LIGHT = 4.8
"""[N] below which all peaks are about as likely."""


@c.inner_kernel
def onset_cost(first: float, peak: float, model: Model) -> tuple[float, float]:
    """The cost and the precision of the size in the first frame: every contact has begun at some time.

    One that begins within the window pays for that by its jump from zero, and must not pay twice. One that
    stays light has made no jump.
    """
    least, tail = change_scales(peak, model)[0], 1 + model.jump_tail
    cost, precision = student(first**2, least**2, tail)
    newborn = 1 - cost / student(peak**2, least**2, tail)[0]
    cost -= newborn * math.log(model.onset_odds) * peak**2 / (peak**2 + LIGHT**2)
    # The scale follows the peak, so the cost has no slope where the first size is that peak.
    return cost, precision * (1 - first / peak) ** 2


@c.inner_kernel
def growth_scale(hypothesis: Record, i: int, k: int, peak: float, evidence: Evidence, model: Model) -> float:
    """By how much a size may change since frame i - 1 [N]: as the residual does, or as it just did itself."""
    sizes, times, (least, share) = hypothesis.states[:, k, SIZE], evidence.times, change_scales(peak, model)
    larger = max(abs(sizes[i]), abs(sizes[i - 1]))
    usual = min(math.hypot(evidence.changes[i, 0], evidence.changes[i, 1]), 1.0) * share * larger + least
    rate = abs(sizes[i - 1] - sizes[i - 2]) / (times[i - 1] - times[i - 2]) if i > 1 else 0.0
    return float(max(usual, min(rate * (times[i] - times[i - 1]), larger)))
