"""What a newly declared payload does to the error model."""

import numpy as np
import pinocchio as pin

from contact_flow_filter.observer.correction import Correction
from contact_flow_filter.robot.dynamics import BODY_PARAMETERS

_LAST_BODY = slice(-BODY_PARAMETERS, None)
_DECLARED_ERROR = np.array([0.05] + [0.015] * 3 + [0.003] * 6)  # for each kilogram: 5%, and 1.5 cm


def redeclare(correction: Correction, before: pin.Inertia, now: pin.Inertia) -> None:
    """A load that was there at zeroing has been learnt. Declaring it then replaces it, and adds nothing."""
    change, estimate = now.toDynamicParameters() - before.toDynamicParameters(), correction.estimate
    learnt, variance = (
        estimate.mean[-BODY_PARAMETERS],
        estimate.covariance[-BODY_PARAMETERS, -BODY_PARAMETERS],
    )
    miss = abs(learnt - change[0])
    replaces = not correction.touched and miss < min(
        abs(learnt), 2 * np.sqrt(variance) + 0.2 * abs(change[0])
    )
    correction.change(_LAST_BODY, -change * replaces, (change[0] * _DECLARED_ERROR) ** 2)
