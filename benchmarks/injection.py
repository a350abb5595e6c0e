"""Faults of sensors and drivers, put into a simulated run at random, and what the estimator makes of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from contact_flow_filter.estimator import ContactEstimator
from contact_flow_filter.observer.correction import FAINT_TOUCH
from contact_flow_filter.observer.unseen import UNSEEN_CHANGE
from contact_flow_filter.simulation.simulator import Sample
from contact_flow_filter.values import Array, Fault

FAINT = 5.0
"""[N] A lighter push need not be felt."""


@dataclass
class Stream:
    """A row for each message. The joints' values are positions, velocities and efforts."""

    time: Array
    """When it was measured."""
    stamp: Array
    arrival: Array
    values: Array

    @classmethod
    def of(cls, time: Sequence[float], values: Sequence[Array], latency: float) -> "Stream":
        return cls(np.array(time), np.array(time), np.array(time) + latency, np.array(values))

    def keep(self, rows: Array) -> None:
        self.time, self.stamp, self.arrival, self.values = (field[rows] for field in vars(self).values())


class Case:
    """A run, and the time from `start` to `end` in which a fault acts."""

    def __init__(self, samples: Sequence[Sample], start: float, end: float, seed: int = 0) -> None:
        self.samples, self.start, self.end, self.rng = samples, start, end, np.random.default_rng(seed)
        self.count = len(samples[0].position)
        unknown = np.full(self.count, np.nan)
        rows = [np.r_[s.position, unknown if s.velocity is None else s.velocity, s.effort] for s in samples]
        self.joints = Stream.of([s.time for s in samples], rows, 0.0)
        sensed = [s for s in samples if s.wrench is not None]
        self.wrench = Stream.of([s.time for s in sensed], [s.wrench for s in sensed], 1e-6)
        self.positions, self.velocities, self.efforts = np.arange(3 * self.count).reshape(3, -1)

    def rows(self, stream: Stream) -> Array:
        return np.flatnonzero((stream.time >= self.start) & (stream.time < self.end))

    def between(self, least: float, most: float) -> float:
        return float(least * (most / least) ** self.rng.random())

    def signed(self, least: float, most: float) -> float:
        return float(self.rng.choice([-1, 1])) * self.between(least, most)

    def one(self, columns: Array | int) -> Array:
        return self.rng.choice(columns, 1)

    def hold(self, stream: Stream, columns: Array, every: float = np.inf) -> None:
        rows = self.rows(stream)
        turns = (stream.time[rows] - self.start) // every
        stream.values[np.ix_(rows, columns)] = stream.values[np.ix_(rows[turns.searchsorted(turns)], columns)]

    def set(self, stream: Stream, columns: Array, values: Array | float) -> None:
        stream.values[np.ix_(self.rows(stream), columns)] = values

    def clip(self, stream: Stream, columns: Array) -> None:
        values = stream.values[np.ix_(self.rows(stream), columns)]
        limit = np.maximum(abs(values).max(0) * self.rng.uniform(0.5, 0.95), abs(values[0]))
        self.set(stream, columns, values.clip(-limit, limit))

    def spike(self, stream: Stream, columns: Array, size: float | None) -> None:
        """In one message; without a size, the values are zero."""
        row = self.rows(stream)[0]
        stream.values[row, columns] = 0.0 if size is None else stream.values[row, columns] + size
        self.end = self.start

    def misstamp(self, stream: Stream) -> None:
        stream.stamp[self.rows(stream)[0]] += self.rng.choice([-1.79e9, self.signed(0.005, 1000)])
        self.end = self.start

    def set_clock(self, *streams: Stream) -> None:
        """For good."""
        step, self.end = self.signed(0.01, 1000), self.start
        for stream in streams:
            stream.stamp[stream.time >= self.start] += step

    def stop_clock(self, stream: Stream) -> None:
        rows = self.rows(stream)
        stream.stamp[rows] = stream.stamp[rows[0]] * self.rng.integers(2)

    def bunch(self, *streams: Stream) -> None:
        span = self.between(0.002, 0.03)
        for stream in streams:
            rows = self.rows(stream)
            turns = (stream.time[rows] - self.start) // span
            last, place = (
                turns.searchsorted(turns, "right") - 1,
                np.arange(len(rows)) - turns.searchsorted(turns),
            )
            stream.arrival[rows] = stream.arrival[rows[last]] + 1e-5 * place
            stream.stamp[rows] = stream.arrival[rows]

    def lose(self, stream: Stream, share: float) -> None:
        rows = self.rows(stream)
        stream.keep(np.delete(np.arange(len(stream.time)), rows[self.rng.random(len(rows)) < share]))

    def slow_down(self, stream: Stream) -> None:
        rows = self.rows(stream)
        turns = (stream.time[rows] - self.start) // self.between(0.03, 0.3)
        stream.keep(np.delete(np.arange(len(stream.time)), rows[1:][np.diff(turns) == 0]))

    def publish_zeros(self) -> None:
        joints, count = self.joints, len(self.joints.time)
        extra = self.rows(joints)[:: round(self.between(1, 100))]
        joints.keep(np.r_[:count, extra])
        joints.values[count:, self.efforts] = 0.0
        joints.values[count:, : 2 * self.count] *= self.rng.integers(2)
        joints.stamp[count:] += 3e-4
        joints.arrival[count:] += 3e-4

    def tare(self, undone: bool) -> None:
        wrench, self.end = self.wrench, self.end if undone else np.inf
        rows = self.rows(wrench)
        wrench.values[rows] -= wrench.values[rows[0] - 1]
        self.end = self.end if undone else self.start

    def misreport_velocities(self, factor: float | None) -> None:
        """Without a factor, they are the positions."""
        values = self.joints.values[self.rows(self.joints)]
        wrong = values[:, self.positions] if factor is None else factor * values[:, self.velocities]
        self.set(self.joints, self.velocities, wrong)


