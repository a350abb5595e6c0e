"""Finding out afterwards that a push was weighed with the load.

To the joints, a push on the forearm during a lift can be just like a heavier load with another centre. When
it ends, the true load then looks like a touch. It gives itself away: to the estimate from before the lift,
the sensors now look far more like a load in the hand than what was weighed does.
"""

from contact_flow_filter.observer.detector import RELEASE, Allowance
from contact_flow_filter.observer.measurement import Measurement
from contact_flow_filter.observer.parameter_filter import Estimate
from contact_flow_filter.observer.payload import Load
from contact_flow_filter.observer.unseen import FOLLOWED

_LIKELIER = 4.0  # chi-square, or odds of 7 to 1, to undo a weight that has settled


class Misweighed:
    def __init__(self, load: Load, allowance: Allowance) -> None:
        self._load, self._allowance = load, allowance
        self.before: Estimate | None = None
        """The last estimate from before a weight came, until that weight has followed the arm."""
        self._travel = 0.0

    def note(self, recent: Estimate, travel: float) -> None:
        """Call it at each untouched step, with the travel in it [rad]."""
        if self._load.awaited(recent.borne):
            self.before, self._travel = recent, 0.0
        self._travel += travel
        if self._travel > FOLLOWED:
            self.before = None

    def take_back(self, to: Estimate) -> None:
        if self.before and to.steps < self.before.steps:
            self.before = to

    def found(self, seen: Measurement, weighed: Estimate) -> tuple[Estimate, float] | None:
        """If a measurement is a likelier load than was `weighed`: the estimate to go back to, and a mass."""
        if not (before := self.before):
            return None
        load, fits = self._load, []
        lasting = self._allowance.around(before, before.forecast(load.bearing(seen, 0.0)))
        for residual in (seen.residual, load.bearing(seen, weighed.borne) @ weighed.present_mean):
            mass, error, doubt = load.weigh(seen._replace(residual=residual), before, lasting, anew=True)
            fits.append((seen.score(error, lasting + doubt), mass))
        (now, mass), (then, _) = fits
        return (before, mass) if now < min(then - _LIKELIER * (not load.taking), RELEASE) else None
