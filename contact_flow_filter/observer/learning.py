"""What one untouched step teaches: the parameters, the passing noise, and the size of what is unmodelled."""

from functools import cache

import numpy as np

from contact_flow_filter.observer import bands as b
from contact_flow_filter.observer import noise
from contact_flow_filter.observer.error_model import Layout, unmodelled_prior
from contact_flow_filter.observer.history import History
from contact_flow_filter.observer.measurement import Measurement
from contact_flow_filter.observer.momentum import MomentumObserver
from contact_flow_filter.observer.parameter_filter import Estimate, Forecast, whitening
from contact_flow_filter.values import Array

_OVERLAP = 3.0  # steps that share the slow band's noise
_ROUGHEST = 2.0  # times its first deviation, above which no level rises


def learn(
    history: History,
    slow: Measurement,
    fast: Measurement,
    tested: list[tuple[Estimate, Forecast]],
    momentum: MomentumObserver,
) -> None:
    """`tested` are earlier estimates with their forecasts of the slow band, the most recent first.

    The noise is fitted to their misses, since those are what the test of a touch judges.
    """
    newest, live = history.newest, slow.live
    at, levels = newest.at, newest.levels.copy()
    passing = _OVERLAP * (slow.passing + momentum.unsmoothed * fast.passing)
    mean, covariance = newest.updated(*slow[:2], passing, live, history.newest_is_spare)
    white, miss = whitening(fast.passing, live), fast.residual - fast.regressor.dot(mean)
    noise.adapt(levels[:, b.FAST], momentum.bands[b.FAST], fast.ringing, momentum.inertia, white, miss)
    unmodelled = newest.unmodelled.copy()
    for estimate, forecast in tested:
        white = whitening(forecast.doubt + forecast.drift + slow.passing, live)
        miss, added = slow.residual - forecast.mean, estimate.drifted[1, at.unmodelled : at.stiction]
        noise.adapt_unmodelled(unmodelled, added, white, miss)
        if estimate is tested[0][0]:
            noise.adapt(
                levels[:, b.SLOW], momentum.bands[b.SLOW], slow.ringing, momentum.inertia, white, miss
            )
    # Pushes too faint to feel must not pass for noise, and make the next ones fainter still.
    for learnt, roughest in zip(
        (levels[noise.VARIANCE], unmodelled[noise.VARIANCE]), _roughest(at), strict=True
    ):
        np.minimum(learnt, roughest, out=learnt)
    history.add(Estimate(at, mean, covariance, levels, unmodelled, newest.steps + 1))


@cache
def _roughest(at: Layout) -> tuple[Array, Array]:
    return _ROUGHEST**2 * noise.first_levels(at)[noise.VARIANCE], _ROUGHEST**2 * unmodelled_prior(at)
