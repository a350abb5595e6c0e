"""Ids. A contact keeps its id from round to round if it stays in place, or does the same to the sensors."""

import itertools
import math
from dataclasses import dataclass

from contact_flow_filter.filter.mixture import RADIUS
from contact_flow_filter.values import Array

_SAME_EFFECT = 0.9  # the cosine between two whitened residuals


@dataclass
class Track:
    born: float
    place: list[float]
    effect: Array
    """The residual that it causes."""
    id: int = -1
    """Given when it is first reported."""
    reported: bool = False


def associate(tracks: list[Track], found: list[Track], precision: Array) -> list[Track]:
    """`found`, each with the id and the birth of the earlier track that it continues, if there is one."""
    pairs = []
    for (i, old), (j, new) in itertools.product(enumerate(tracks), enumerate(found)):
        distance = math.dist(old.place, new.place) / (1.5 * RADIUS)
        if distance > 1:
            pulled = precision @ new.effect
            cosine = (
                old.effect
                @ pulled
                / math.sqrt((old.effect @ precision @ old.effect) * (new.effect @ pulled) + 1e-12)
            )
            distance = 1 + (1 - cosine) / (1 - _SAME_EFFECT)
        if distance < 2:
            pairs.append((distance, i, j))
    taken, continued = set(), set()
    for _, i, j in sorted(pairs):
        if i not in taken and j not in continued:
            taken.add(i)
            continued.add(j)
            found[j].born, found[j].id, found[j].reported = tracks[i].born, tracks[i].id, tracks[i].reported
    return found
