"""What a report needs of a run, in memory that does not grow with the run's length."""

import math
from collections.abc import Callable

import numpy as np

from contact_flow_filter.analysis.moments import Moment
from contact_flow_filter.analysis.spells import MOST_SPELLS, Blindness
from contact_flow_filter.analysis.touches import Touch, TouchLog, size_of
from contact_flow_filter.report.curve import Curve
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.values import Belief, Fault

MOST_TOUCHES = 5000
DOTS = 40
"""Samples of each contact's belief that are shown."""
_MOST_SCENES = 4000
_INTERVALS, _ALL_INTERVALS = 2000, 16000  # of one curve, and of all contacts' together


class Journal:
    """`belief` gives the belief at the moment that is being added. Call `finish` after the last."""

    def __init__(self, arm: Arm, belief: Callable[[], Belief]) -> None:
        self.arm, self._belief = arm, belief
        self.scenes: list[Moment] = []
        """Of each interval in which the estimator could see, the moment with the strongest pushes."""
        self.touches: list[Touch] = []
        """The first `MOST_TOUCHES`."""
        self.touch_count = 0
        self.blindness = Blindness()
        self.forces: dict[int, Curve] = {}
        """By id."""
        self.base_force, self.torque = Curve(_INTERVALS), Curve(_INTERVALS)
        self.unlisted_force, self.unlisted_blindness = Curve(_INTERVALS), Curve(_INTERVALS)
        """Of the contacts and the spells that are too many to list."""
        self._log, self._interval = TouchLog(self.with_belief), 0.01
        self._present: set[int] = set()

    def add(self, moment: Moment) -> None:
        time, blind = moment.time, isinstance(moment.result, Fault)
        self.blindness.add(moment)
        if self.blindness.count > MOST_SPELLS:
            self.unlisted_blindness.add(time, float(blind))
        self.torque.add(time, math.nan if moment.torque is None else size_of(moment.torque))
        self.base_force.add(time, math.nan if moment.wrench is None else size_of(moment.wrench[:3]))
        self._add_forces(moment)
        self._take(self._log.add(moment))
        if not blind:
            self._add_scene(moment)

    def finish(self) -> None:
        self._take(self._log.finish())
        self.touches.sort(key=lambda touch: touch.start)

    def with_belief(self, moment: Moment) -> Moment:
        if not moment.contacts:
            return moment
        ids, positions = self._belief()
        rows = [np.flatnonzero(ids == contact.id) for contact in moment.contacts]
        shown = np.concatenate([own[np.arange(DOTS) * len(own) // DOTS] if len(own) else own for own in rows])
        return moment._replace(belief=Belief(ids[shown], positions[shown]))

    def _add_forces(self, moment: Moment) -> None:
        present, unlisted = set(), 0.0
        for contact in moment.contacts:
            if contact.id not in self.forces and len(self.forces) < MOST_TOUCHES:
                self.forces[contact.id] = Curve(_INTERVALS)
                if len(self.forces).bit_count() == 1 or len(self.forces) == MOST_TOUCHES:
                    for curve in self.forces.values():
                        curve.thin(_ALL_INTERVALS // len(self.forces))
            if contact.id in self.forces:
                self.forces[contact.id].add(moment.time, size_of(contact.force))
                present.add(contact.id)
            else:
                unlisted = max(unlisted, size_of(contact.force))
        for number in self._present - present:
            self.forces[number].add(moment.time, math.nan)
        self._present = present
        if len(self.forces) == MOST_TOUCHES:
            self.unlisted_force.add(moment.time, unlisted)

    def _take(self, touches: list[Touch]) -> None:
        for touch in touches:
            self.touch_count += 1
            if curve := self.forces.get(touch.contact.id):
                curve.thin(_ALL_INTERVALS // len(self.forces))
                self.touches.append(touch)

    def _add_scene(self, moment: Moment) -> None:
        scenes = self.scenes
        if scenes and moment.time // self._interval == scenes[-1].time // self._interval:
            if _total_force(moment) <= 1.5 * _total_force(scenes[-1]):
                return
            scenes.pop()
        scenes.append(self.with_belief(moment))
        if len(scenes) > _MOST_SCENES:
            self._interval *= 2
            self.scenes = [max(scenes[i : i + 2], key=_total_force) for i in range(0, len(scenes), 2)]


def _total_force(moment: Moment) -> float:
    return sum(size_of(contact.force) for contact in moment.contacts)
