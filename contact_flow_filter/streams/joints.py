"""The joint states, judged one by one."""

import math
from collections import deque

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.dynamics import Dynamics
from contact_flow_filter.settings import Settings
from contact_flow_filter.streams import faults, liveness, outliers, velocities
from contact_flow_filter.streams.differences import difference, differences
from contact_flow_filter.streams.pace import stale_after
from contact_flow_filter.streams.stamps import Timeline
from contact_flow_filter.values import Array, Fault

_LEAST = 1e-4, 0.02, 1.0  # steps of position, velocity and effort that may be outliers
_HUGE = 1e-3, 0.5, 100.0  # and that nothing real makes
_PROVEN = 1.0  # [s] of agreement in motion, after which velocities are used again
_DOUBT = 0.1  # [s] for which it may be the positions that are wrong, if the velocities had agreed
_CREEPING = 3e-4  # [rad/s] at which a joint's state cannot stay the same
_ABRUPT = 0.1  # [rad/s] the same for positions alone, which move by whole counts and stop at once
_FINE, _BAD, _ZERO = range(3)


class JointStream:
    def __init__(self, arm: Arm, settings: Settings) -> None:
        self._names, joints = arm.joint_names, arm.joint_count
        self._dynamics = Dynamics(arm, settings.gravity)
        self.has_efforts = settings.use_joint_torques
        self._cutoff = settings.observer.effort_cutoff
        self._turns = 2 * math.pi * np.linalg.norm(arm.chain.twists[:, 3:], axis=1)
        # A URDF's limit is often a placeholder, so it may only widen the range.
        rated = np.clip(3 * arm.model.effortLimit[self._dynamics.joints], 10 * self._heaviest(arm), 1e6)
        self._ranges = np.concatenate([np.full(joints, 1e6), np.full(joints, np.inf), rated])
        self._gate = outliers.gate(np.repeat(_LEAST, joints), np.repeat(_HUGE, joints))
        self._watch, self._comparison = liveness.watch(joints), velocities.comparison(joints)
        self._absent, self._ignored = np.full(joints, np.nan), np.zeros(joints)
        self._received, self._last = np.full((2, 3 * joints), np.nan)
        self._smoothed, self._differences = np.zeros(joints), differences(joints)
        self._passed = self._kept = self._zeros_ended = -math.inf
        self._proof = self._doubt = self._speed = self._fastest = 0.0
        self._differencing = self._loaded = self._stuck = False
        self.timeline, self.freshness = Timeline(), liveness.Freshness()
        self.stale_after = stale_after(0.0)
        self.samples: deque[tuple[float, Array, bool]] = deque(maxlen=512)
        """Time; positions, velocities and efforts in one row; and whether it follows a break."""
        self._broken, self._zeros = True, False
        self.resumed = -math.inf
        """When the last gap ended."""
        self.position = np.zeros(joints)
        """The newest that was believed, as the driver gave it."""
        self.dithers = False
        self.dead = 0
        """A bit for each joint whose effort is dead."""

    def add(
        self, stamp: float, position: Array, effort: Array | None, velocity: Array | None
    ) -> Fault | None:
        """The fault, if the joint states are of no use at present."""
        effort = self._ignored if not self.has_efforts else self._absent if effort is None else effort
        sample = np.concatenate((position, self._absent if velocity is None else velocity, effort))
        timeline = self.timeline
        kind, duplicate = _sort_out(sample, self._received, self._ranges)
        if kind == _ZERO and self.has_efforts and self._cannot_be_zero(position):
            if abs(stamp - timeline.stamp) > stale_after(timeline.period):
                return faults.ZERO_EFFORT
            self._zeros = True
            return self._fault(duplicate)
        if not timeline.place(stamp, duplicate):
            if timeline.stuck:
                return faults.STUCK_STAMPS
            return self._fault(duplicate) or (faults.SETTLING if timeline.adrift else None)
        if self._zeros and timeline.time - self._passed <= self.stale_after:
            self._zeros_ended = timeline.time
        self._zeros = False
        if kind == _BAD:
            return self._out_of_range(sample)
        if kind == _FINE and not self._loaded:
            self._loaded, self._passed = True, -math.inf  # any zeros before it were not the arm's
        self._take(timeline.time, sample, duplicate)
        if self._passed == timeline.time:
            self.position = position
        return self._fault(duplicate)

    @property
    def has_changed(self) -> bool:
        return liveness.has_changed(self._watch)

    @property
    def notes(self) -> list[str]:
        """What is being repaired."""
        now = self.timeline.time
        return [
            note
            for holds, note in (
                (
                    self._differencing,
                    "The joint velocities do not fit the positions, which are used instead.",
                ),
                (self.timeline.burst, "The joint states are stamped in bursts, and are spread out evenly."),
                (now - self._zeros_ended < 2.0, "A second publisher's zero efforts are ignored. Stop it."),
            )
            if holds
        ]

    def dead_fault(self) -> Fault:
        return faults.dead_efforts([name for j, name in enumerate(self._names) if self.dead >> j & 1])

    def _take(self, time: float, sample: Array, duplicate: bool) -> None:
        elapsed = time - self._passed
        if elapsed > self.stale_after:
            elapsed, self._broken, self.resumed = 0.0, True, time
        creeping, moving = (_CREEPING, velocities.MOVING) if self.has_efforts else (_ABRUPT, _ABRUPT)
        verdict, new, self.dithers, self.dead, agreement, speed = _judge(
            self._gate, self._watch, self._comparison, self._turns, sample, self._last,
            elapsed, elapsed / (self.timeline.period or 1.0), duplicate and self._speed > moving,
        )  # fmt: skip
        if new or not (self.dithers or (duplicate and self._speed > creeping)):
            self.freshness.tick(time)
            self.stale_after = stale_after(self.timeline.period, self.freshness.period)
        if verdict == outliers.WITHHELD:
            return
        self._passed, self._speed = time, self._speed if duplicate and not speed else speed
        self._stuck = agreement == velocities.POSITION_STUCK and not self._differencing
        self._weigh(agreement, elapsed, speed)
        self._broken |= verdict == outliers.JUMP or self._stuck
        self._fastest = speed if new else max(self._fastest, speed)  # since the efforts were measured
        if new or not self.dithers or self._fastest < velocities.MOVING:  # old efforts do not fit a new pose
            self._keep(time, sample)

    def _weigh(self, agreement: int, elapsed: float, speed: float) -> None:
        if agreement == velocities.DISAGREE:
            if not self._differencing:
                self._broken, self._doubt = True, _DOUBT * (self._proof > _PROVEN)
            self._differencing, self._proof = True, 0.0
        else:
            self._proof += elapsed * (agreement == velocities.AGREE)
            # At rest the two kinds of velocity are the same, whatever their lags.
            self._differencing &= self._proof < _PROVEN or speed > velocities.MOVING
        if self._doubt > 0:
            self._broken, self._doubt = True, self._doubt - elapsed

    def _keep(self, time: float, sample: Array) -> None:
        joints, period, self._kept = len(self._names), time - self._kept, time
        if self._broken:
            self._broken, self._first, self._before = False, True, sample
            self._smoothed = sample[2 * joints :]
            return
        if self._cutoff:
            smoothed, self._smoothed = self._smoothed, sample[2 * joints :].copy()
            gain = -math.expm1(-2 * math.pi * self._cutoff * period)
            sample[2 * joints :] = smoothed + (self._smoothed - smoothed) / gain
        before, self._before, first, self._first = self._before, sample, self._first, False
        if self._differencing or math.isnan(sample[joints]):
            difference(self._differences, halfway := np.empty(3 * joints), sample, before, time, period)
            time, sample = time - period / 2, halfway
        self.samples.append((time, sample, first))

    def _fault(self, duplicate: bool) -> Fault | None:
        timeline, freshness = self.timeline, self.freshness
        if timeline.pace.slow:
            return (
                faults.SETTLING
                if timeline.pace.catching_up
                else faults.slow_joints(timeline.pace.rate, False)
            )
        if freshness.slow and timeline.time - freshness.time < 3 * freshness.period:
            return faults.slow_joints(freshness.rate, True)
        if timeline.time > freshness.time and freshness.overdue(timeline.time, timeline.period):
            self._broken = True
            if not freshness.stopped(timeline.time, timeline.period):
                return faults.SETTLING
            return faults.FROZEN_JOINTS if duplicate else faults.FROZEN_EFFORTS
        if self._stuck:
            stuck = self._comparison[velocities.STUCK]
            return faults.frozen_position([name for j, name in enumerate(self._names) if stuck[j]])
        return None

    def _cannot_be_zero(self, position: Array) -> bool:
        """Only a simulator without noise gives exact zeros, and only where the joints bear no weight."""
        if self.dithers:
            return True
        joints = len(self._names)
        poses = [position, self._last[:joints]] if self._loaded else [position]
        return any(
            abs(self._dynamics.terms(pose, np.zeros(joints))[1][self._dynamics.joints]).max() > 3
            for pose in poses
        )

    def _out_of_range(self, sample: Array) -> Fault:
        position, _, effort = ~(abs(sample) < self._ranges).reshape(3, -1)
        field, bad = ("position", position) if position.any() else ("effort", effort)
        return faults.bad_values(field, [name for j, name in enumerate(self._names) if bad[j]])

    def _heaviest(self, arm: Arm) -> float:
        """The moment of the whole arm's weight at its full reach [N·m], or that of a small arm."""
        reach = np.linalg.norm(arm.chain.placements[1:, :3, 3], axis=1).sum()
        return max(float(9.81 * self._dynamics.parameters[:, 0].sum() * reach) / 2, 30.0)


