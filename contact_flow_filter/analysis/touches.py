"""Each contact's whole life, told by what it sustained and not by any one sample."""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from contact_flow_filter.analysis.moments import Moment
from contact_flow_filter.values import Array, Contact, Fault

_MOST_KEPT = 128  # samples of one contact, evenly spread
_NEAR, _ALIKE = 0.02, 0.1  # a point that is off by this [m] weighs as a force that is off by this share


class Touch(NamedTuple):
    start: float
    end: float
    """Its first and last samples, on the run's timeline [s]."""
    stamp: int
    """Of its first sample [ns]."""
    link_share: float
    """The share of its samples that name `contact.link`; no link has more."""
    force: float
    """The median size of its force on that link, while it is of its commonest kind [N]."""
    peak: float
    """The largest size of its force [N]."""
    probability: float
    """The median on that link."""
    contact: Contact
    moment: Moment
    """The sample that is nearest to the median point and force, and the contact as it was then."""


def size_of(vector: Array) -> float:
    return math.hypot(*vector.tolist())


class TouchLog:
    """Its memory does not grow with a contact's length.

    `keep` may add to the moments that it holds on to. A contact that is gone may come back under its id for
    `linger` seconds.
    """

    def __init__(self, keep: Callable[[Moment], Moment] = lambda moment: moment, linger: float = 5.0) -> None:
        self._keep, self._linger = keep, linger
        self._open: dict[int, _Samples] = {}

    def add(self, moment: Moment) -> list[Touch]:
        """Returns the touches that are now known to be over."""
        if isinstance(moment.result, Fault):
            return []
        for contact in moment.result:
            if contact.id not in self._open:
                self._open[contact.id] = _Samples(moment)
            self._open[contact.id].add(moment, contact, self._keep)
        over = [number for number, samples in self._open.items() if moment.time - samples.end > self._linger]
        return [self._open.pop(number).touch() for number in over]

    def finish(self) -> list[Touch]:
        return [self._open.pop(number).touch() for number in list(self._open)]


class _Samples:
    def __init__(self, first: Moment) -> None:
        self.start = self.end = first.time
        self._stamp, self._peak, self._count, self._stride = first.stamp, 0.0, 0, 1
        self._links: Counter[str] = Counter()
        self._kept: list[tuple[Contact, Moment]] = []

    def add(self, moment: Moment, contact: Contact, keep: Callable[[Moment], Moment]) -> None:
        self.end, self._peak = moment.time, max(self._peak, size_of(contact.force))
        self._links[contact.link] += 1
        if self._count % self._stride == 0:
            self._kept.append((contact, keep(moment)))
            if len(self._kept) > _MOST_KEPT:
                self._kept, self._stride = self._kept[::2], 2 * self._stride
        self._count += 1

    def touch(self) -> Touch:
        link = max((contact.link for contact, _ in self._kept), key=self._links.__getitem__)
        kept = [pair for pair in self._kept if pair[0].link == link]
        ((kind, _),) = Counter(contact.kind for contact, _ in kept).most_common(1)
        kept = [pair for pair in kept if pair[0].kind == kind]
        points = np.array([contact.point_in_link for contact, _ in kept])
        sizes = np.array([size_of(contact.force) for contact, _ in kept])
        force = float(np.median(sizes))
        off = np.linalg.norm(points - np.median(points, axis=0), axis=1) / _NEAR
        typical = kept[np.argmin(off + abs(sizes - force) / max(_ALIKE * force, 1e-9))]
        probability = float(np.median([contact.probability for contact, _ in kept]))
        share = self._links[link] / self._count
        return Touch(self.start, self.end, self._stamp, share, force, self._peak, probability, *typical)