_AXES = np.arange(6)
KINDS: dict[str, Callable[[Case], None]] = {
    "frozen joint states": lambda c: c.hold(c.joints, np.arange(3 * c.count)),
    "frozen efforts": lambda c: c.hold(c.joints, c.efforts),
    "one frozen effort": lambda c: c.hold(c.joints, c.one(c.efforts)),
    "one frozen position": lambda c: c.hold(c.joints, c.one(c.positions)),
    "frozen velocities": lambda c: c.hold(c.joints, c.velocities),
    "frozen wrench": lambda c: c.hold(c.wrench, _AXES),
    "one frozen axis": lambda c: c.hold(c.wrench, c.one(6)),
    "held joint states": lambda c: c.hold(c.joints, np.arange(3 * c.count), c.between(0.02, 0.3)),
    "held wrench": lambda c: c.hold(c.wrench, _AXES, c.between(0.02, 0.3)),
    "saturated axis": lambda c: c.clip(c.wrench, c.one(6)),
    "saturated effort": lambda c: c.clip(c.joints, c.one(c.efforts)),
    "brakes": lambda c: c.set(c.joints, c.efforts, 0.0),
    "one effort zero": lambda c: c.set(c.joints, c.one(c.efforts), 0.0),
    "wrench zero": lambda c: c.set(c.wrench, _AXES, 0.0),
    "one axis zero": lambda c: c.set(c.wrench, c.one(6), 0.0),
    "joint value not finite": lambda c: c.set(c.joints, c.one(3 * c.count), c.rng.choice([np.nan, np.inf])),
    "axis not finite": lambda c: c.set(c.wrench, c.one(6), c.rng.choice([np.nan, 1e30])),
    "position spike": lambda c: c.spike(c.joints, c.one(c.positions), c.signed(1e-4, 100)),
    "velocity spike": lambda c: c.spike(c.joints, c.one(c.velocities), c.signed(0.01, 1e5)),
    "effort spike": lambda c: c.spike(c.joints, c.one(c.efforts), c.signed(0.5, 1e5)),
    "wrench spike": lambda c: c.spike(c.wrench, c.one(6), c.signed(0.5, 1e5)),
    "one zero joint state": lambda c: c.spike(c.joints, np.arange(3 * c.count), None),
    "one zero wrench": lambda c: c.spike(c.wrench, _AXES, None),
    "one bad joint stamp": lambda c: c.misstamp(c.joints),
    "one bad wrench stamp": lambda c: c.misstamp(c.wrench),
    "both clocks set": lambda c: c.set_clock(c.joints, c.wrench),
    "joints' clock set": lambda c: c.set_clock(c.joints),
    "wrench's clock set": lambda c: c.set_clock(c.wrench),
    "joint stamps stuck": lambda c: c.stop_clock(c.joints),
    "wrench stamps stuck": lambda c: c.stop_clock(c.wrench),
    "both in bursts": lambda c: c.bunch(c.joints, c.wrench),
    "joint states in bursts": lambda c: c.bunch(c.joints),
    "wrench in bursts": lambda c: c.bunch(c.wrench),
    "joint states lost": lambda c: c.lose(c.joints, c.rng.choice([0.35, 1.0])),
    "wrenches lost": lambda c: c.lose(c.wrench, c.rng.choice([0.35, 1.0])),
    "slow joint states": lambda c: c.slow_down(c.joints),
    "slow wrench": lambda c: c.slow_down(c.wrench),
    "second publisher": lambda c: c.publish_zeros(),
    "tare": lambda c: c.tare(False),
    "tare that is undone": lambda c: c.tare(True),
    "velocities are positions": lambda c: c.misreport_velocities(None),
    "velocities scaled": lambda c: c.misreport_velocities(c.rng.choice([0.0, -1.0, 0.5, 57.3])),
}


