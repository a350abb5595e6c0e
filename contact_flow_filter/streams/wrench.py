"""A wrench sensor's messages, judged one by one."""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.streams import faults, liveness, outliers
from contact_flow_filter.streams.pace import stale_after
from contact_flow_filter.streams.stamps import Timeline
from contact_flow_filter.streams.tare import Tare
from contact_flow_filter.values import WRENCH, Array, Fault

_LEAST = 0.5, 0.05  # steps of force and moment that may be outliers
_HUGE = 500.0, 250.0  # and that no touch makes
_RANGE = 5e4  # [N or N·m]


class WrenchStream:
    def __init__(self, said: faults.WrenchFaults) -> None:
        self._said = said
        self._gate = outliers.gate(np.repeat(_LEAST, 3), np.repeat(_HUGE, 3))
        self._watch, self._tare = liveness.watch(WRENCH), Tare()
        self._received = [math.nan] * WRENCH
        self._before = np.zeros(WRENCH)
        self._passed = -math.inf
        self._bad: Fault | None = None
        self.timeline, self.freshness = Timeline(), liveness.Freshness()
        self.period, self.stale_after = 0.0, stale_after(0.0)
        self.dithers = False
        self.dead = 0
        """A bit for each of the sensor's axes that is dead."""
        self.tared = self.jumped = False
        """Whether the last wrench that passed was a tare, or a step that nothing real makes."""

    def add(self, stamp: float, wrench: Array, touched: bool) -> Array | None:
        """The reading as it would be without any tare; None if it is no news, or is not believed."""
        timeline, values = self.timeline, wrench.tolist()
        duplicate, self._received = values == self._received, values
        if not timeline.place(stamp, duplicate):
            return None
        if not math.hypot(*values) < _RANGE:
            bad = [
                axis for axis, value in zip(faults.AXES, values, strict=True) if not abs(value) < _RANGE / 3
            ]
            self._bad = self._said.bad(bad)
            return None
        self._bad = None
        if self.dithers and (duplicate or not any(values)):
            return None
        time = timeline.time
        # However long the gap, a step to zero across it may be a tare.
        elapsed = time - self._passed if self._passed > -math.inf else 0.0
        restored = np.empty(WRENCH)
        verdict, at_zero, self.dithers, self.dead = _judge(
            self._gate, self._watch, self._before, self._tare.taken, wrench, restored,
            elapsed, min(elapsed, self.stale_after) / (self.period or 1.0),
        )  # fmt: skip
        self.freshness.tick(time)
        self.period = max(timeline.period, self.freshness.period)
        self.stale_after = stale_after(self.period)
        if verdict == outliers.WITHHELD:
            return None
        self._passed, self.tared, self.jumped = time, False, verdict == outliers.JUMP
        if verdict != outliers.PLAIN and self._tare.explains(
            self._before, self._gate[outliers.SUSPECT], self.noise
        ):
            self.tared, self.jumped, restored = True, False, wrench + self._tare.taken
        self._tare.note(at_zero, touched)
        return restored

    @property
    def has_changed(self) -> bool:
        return liveness.has_changed(self._watch)

    @property
    def noise(self) -> Array:
        """The typical step of each axis from one sample to the next."""
        return np.array(self._gate[outliers.TYPICAL])

    def fault(self) -> Fault | None:
        """What is wrong with the messages that do arrive."""
        timeline, freshness = self.timeline, self.freshness
        if timeline.stuck:
            return self._said.stuck_stamps
        if timeline.pace.slow:
            return (
                faults.SETTLING if timeline.pace.catching_up else self._said.slow(timeline.pace.rate, False)
            )
        if freshness.slow and timeline.time - freshness.time < 3 * freshness.period:
            return self._said.slow(freshness.rate, True)
        if not freshness.overdue(timeline.time, timeline.period):
            return None
        stopped = freshness.stopped(timeline.time, timeline.period)
        return self._bad or (self._said.frozen if stopped else faults.SETTLING)

    def dead_fault(self) -> Fault:
        dead = [i for i in range(WRENCH) if self.dead >> i & 1]
        saturated = all(liveness.clips(self._watch, i) for i in dead)
        return self._said.dead([faults.AXES[i] for i in dead], saturated)


@c.kernel
def _judge(
    gate: Array, watch: Array, before: Array, taken: Array, wrench: Array, restored: Array,
    elapsed: float, periods: float,
) -> tuple[int, bool, bool, int]:  # fmt: skip
    at_zero = True
    for i in range(WRENCH):
        before[i], restored[i] = gate[outliers.LAST, i], wrench[i] + taken[i]
        at_zero &= abs(wrench[i]) < 5 * gate[outliers.TYPICAL, i] + 1e-3
    verdict = outliers.screen(gate, wrench, 0, elapsed, periods)
    values = watch[liveness.VALUE] if verdict == outliers.WITHHELD else wrench
    _, dithers, dead = liveness.listen(watch, values, elapsed)
    return verdict, at_zero, dithers, dead
