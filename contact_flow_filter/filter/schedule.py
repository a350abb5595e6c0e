"""When the filter works: at once after a surprise, and ever more seldom as that ages."""

import math

_SOONEST, _LATEST = 0.004, 0.24  # [s] between requests to the sampler
_THINNING = 0.3  # of a surprise's age, between them; a mode that was pruned comes back only with a request
_ALERT = 0.12  # [s] after a surprise, in which a push builds up or lets go
_SURE, _TRIES = 0.97, 3  # the probability, and the requests for each contact, that make the belief sure
_RESTED, _IDLEST = 4.0, 1.0  # times the surprise's age, and at most [s], between requests from then on
_ROUNDS = 3.0  # for each request, at least
_STALEST = 0.035  # [s] between rounds; the forces' trends hold no longer
_UNUSUAL = 4.0  # times the usual chi-square of a sample, which has what the last round could not foresee
_USUAL_TIME = 0.1  # [s] over which that is averaged: longer than a change takes to show


class Schedule:
    def __init__(self, gate: float) -> None:
        self._gate, self._usual = gate, 0.0
        self._time = self._surprised_at = self._asked_at = -math.inf
        self._interval = 0.0
        self.surprised = False
        """Whether the chosen contacts fail to explain the residual."""
        self.turn = 0
        """How many requests there have been since the surprise began."""

    def note(self, time: float, sample: float, frame: float, probabilities: list[float]) -> bool:
        """Returns whether a surprise begins.

        It is given the chi-squares of the last sample and frame, and the chosen contacts' probabilities.
        """
        limit, was_surprised = max(self._gate, _UNUSUAL * self._usual), self.surprised
        self._usual += min((time - self._time) / _USUAL_TIME, 1.0) * (min(sample, limit) - self._usual)
        self._time, self.surprised = time, sample > limit or frame > self._gate
        if begins := self.surprised and not was_surprised and time - self._surprised_at > _ALERT / 2:
            self._surprised_at, self._asked_at, self.turn = time, -math.inf, 0
        sure = self.turn >= _TRIES * len(probabilities) and min(probabilities) > _SURE
        age, rests = time - self._surprised_at, sure and not self.surprised
        interval = min(_RESTED * age, _IDLEST) if rests else min(_THINNING * age, _LATEST)
        self._interval = max(interval, _SOONEST)
        return begins

    @property
    def alert(self) -> bool:
        """Whether a contact may just have come or gone."""
        return self.surprised or self._time - self._surprised_at < _ALERT

    @property
    def request_due(self) -> bool:
        return self._time - self._asked_at >= self._interval

    def asked(self) -> None:
        self._asked_at, self.turn = self._time, self.turn + 1

    def round_due(self, elapsed: float) -> bool:
        """Whether a complete frame is worth a round, so long after the last [s]."""
        return self.surprised or elapsed >= min(self._interval / _ROUNDS, _STALEST)
