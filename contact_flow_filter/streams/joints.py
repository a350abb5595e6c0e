"""The joint states, judged one by one. A sample is a row of positions, velocities and efforts."""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.dynamics import Dynamics
from contact_flow_filter.robot.kinematics import length_of
from contact_flow_filter.settings import Settings
from contact_flow_filter.streams import faults, liveness, outliers, stamps, velocities
from contact_flow_filter.streams.differences import difference, differences
from contact_flow_filter.streams.pace import pace, rate, stale_after, tick
from contact_flow_filter.streams.state import Record, fields_of, record
from contact_flow_filter.values import Array, Fault

DIFFERENCED, TIME, FIRST = -3, -2, -1
"""The last columns of the queue. A sample is the first if it follows a break."""
_WAITING = 512  # samples
_LEAST = 1e-4, 0.02, 1.0  # steps of position, velocity and effort that may be outliers
_HUGE = 1e-3, 0.5, 100.0  # and that nothing real makes
_PROVEN = 1.0  # [s] of agreement in motion, after which velocities are used again
_DOUBT = 0.1  # [s] for which it may be the positions that are wrong, if the velocities had agreed
_CREEPING = 3e-4  # [rad/s] at which a joint's state cannot stay the same
_ABRUPT = 0.1  # [rad/s] the same for positions alone, which move by whole counts and stop at once
_FINE, _BAD, _ZERO = range(3)
_SAMPLE, _RECEIVED, _LAST, _BEFORE, _SMOOTHED, _RANGE, _TURN = range(7)  # the rows of the table


class JointStream:
    def __init__(self, arm: Arm, settings: Settings) -> None:
        self._names, joints = arm.joint_names, arm.joint_count
        self._dynamics = Dynamics(arm, settings.gravity)
        self.has_efforts = settings.use_joint_torques
        self._table = table = np.full((_TURN + 1, 3 * joints), np.nan)
        table[_TURN, :joints] = 2 * math.pi * np.linalg.norm(arm.chain.twists[:, 3:], axis=1)
        # A URDF's limit is often a placeholder, so it may only widen the range.
        rated = np.clip(3 * arm.model.effortLimit[self._dynamics.joints], 10 * self._heaviest(arm), 1e6)
        table[_RANGE] = np.concatenate([np.full(joints, 1e6), np.full(joints, np.inf), rated])
        self._received = tuple(table[_SAMPLE].reshape(3, -1))
        self._comparison = velocities.comparison(joints)
        self.queue = np.zeros((_WAITING, 3 * joints + 3))
        """A ring of the samples that have passed."""
        self.record = _state(self.has_efforts, settings.observer.effort_cutoff)
        self.state = fields_of(self.record)
        gate = outliers.gate(np.repeat(_LEAST, joints), np.repeat(_HUGE, joints))
        self._arrays = table, gate, liveness.watch(joints), self._comparison, differences(joints), self.queue
        self.position = np.zeros(joints)
        """The newest that was believed, as the driver gave it."""

    def add(
        self, stamp: float, position: Array, effort: Array | None, velocity: Array | None
    ) -> Fault | None:
        """The fault, if the joint states are of no use at present."""
        positions, speeds, efforts = self._received
        positions[:], speeds[:] = position, math.nan if velocity is None else velocity
        efforts[:] = 0.0 if not self.has_efforts else math.nan if effort is None else effort
        unreal = self.has_efforts and not (efforts[0] or efforts.any()) and self._cannot_be_zero(position)
        trouble, believed = _add(self.record, *self._arrays, stamp, bool(unreal))
        if believed:
            self.position = position
        return self._fault(trouble) if trouble else None

    @property
    def notes(self) -> list[str]:
        """What is being repaired."""
        state, line = self.state, self.state.timeline
        zeros = line.time > -math.inf and line.time < state.zeros_ended + 2.0
        return [
            note
            for holds, note in (
                (
                    state.differencing,
                    "The joint velocities do not fit the positions, which are used instead.",
                ),
                (line.burst, "The joint states are stamped in bursts, and are spread out evenly."),
                (zeros, "A second publisher's zero efforts are ignored. Stop it."),
            )
            if holds
        ]

    def dead_fault(self) -> Fault | None:
        dead = int(self.state.dead)
        return faults.dead_efforts(self._named(dead >> np.arange(len(self._names)) & 1)) if dead else None

    def _fault(self, trouble: int) -> Fault:
        if trouble in (faults.SLOW, faults.HELD):
            held = trouble == faults.HELD
            return faults.slow_joints(rate(self.state.freshness if held else self.state.timeline.pace), held)
        if trouble == faults.POSITION_FROZEN:
            return faults.frozen_position(self._named(self._comparison[velocities.STUCK]))
        if trouble == faults.BAD:
            position, _, effort = ~(abs(self._table[_SAMPLE]) < self._table[_RANGE]).reshape(3, -1)
            field, bad = ("position", position) if position.any() else ("effort", effort)
            return faults.bad_values(field, self._named(bad))
        return faults.OF_JOINTS.get(trouble, faults.SETTLING)

    def _named(self, chosen: Array) -> list[str]:
        return [name for j, name in enumerate(self._names) if chosen[j]]

    def _cannot_be_zero(self, position: Array) -> bool:
        """Only a simulator without noise gives exact zeros, and only where the joints bear no weight."""
        if self.state.dithers:
            return True
        joints = len(self._names)
        poses = [position, self._table[_LAST, :joints]] if self.state.loaded else [position]
        return any(
            abs(self._dynamics.terms(pose, np.zeros(joints))[1][self._dynamics.joints]).max() > 3
            for pose in poses
        )

    def _heaviest(self, arm: Arm) -> float:
        """The moment of the whole arm's weight at its full reach [N·m], or that of a small arm."""
        return max(float(9.81 * self._dynamics.parameters[:, 0].sum() * length_of(arm.chain)) / 2, 30.0)