@c.kernel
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


@c.kernel
def _judge(
    gate: Array, watch: Array, comparison: Array, turns: Array, sample: Array, last: Array,
    elapsed: float, periods: float, lost: bool,
) -> tuple[int, bool, bool, int, int, float]:  # fmt: skip
    """Also undoes whole turns, and gives the fastest joint's speed. A `lost` sample tells nothing new."""
    joints, speed, agreement = len(turns), 0.0, velocities.UNKNOWN
    for j in range(joints if elapsed else 0):
        if turns[j]:
            sample[j] -= turns[j] * round((sample[j] - last[j]) / turns[j])
        moved = abs(sample[j] - last[j]) / elapsed
        speed = max(speed, moved if math.isnan(sample[joints + j]) else abs(sample[joints + j]))
    verdict = outliers.WITHHELD if lost else outliers.screen(gate, sample, joints, elapsed, periods)
    passed = verdict != outliers.WITHHELD
    efforts = sample[2 * joints :] if passed else watch[liveness.VALUE]
    new, dithers, dead = liveness.listen(watch, efforts, elapsed)
    if passed:
        agreement = velocities.compare(comparison, sample, last, elapsed * (verdict != outliers.JUMP))
        for i in range(len(sample)):
            last[i] = sample[i]
    return verdict, new or not (passed or lost), dithers, dead, agreement, speed
