"""Undoing most of the residual's lag while it changes abruptly."""

import math

from contact_flow_filter import compiled as c
from contact_flow_filter.values import Array, Observation

LAG = 0.6
"""Of the residual behind the forces, in correlation times."""
_LEAD = 1 / 3  # correlation times; the noise's variance then doubles
_COARSE = 0.25  # correlation times between samples, from which a step is half over within one of them
_NOISE = 15.0  # the chi-square of a lead, for each channel, that ripple and spikes seldom reach
_GLIDE = 0.03  # share of the residual by which a hand changes it within a lead; `forces` follows that


class Lead:
    """A residual stands while a slower sensor's next value is awaited. Its lead then stands too."""

    def __init__(self) -> None:
        self._before: Observation | None = None
        self._led: Observation
        self.fading = False
        """Whether the residual's last change made it smaller."""

    def add(self, observation: Observation) -> Observation:
        before, residual = self._before, observation.residual
        soon = before and observation.time - before.time < _COARSE * observation.noise.correlation_time
        if before and soon and residual.tobytes() == before.residual.tobytes():
            return observation._replace(residual=self._led.residual, noise=self._led.noise)
        self._before, self._led = observation, sharpened(observation, before) if before else observation
        self.fading = bool(before and residual.dot(residual) < before.residual.dot(before.residual))
        return self._led


def sharpened(observation: Observation, before: Observation) -> Observation:
    """The residual, moved on at the rate that it has had since the observation `before`."""
    sensor, _, correlation_time = observation.noise
    period = (observation.time - before.time) / correlation_time
    steps = _LEAD / period * (1 - (period / _COARSE) ** 2)
    if steps <= 0 or not (share := _abruptness(observation.residual, before.residual, steps, sensor)):
        return observation
    return observation._replace(
        residual=observation.residual + share * steps * (observation.residual - before.residual),
        noise=observation.noise._replace(sensor=sensor * (1 + share**2)),
    )


@c.kernel
def _abruptness(residual: Array, before: Array, steps: float, sensor: Array) -> float:
    """0 for a lead that is noise or a glide, 1 for one far beyond both, and up to 2 as a touch begins.

    The smoothing has several stages, so it hides more of a rise while the residual is small beside its lead.
    """
    size, lead, moved, whole = len(residual), residual.copy(), 1e-12, 0.0
    for i in range(size):
        lead[i] = steps * (residual[i] - before[i])
        moved, whole = moved + lead[i] ** 2, whole + residual[i] ** 2
    share = 1 - _GLIDE**2 * whole / moved
    if share <= 0:
        return 0.0
    factor, early = sensor.copy(), 1 + (1 + math.sqrt(whole / moved)) ** -2
    c.cholesky(factor, size)
    return early * max(share - _NOISE * size / (early**2 * c.whiten(factor, lead, size) + 1e-12), 0.0)
