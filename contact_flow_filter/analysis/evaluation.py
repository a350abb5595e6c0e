"""Scoring a run against presses whose times and places are known."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from contact_flow_filter.analysis.moments import Moment
from contact_flow_filter.analysis.touches import size_of
from contact_flow_filter.regions.definition import Region
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.links import link_pose
from contact_flow_filter.values import Array, Fault


class Cue(NamedTuple):
    start: float
    end: float
    spot: str


@dataclass
class Press:
    cue: Cue
    length: float
    """Of the part that is scored [s]. The next three are parts of that."""
    seen: float = 0.0
    felt: float = 0.0
    crowded: float = 0.0
    """With more than one contact."""
    links: Counter[str] = field(default_factory=Counter)
    samples: list[tuple[float, float, float]] = field(default_factory=list)
    """Of the strongest contact: the point's error [m], the force's size and its error [N]."""

    @property
    def outcome(self) -> str:
        """What held for most of it."""
        if 2 * self.felt >= self.length:
            return "felt"
        return "missed" if self.seen - self.felt > self.length - self.seen else "blind"

    @property
    def medians(self) -> Array:
        return np.array(np.median(self.samples, axis=0)) if self.outcome == "felt" else np.full(3, math.nan)


class Evaluation:
    """`cues` are in order and apart. `slack` seconds either side of their starts and ends are not scored.

    `force` is the true one in the root link, if it is known.
    """

    def __init__(
        self, arm: Arm, spots: Mapping[str, Region], cues: Sequence[Cue], slack: float, force: Array | None
    ) -> None:
        self._arm, self._spots, self._slack, self._force = arm, spots, slack, force
        self.presses = [Press(cue, cue.end - cue.start - 2 * slack) for cue in cues]
        self.untouched = self.haunted = 0.0
        """Seconds in which the estimator could see and nothing touched the arm; those with a phantom."""
        self.phantoms: set[int] = set()
        self._next = 0
        self._last: Moment | None = None

    def add(self, moment: Moment) -> None:
        last, self._last = self._last, moment
        if last is None or isinstance(last.result, Fault):
            return
        time, step, slack = last.time, moment.time - last.time, self._slack
        while self._next < len(self.presses) and time >= self.presses[self._next].cue.end + slack:
            self._next += 1
        near = [
            press for press in self.presses[self._next : self._next + 2] if time >= press.cue.start - slack
        ]
        for press in near:
            if press.cue.start + slack <= time < press.cue.end - slack:
                self._score(press, last, step)
        if not near:
            self.untouched += step
            self.haunted += step * bool(last.contacts)
            self.phantoms.update(contact.id for contact in last.contacts)

    def _score(self, press: Press, moment: Moment, step: float) -> None:
        press.seen += step
        if not moment.contacts:
            return
        press.felt += step
        press.crowded += step * (len(moment.contacts) > 1)
        contact, spot = max(moment.contacts, key=lambda c: size_of(c.force)), self._spots[press.cue.spot]
        assert moment.position is not None
        pose = link_pose(self._arm, moment.position, moment.mount, spot.link, moment.fingers)
        off = size_of(contact.position - pose[:3, :3] @ np.array(spot.point) - pose[:3, 3])
        wrong = math.nan if self._force is None else size_of(contact.force - self._force)
        press.links[contact.link] += 1
        press.samples.append((off, size_of(contact.force), wrong))
