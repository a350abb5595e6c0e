"""What one untouched step teaches: the parameters, the passing noise, and the size of what is unmodelled."""

import numpy as np

from contact_flow_filter.observer import bands as b
from contact_flow_filter.observer import noise
from contact_flow_filter.observer.error_model import layout, unmodelled_prior
from contact_flow_filter.observer.measurement import Measurement
from contact_flow_filter.observer.momentum import MomentumObserver
from contact_flow_filter.observer.parameter_filter import Estimate, Forecast, whitening
from contact_flow_filter.values import WRENCH, Array

_OVERLAP = 3.0  # steps that share the slow band's noise
_ROUGHEST = 2.0  # times its first deviation, above which no level rises


def learnt(
    newest: Estimate,
    slow: Measurement,
    fast: Measurement,
    tested: list[tuple[Estimate, Forecast]],
    momentum: MomentumObserver,
    missing: Array,
) -> Estimate:
    """`tested` are earlier estimates with their forecasts of the slow band, the most recent first.

    The noise is fitted to their misses, since those are what the test of a touch judges.
    """
    forecast, joints = newest.forecast(slow.regressor), len(missing) - WRENCH
    error, levels = slow.residual - forecast.mean, newest.levels.copy()
    mean, covariance = newest.updated(slow.regressor, forecast, error, _OVERLAP * slow.passing + missing)
    white, miss = whitening(fast.passing + missing), fast.residual - fast.regressor @ mean
    noise.adapt(levels[:, b.FAST], momentum.bands[b.FAST], fast.ringing, momentum.inertia, white, miss)
    unmodelled = newest.unmodelled.copy()
    for estimate, forecast in tested:
        white = whitening(forecast.doubt + forecast.drift + slow.passing + missing)
        miss, added = slow.residual - forecast.mean, estimate.drifted[1, layout(joints).block("unmodelled")]
        noise.adapt_unmodelled(unmodelled, added, white, miss)
        if estimate is tested[0][0]:
            noise.adapt(
                levels[:, b.SLOW], momentum.bands[b.SLOW], slow.ringing, momentum.inertia, white, miss
            )
    # Pushes too faint to feel must not pass for noise, and make the next ones fainter still.
    roughest = _ROUGHEST**2 * noise.first_levels(joints)[noise.VARIANCE]
    np.minimum(levels[noise.VARIANCE], roughest, out=levels[noise.VARIANCE])
    np.minimum(
        unmodelled[noise.VARIANCE], _ROUGHEST**2 * unmodelled_prior(joints), out=unmodelled[noise.VARIANCE]
    )
    return Estimate(mean, covariance, levels, unmodelled, newest.steps + 1)