def _state(has_efforts: bool, cutoff: float) -> Array:
    return record(
        has_efforts=has_efforts,
        cutoff=float(cutoff),
        timeline=stamps.timeline(),
        freshness=pace(liveness.SLOWEST),
        stale_after=stale_after(0.0),
        oldest=0,  # of the queue
        end=0,
        interrupted=True,  # whether anything has broken off since the last sample was taken from it
        resumed=-math.inf,  # when the last gap ended
        dithers=False,
        has_changed=False,
        dead=0,  # a bit for each joint whose effort is dead
        **dict.fromkeys(("passed", "kept", "zeros_ended"), -math.inf),
        **dict.fromkeys(("proof", "doubt", "speed", "fastest"), 0.0),
        **dict.fromkeys(("differencing", "loaded", "stuck", "zeros", "first"), False),
        broken=True,
    )


@c.kernel
def _add(
    record: Array, table: Array, gate: Array, watch: Array, comparison: Array, differenced: Array,
    queue: Array, stamp: float, unreal: bool,
) -> tuple[int, bool]:  # fmt: skip
    """The trouble, and whether the sample was believed. `unreal` is whether efforts of zero must be false."""
    state = record[0]
    line, believed, found = state.timeline, False, faults.NONE
    kind, duplicate = _sort_out(table[_SAMPLE], table[_RECEIVED], table[_RANGE])
    if kind == _ZERO and unreal:
        if abs(stamp - line.stamp) > stale_after(line.period):
            return faults.ZERO, False
        state.zeros = True
    elif not stamps.place(line, stamp, duplicate):
        if stamps.stuck(line):
            return faults.STUCK, False
        found = faults.PASSING * line.adrift
    else:
        if state.zeros and line.time - state.passed <= state.stale_after:
            state.zeros_ended = line.time
        state.zeros = False
        if kind == _BAD:
            return faults.BAD, False
        if kind == _FINE and not state.loaded:
            state.loaded, state.passed = True, -math.inf  # any zeros before it were not the arm's
        if _take(state, table, gate, watch, comparison, duplicate):
            _keep(state, table, differenced, queue)
        believed = state.passed == line.time
    trouble = _trouble(state, duplicate)
    return trouble if trouble else found, believed


@c.inner_kernel
def _sort_out(sample: Array, received: Array, ranges: Array) -> tuple[int, bool]:
    """The sample's kind, and whether it repeats the last. Velocities that are not all finite become NaN."""
    joints = len(sample) // 3
    bad, zero, same, has_velocity = False, True, True, True
    for i in range(len(sample)):
        if joints <= i < 2 * joints:
            has_velocity &= abs(sample[i]) < 1e6
        else:
            bad |= not abs(sample[i]) < ranges[i]
        zero &= i < 2 * joints or sample[i] == 0
    for i in range(len(sample)):
        if joints <= i < 2 * joints and not has_velocity:
            sample[i] = math.nan
        else:
            same &= sample[i] == received[i]
        received[i] = sample[i]
    return _BAD if bad else _ZERO if zero else _FINE, same


