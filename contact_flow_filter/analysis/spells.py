"""When the estimator was blind, for how long, and why."""

from dataclasses import dataclass

from contact_flow_filter.analysis.moments import Moment
from contact_flow_filter.values import Fault

MOST_SPELLS = 5000
_USUAL = {"zeroing": 0.99, "settling": 0.01}  # shares of a run that call for no warning


@dataclass
class Spell:
    start: float
    end: float
    fault: Fault
    """As it was last worded."""

    @property
    def length(self) -> float:
        return self.end - self.start


@dataclass
class Cause:
    longest: Spell
    seconds: float = 0.0
    count: int = 0


class Blindness:
    def __init__(self) -> None:
        self.spells: list[Spell] = []
        """The first `MOST_SPELLS`. `causes` counts them all."""
        self.start = self.end = 0.0
        """Of the run."""
        self.count = 0
        self._causes: dict[str, Cause] = {}
        self._spell: Spell | None = None
        self._begun = False

    def add(self, moment: Moment) -> None:
        time, result, spell = moment.time, moment.result, self._spell
        if not self._begun:
            self.start, self._begun = time, True
        self.end = time
        if spell:
            cause = self._causes[spell.fault.name]
            cause.seconds, spell.end = cause.seconds + time - spell.end, time
            if spell.length > cause.longest.length:
                cause.longest = spell
        if not isinstance(result, Fault):
            self._spell = None
        elif spell and spell.fault.name == result.name:
            spell.fault = result
        else:
            self._spell = spell = Spell(time, time, result)
            self._causes.setdefault(result.name, Cause(spell)).count += 1
            self.count += 1
            if self.count <= MOST_SPELLS:
                self.spells.append(spell)

    @property
    def causes(self) -> list[Cause]:
        """The main one first: those that call for action come before those that pass by themselves."""
        return sorted(
            self._causes.values(), key=lambda c: (c.longest.fault.passing, self._usual(c), -c.seconds)
        )

    @property
    def seconds(self) -> float:
        return sum(cause.seconds for cause in self._causes.values())

    def share(self, seconds: float) -> float:
        """Of the run. One of a single sample is blind or not as a whole."""
        return seconds / (self.end - self.start) if self.end > self.start else float(self.count)

    def worrying(self) -> list[Cause]:
        """All but what any run has: a zeroing that ends, and a little settling."""
        return [cause for cause in self.causes if not self._usual(cause)]

    def _usual(self, cause: Cause) -> bool:
        return self.share(cause.seconds) <= _USUAL.get(cause.longest.fault.name, -1.0)