class Outcome(NamedTuple):
    """The longest stretch of each wrong answer [s]."""

    phantom: float
    unfelt: float
    miscounted: float
    recovery: float
    """From the fault's end to the last blind sample; infinite if the run ends blind."""
    blind: float
    """Share of the samples since the fault began."""
    faults: set[Fault]
    notes: set[str]

    @property
    def wrong(self) -> float:
        return max(self.phantom, self.unfelt, self.miscounted)


class Answers(NamedTuple):
    time: Array
    count: Array
    """Of contacts; -1 while blind."""
    hesitant: Array
    """Whether it is blind only since something may touch the arm. Under a push, that is no sensor's fault."""
    faults: set[Fault]
    notes: set[str]


def play(case: Case, estimator: ContactEstimator) -> Answers:
    """Give it the messages in the order of their arrival."""
    joints, wrench, count = case.joints, case.wrench, len(case.joints.time)
    times, answers, hesitant, faults, notes = [], [], [], set(), set()
    for row in np.argsort(np.r_[joints.arrival, wrench.arrival], kind="stable").tolist():
        if row >= count:
            estimator.add_wrench(wrench.stamp[row - count], wrench.values[row - count])
            continue
        position, velocity, effort = joints.values[row].reshape(3, -1)
        result = estimator.add_joints(joints.stamp[row], position, effort, velocity)
        times.append(joints.time[row])
        answers.append(-1 if isinstance(result, Fault) else len(result))
        hesitant.append(result is FAINT_TOUCH or result is UNSEEN_CHANGE)
        if isinstance(result, Fault) and not result.passing:
            faults.add(result)
        if len(times) % 50 == 0:
            notes.update(estimator.notes)
    return Answers(np.array(times), np.array(answers), np.array(hesitant), faults, notes)


def outcome_of(case: Case, answers: Answers, sound: Answers | None = None) -> Outcome:
    """Where the `sound` answers, to the run without the fault, are wrong too, it is not to blame."""
    time, answer, hesitant, faults, notes = answers
    rows = np.searchsorted([s.time for s in case.samples], time)
    true = np.array([len(s.contacts) for s in case.samples])[rows]
    firm = np.array([sum(np.linalg.norm(c.force) > FAINT for c in s.contacts) for s in case.samples])[rows]
    since = time >= case.start
    blind = time[since & (answer < 0)]
    pushed = time - np.maximum.accumulate(np.where(true > 0, time, -np.inf)) < 0.1
    ended = time[since & (answer < 0) & ~(hesitant & pushed)]

    def wrongs(count: Array) -> Array:
        miscounted = (true > 0) & (count > 0) & ((count < firm) | (count > true))
        return np.array([(true == 0) & (count > 0), (firm > 0) & (count == 0), miscounted])

    blamed = wrongs(answer) & since
    if sound:
        blamed &= ~wrongs(sound.count[rows]).any(axis=0)
    phantom, unfelt, miscounted = (_longest(time, wrong) for wrong in blamed)
    return Outcome(
        phantom,
        unfelt,
        miscounted,
        np.inf if answer[-1] < 0 else max(ended.max(initial=-np.inf) - case.end, 0.0),
        len(blind) / since.sum(),
        faults,
        notes,
    )


def _longest(time: Array, wrong: Array) -> float:
    """Each answer stands until the next, or for 40 ms."""
    lasts = np.diff(time, append=time[-1]).clip(0, 0.04)
    return float(np.bincount(np.cumsum(~wrong), lasts * wrong).max())