@c.inner_kernel
def _take(state: Record, table: Array, gate: Array, watch: Array, comparison: Array, duplicate: bool) -> bool:
    """Whether the sample is to be kept."""
    line, sample, last = state.timeline, table[_SAMPLE], table[_LAST]
    elapsed = line.time - state.passed
    if elapsed > state.stale_after:
        elapsed, state.broken, state.resumed = 0.0, True, line.time
    creeping, moving = (_CREEPING, velocities.MOVING) if state.has_efforts else (_ABRUPT, _ABRUPT)
    joints, lost, verdict = len(sample) // 3, duplicate and state.speed > moving, outliers.WITHHELD
    speed = _unwind(sample, last, table[_TURN], elapsed)
    if not lost:  # or else it tells nothing new
        verdict = outliers.screen(
            gate, sample, joints, elapsed, elapsed / (line.period if line.period else 1)
        )
    passed = verdict != outliers.WITHHELD
    efforts = sample[2 * joints :] if passed else watch[liveness.VALUE]
    new, state.dithers, state.dead = liveness.listen(watch, efforts, elapsed)
    new, state.has_changed = new or not (passed or lost), liveness.has_changed(watch)
    if new or not (state.dithers or (duplicate and state.speed > creeping)):
        tick(state.freshness, line.time)
        state.stale_after = stale_after(max(line.period, state.freshness.period))
    if not passed:
        return False
    agreement = velocities.compare(comparison, sample, last, elapsed * (verdict != outliers.JUMP))
    for i in range(len(sample)):
        last[i] = sample[i]
    state.passed, state.speed = line.time, state.speed if duplicate and not speed else speed
    state.stuck = agreement == velocities.POSITION_STUCK and not state.differencing
    _weigh(state, agreement, elapsed, speed)
    state.broken |= verdict == outliers.JUMP or state.stuck
    state.fastest = speed if new else max(state.fastest, speed)  # since the efforts were measured
    return bool(new or not state.dithers or state.fastest < velocities.MOVING)  # old efforts fit no new pose


@c.inner_kernel
def _unwind(sample: Array, last: Array, turns: Array, elapsed: float) -> float:
    """Undo whole turns. Returns the fastest joint's speed."""
    joints, speed = len(sample) // 3, 0.0
    for j in range(joints if elapsed else 0):
        if turns[j]:
            sample[j] -= turns[j] * round((sample[j] - last[j]) / turns[j])
        moved = abs(sample[j] - last[j]) / elapsed
        speed = max(speed, moved if math.isnan(sample[joints + j]) else abs(sample[joints + j]))
    return speed


@c.inner_kernel
def _weigh(state: Record, agreement: int, elapsed: float, speed: float) -> None:
    if agreement == velocities.DISAGREE:
        if not state.differencing:
            state.broken, state.doubt = True, _DOUBT * (state.proof > _PROVEN)
        state.differencing, state.proof = True, 0.0
    else:
        state.proof += elapsed * (agreement == velocities.AGREE)
        # At rest the two kinds of velocity are the same, whatever their lags.
        state.differencing &= state.proof < _PROVEN or speed > velocities.MOVING
    if state.doubt > 0:
        state.broken, state.doubt = True, state.doubt - elapsed


@c.inner_kernel
def _keep(state: Record, table: Array, differenced: Array, queue: Array) -> None:
    """Queue the sample, with the driver's smoothing undone, and with velocities."""
    time, sample, joints = state.timeline.time, table[_SAMPLE], table.shape[1] // 3
    period, state.kept = time - state.kept, time
    gain = -math.expm1(-2 * math.pi * state.cutoff * period)
    for i in range(2 * joints, 3 * joints * bool(state.cutoff)):
        smoothed, table[_SMOOTHED, i] = table[_SMOOTHED, i], sample[i]
        if not state.broken:
            sample[i] = smoothed + (sample[i] - smoothed) / gain
    if not state.broken:
        row, state.end = queue[state.end % len(queue)], state.end + 1
        row[TIME], row[FIRST], state.oldest = time, state.first, max(state.oldest, state.end - len(queue))
        for i in range(len(sample)):
            row[i] = sample[i]
        row[DIFFERENCED] = state.differencing or math.isnan(sample[joints])
        if row[DIFFERENCED]:
            difference(differenced, row, sample, table[_BEFORE], time, period)
            row[TIME] -= period / 2
    state.first, state.broken = state.broken, False
    for i in range(len(sample)):
        table[_BEFORE, i] = sample[i]


@c.inner_kernel
def _trouble(state: Record, duplicate: bool) -> int:
    found = liveness.trouble(state.freshness, state.timeline)
    state.broken |= found in (faults.OVERDUE, faults.FROZEN)
    if found == faults.FROZEN and not duplicate:
        return faults.EFFORTS_FROZEN
    return found if found else faults.POSITION_FROZEN * state.stuck
