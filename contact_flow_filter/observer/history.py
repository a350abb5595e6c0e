"""The earlier estimates, whose forecasts a residual is held against.

A filter that learns would learn a slow push too. So a touch is a residual that *some* earlier estimate
cannot explain: a recent one shows a light, sudden push, and an old one shows a slow one.
"""

from collections.abc import Iterator

from contact_flow_filter.observer.parameter_filter import Estimate

_YOUNGEST = 4  # steps; more than a touch takes to show in the slow band
_AGES = 11  # each twice the last, up to 100 s; what builds up more slowly than that is drift


class History:
    """Estimates of about every age from 0.1 s up, in steps of two."""

    def __init__(self, first: Estimate) -> None:
        self.newest = first
        self._ages = [[first, first] for _ in range(_AGES)]  # the older, which is tested, and the next
        self._steps = 0
        self.suspect: Estimate | None = None
        """One that nearly shows a touch. It is kept, and tested in each step, while it is not too old."""

    @property
    def recent(self) -> Estimate:
        """The newest that cannot have learnt the start of a sudden push."""
        return self._ages[0][0]

    @property
    def newest_is_spare(self) -> bool:
        """Whether nothing needs it once the next has been added."""
        return self.newest is not self._ages[0][1]

    @property
    def due(self) -> tuple[int, Estimate]:
        """The place of an older one among the ages, and itself. One twice as old comes half as often."""
        age = min((self._steps & -self._steps).bit_length(), _AGES - 1)
        return age, self._ages[age][0]

    def __iter__(self) -> Iterator[Estimate]:
        return iter({self.newest, self.suspect or self.newest}.union(*self._ages))

    def before(self, estimate: Estimate) -> list[Estimate]:
        """The newest first."""
        return sorted((other for other in self if other.steps < estimate.steps), key=lambda e: -e.steps)

    def add(self, estimate: Estimate) -> None:
        self.newest, self._steps = estimate, self._steps + 1
        for age, pair in enumerate(self._ages):
            if self._steps % (_YOUNGEST << age):
                break
            pair[:] = pair[1], estimate
        if self.suspect and self.suspect.steps < self._ages[-1][0].steps:
            self.suspect = None

    def take_back(self, to: Estimate) -> None:
        """Forget all that was learnt since."""
        self.newest, self.suspect = to, None
        for pair in self._ages:
            pair[:] = [to if estimate.steps >= to.steps else estimate for estimate in pair]
