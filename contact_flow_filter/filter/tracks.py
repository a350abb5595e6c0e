"""Tracks: the chosen contacts from round to round, under ids that never pass to an unrelated one."""

import itertools
import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from contact_flow_filter.filter.forces import FORCE, MOMENT, NORMAL
from contact_flow_filter.filter.mixture import RADIUS
from contact_flow_filter.values import GRIP, Array, Contact, Kind

_SAME_EFFECT = 0.9  # the cosine between two whitened residuals that one contact may have caused
_RELEASE = 0.75  # share of the least force under which a reported contact ends, so that it does not flicker


@dataclass
class Track:
    born: float
    link: str
    kind: Kind
    place: list[float]
    """In the root link."""
    effect: Array
    """The residual that it causes."""
    covariance: Array
    probability: float
    id: int = -1
    """Given when it is first reported."""
    reported: bool = False


class Tracks:
    def __init__(self, min_force: float) -> None:
        self._min_force, self._ids = min_force, itertools.count()
        self.clear()

    def clear(self) -> None:
        self._tracks: list[Track] = []
        self.births: list[float] = []
        """When each track but the oldest began."""

    def update(self, found: list[Track], error: Array) -> None:
        """Each of `found` continues the most related track, if any is related. The other tracks end.

        One that has stayed in place comes first, and then one that the sensors feel about the same, given the
        covariance of their `error`.
        """
        earlier, later = dict(enumerate(self._tracks)), dict(enumerate(found))
        for unrelatedness in (_moved, partial(_turned, error)):
            pairs = itertools.product(earlier.items(), later.items())
            for amount, i, j in sorted((unrelatedness(old, new), i, j) for (i, old), (j, new) in pairs):
                if amount < 1 and i in earlier and j in later:
                    old, new = earlier.pop(i), later.pop(j)
                    new.born, new.id, new.reported = old.born, old.id, old.reported
        self._tracks, self.births = found, sorted(track.born for track in found)[1:]

    def contacts(self, table: Array) -> list[Contact]:
        """Those that press firmly enough, oldest first. `table` is from `forces.follow`."""
        contacts = []
        for k, values in enumerate(table.tolist()):
            track = self._tracks[k]
            least = self._min_force * (_RELEASE if track.reported else 1.0)
            track.reported = math.hypot(*values[FORCE:NORMAL], math.hypot(*values[MOMENT:]) / GRIP) >= least
            if track.reported:
                track.id = next(self._ids) if track.id < 0 else track.id
                place, force, normal = table[k, :FORCE], table[k, FORCE:NORMAL], table[k, NORMAL:MOMENT]
                contacts.append(
                    Contact(
                        track.id, track.link, place, force, normal, track.covariance, track.probability,
                        None, track.kind, table[k, MOMENT:],
                    )
                )  # fmt: skip
        contacts.sort()  # by id, which no two share
        return contacts


def _moved(old: Track, new: Track) -> float:
    return math.dist(old.place, new.place) / RADIUS


def _turned(error: Array, old: Track, new: Track) -> float:
    effects = np.array([old.effect, new.effect])
    (first, product), (_, second) = effects @ np.linalg.solve(error, effects.T)
    return float(1 - product / math.sqrt(first * second + 1e-12)) / (1 - _SAME_EFFECT)
