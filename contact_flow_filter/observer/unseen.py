"""A change that only the doubt about a new pose excuses: it came in a gap, or is a touch that has not faded.

It may be the model's error there, or a push. Calling the arm clear would zero it under that push. So the
change is learnt, but the arm is not clear until the change has gone again, or has followed the arm as only
its own weight does.
"""

from contact_flow_filter.observer.detector import RELEASE, TOUCH, Allowance
from contact_flow_filter.observer.measurement import Measurement
from contact_flow_filter.observer.parameter_filter import Estimate
from contact_flow_filter.values import Array, Fault

UNSEEN_CHANGE = Fault(
    "doubtful_zero",
    "The arm's load changed, in a pose where a touch cannot be told from the model's error. Let go of the "
    "arm. If nothing touches it, move it on or call contacts/zero.",
)
FOLLOWED = 1.0
"""[rad] of untouched travel, which no hand could have followed unnoticed."""


class UnseenChange:
    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self.before: Estimate | None = None
        """The last estimate from before such a change, while that stands."""
        self._travel = 0.0
        self._passing: Array

    def suspect(self, slow: Measurement, estimate: Estimate) -> None:
        """Call it with a measurement that is not taken for a touch, though none was seen to end."""
        if not self.before and self._score(slow, slow.residual, estimate) > TOUCH:
            self.before, self._travel, self._passing = estimate, 0.0, slow.passing.copy()

    def step(self, slow: Measurement, whole: Array, fast: Measurement, travel: float) -> Estimate | None:
        """If the change has gone, returns the estimate to go back to.

        `whole` is the slow residual with any touch left in, and `travel` is untouched [rad].
        """
        if not (before := self.before):
            return None
        self._travel += travel
        # The fast band tells sooner. Both are held to the noise of then, so that no jolt passes for the end.
        fast, slow = (seen._replace(passing=self._passing) for seen in (fast, slow))
        gone = min(self._score(fast, fast.residual, before), self._score(slow, whole, before)) < RELEASE
        if gone or self._travel > FOLLOWED:
            self.before = None
        return before if gone else None

    def take_for_touch(self, seen: Measurement, estimate: Estimate) -> None:
        """A touch has begun. If it is held against an `estimate` that lacks the change, it takes that in."""
        if self.before and self._score(seen, estimate.forecast(seen.regressor).mean, self.before) < RELEASE:
            self.before = None

    def _score(self, seen: Measurement, residual: Array, estimate: Estimate) -> float:
        forecast = estimate.forecast(seen.regressor)
        certain = forecast._replace(doubt=0 * forecast.doubt)
        return seen.score(residual - forecast.mean, self._allowance.around(estimate, certain))
