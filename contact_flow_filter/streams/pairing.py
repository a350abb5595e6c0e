"""A wrench sensor's stream, brought to the instants of the joint states."""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.streams import clocks, faults, liveness, tare, wrench
from contact_flow_filter.streams.pace import stale_after
from contact_flow_filter.streams.state import Record, fields_of, record
from contact_flow_filter.values import WRENCH, Array, Fault

_SILENT_SENSOR = 0.1  # [s] for which one sensor may never have changed while the other dithers
_WAITING = 2048  # readings


def sensor() -> Array:
    return record(
        stream=wrench.stream(),
        clocks=clocks.clocks(),
        first_channel=0,
        to_support=np.eye(WRENCH),  # takes a reading to its channels
        times=np.zeros(_WAITING),  # a ring of readings, on the joints' clock
        readings=np.zeros((_WAITING, WRENCH)),
        oldest=0,
        end=0,
        heard=-math.inf,  # when the last message came,
        broke=-math.inf,  # and the last break
    )


class PairedWrench:
    def __init__(
        self, said: faults.WrenchFaults, record: Array, joints: Array, shared: tuple[int, Array]
    ) -> None:
        """`shared` is a joint whose torque the sensor bears too, and the row from its channels to that."""
        self.said, self._records = said, (record, joints)
        self.state = state = fields_of(record)
        self._readings = state.readings
        self.channels = slice(int(state.first_channel), int(state.first_channel) + WRENCH)
        self.shared_joint, self._to_joint = shared[0], shared[1] @ state.to_support
        self.rough = False
        """Whether its last new offset is known only roughly."""
        self.torques: clocks.Torques | None = None
        """If the clocks are being compared."""
        self._comparing = 0

    @property
    def notes(self) -> list[str]:
        notes = [self.said.bursts] if self.state.stream.timeline.burst else []
        return notes + [self.said.other_clock(-offset) for offset in [self.state.clocks.offset] if offset]

    def add(self, stamp: float, reading: Array, touched: bool) -> Array | None:
        """If it is a tare, returns the variances which that adds to the sensor's biases."""
        state = self.state
        stamp, tared, comparing, newest = _add(*self._records, stamp, reading, touched)
        if comparing != self._comparing:
            if self.torques and comparing > self._comparing:
                self.torques.decide(state.clocks)
            else:
                self.torques = clocks.Torques() if comparing else None
            self._comparing = comparing
        if self.torques and newest >= 0:
            self.torques.add(True, stamp, self._to_joint.dot(self._readings[newest]))
        if not tared:
            return None
        self.rough = tared == tare.ROUGH
        return np.dot(state.to_support**2, tare.ROUGHNESS**2 if self.rough else state.stream.tare.doubt)

    def fault(self, trouble: int) -> Fault:
        if trouble == faults.LATE:
            return self.said.late(self.state.clocks.lead)
        named = {faults.MISSING: self.said.missing, faults.EFFORTS_FROZEN: faults.FROZEN_EFFORTS}
        return named.get(trouble) or wrench.fault_of(trouble, self.state.stream, self.said)

    def dead_fault(self) -> Fault | None:
        return wrench.dead_fault(self.state.stream, self.said) if self.state.stream.dead else None

    def spoilt(self) -> Array:
        """Which of its channels a dead axis reaches."""
        return np.array(abs(self.state.to_support) @ (self.state.stream.dead >> np.arange(WRENCH) & 1) > 0.01)


@c.kernel
def _add(
    record: Array, joint_record: Array, stamp: float, reading: Array, touched: bool
) -> tuple[float, int, int, int]:
    """Its repaired stamp; what `tare.judge` found; `comparing`; its place in the ring, or -1 if left out."""
    sensor, joints = record[0], joint_record[0]
    stream, line = sensor.stream, joints.timeline
    sensor.heard = line.time
    if not wrench.believe(stream, stamp, reading, touched):
        return stamp, tare.NONE, sensor.clocks.comparing, -1
    broken = clocks.update(sensor.clocks, line, stream.timeline) or stream.jumped or not sensor.clocks.known
    time, waiting = stream.timeline.stamp + sensor.clocks.offset + line.shift, sensor.end > sensor.oldest
    if broken or (waiting and not 0 < time - newest_time(sensor) <= stale_after(stream.period)):
        sensor.oldest, sensor.broke = sensor.end, line.time
    place, sensor.end = sensor.end % _WAITING, sensor.end + 1
    sensor.times[place], sensor.oldest = time, max(sensor.oldest, sensor.end - _WAITING)
    for i in range(WRENCH):
        sensor.readings[place, i] = reading[i] + stream.tare.taken[i]
    joints.interrupted |= broken
    return stream.timeline.stamp, stream.tared, sensor.clocks.comparing, place


@c.inner_kernel
def newest_time(sensor: Record) -> float:
    return float(sensor.times[(sensor.end - 1) % _WAITING]) if sensor.end > sensor.oldest else -math.inf


@c.inner_kernel
def interpolate(sensor: Record, time: float, measured: Array) -> bool:
    """Fill its channels for a time that is not beyond the newest. Returns whether one was that early."""
    while sensor.end - sensor.oldest > 1 and sensor.times[(sensor.oldest + 1) % _WAITING] <= time:
        sensor.oldest += 1
    before, after = sensor.oldest % _WAITING, min(sensor.oldest + 1, sensor.end - 1) % _WAITING
    start, end = sensor.times[before], sensor.times[after]
    share = (time - start) / (end - start) if end > start else 0.0
    for i in range(WRENCH):
        total = 0.0
        for k in range(WRENCH):
            first = sensor.readings[before, k]
            total += sensor.to_support[i, k] * (first + share * (sensor.readings[after, k] - first))
        measured[sensor.first_channel + i] = total
    return bool(time >= start)


@c.inner_kernel
def trouble(sensor: Record, joints: Record, started: float, patience: float) -> int:
    """`started` is when the first joint state came."""
    stream, time = sensor.stream, joints.timeline.time
    if time - sensor.heard > patience and time - started > patience:
        # After a gap in the joint states, the wrench gets its time to come too.
        return faults.MISSING if time - joints.resumed > patience else faults.PASSING
    found = wrench.trouble(stream)
    if found:
        return found
    if sensor.clocks.lead - sensor.clocks.offset > patience - 0.01:
        return faults.LATE
    if time - started > _SILENT_SENSOR and joints.has_efforts and joints.dithers != stream.dithers:
        if joints.dithers and not liveness.has_changed(stream.watch) and stream.period:
            return faults.FROZEN
        if stream.dithers and not joints.has_changed:
            return faults.EFFORTS_FROZEN
    return faults.NONE
