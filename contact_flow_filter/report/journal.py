"""What a report needs of a run, in memory that does not grow with the run's length."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from contact_flow_filter.estimator import ContactEstimator
from contact_flow_filter.values import Array, Belief, Contact, Fault

_MOST_SCENES = 4000
_MOST_EVENTS = 5000


class Scene(NamedTuple):
    time: float
    position: Array | None
    """Of the joints; None while blind."""
    result: list[Contact] | Fault
    belief: Belief | None
    residual: tuple[float, float] | None
    """The sizes of the external base force [N] and of the external joint torques [N·m]."""
    mount: Array | None = None
    """As `ContactEstimator.mount_pose`."""

    def importance(self) -> float:
        """Of two scenes, the one with the stronger pushes is kept, so that no tap falls between scenes."""
        return 0.1 if isinstance(self.result, Fault) else _total_force(self.result)


@dataclass
class Event:
    start: float
    end: float
    peak: Contact
    """The contact as it was at its strongest."""


class Journal:
    def __init__(self, estimator: ContactEstimator) -> None:
        self.estimator = estimator
        self.scenes: list[Scene] = []
        self.events: dict[int, Event] = {}
        self.interval = 0.01
        self.samples = self.blind = 0
        self.time = 0.0
        """Since the first sample; it goes on where the stamps jump back."""
        self._last_time = math.nan

    def add(self, time: float, result: list[Contact] | Fault) -> None:
        self.time += time - self._last_time if time > self._last_time else 0.0
        self._last_time = time
        self.samples += 1
        self.blind += isinstance(result, Fault)
        for contact in [] if isinstance(result, Fault) else result:
            if event := self.events.get(contact.id):
                event.end = self.time
                if contact.force @ contact.force > event.peak.force @ event.peak.force:
                    event.peak = contact
            elif len(self.events) < _MOST_EVENTS:
                self.events[contact.id] = Event(self.time, self.time, contact)

        if self.scenes and self.time // self.interval == self.scenes[-1].time // self.interval:
            if isinstance(result, Fault) or _total_force(result) <= 1.5 * self.scenes[-1].importance():
                return
            self.scenes.pop()
        self.scenes.append(self._scene(result))
        if len(self.scenes) > _MOST_SCENES:
            self.interval *= 2
            self.scenes = [
                max(self.scenes[i : i + 2], key=Scene.importance) for i in range(0, len(self.scenes), 2)
            ]

    def _scene(self, result: list[Contact] | Fault) -> Scene:
        observation = self.estimator.observation
        if observation is None or isinstance(result, Fault):
            return Scene(self.time, None, result, None, None)
        residual = observation.residual.tolist()
        base = len(residual) - len(observation.position)
        sizes = math.hypot(*residual[:base][:3]), math.hypot(*residual[base:])
        belief = self.estimator.belief() if result else None
        return Scene(self.time, observation.position, result, belief, sizes, self.estimator.mount_pose)


def _total_force(contacts: list[Contact]) -> float:
    return sum(math.hypot(*contact.force.tolist()) for contact in contacts)
