"""A wrench sensor's messages, judged one by one."""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.streams import faults, liveness, outliers, stamps, tare
from contact_flow_filter.streams.pace import pace, rate, stale_after, tick
from contact_flow_filter.streams.state import Record, record
from contact_flow_filter.values import WRENCH, Array, Fault

_LEAST = 0.5, 0.05  # steps of force and moment that may be outliers
_HUGE = 500.0, 250.0  # and that no touch makes
_RANGE = 5e4  # [N or N·m]


def stream() -> Array:
    return record(
        timeline=stamps.timeline(),
        freshness=pace(liveness.SLOWEST),
        gate=outliers.gate(np.repeat(_LEAST, 3), np.repeat(_HUGE, 3)),
        watch=liveness.watch(WRENCH),
        tare=tare.tare(),
        received=np.full(WRENCH, math.nan),
        before=np.zeros(WRENCH),
        beside=np.zeros((2, WRENCH)),
        passed=-math.inf,
        period=0.0,
        dithers=False,
        bad=0,  # a bit for each axis that was out of range in the last message
        dead=0,  # the same for those that are dead
        tared=tare.NONE,  # whether the last wrench that passed had a new offset,
        jumped=False,  # or a step that nothing real makes
    )


@c.inner_kernel
def believe(stream: Record, stamp: float, wrench: Array, touched: bool) -> bool:
    """Whether a reading is news, and is believed. Add `tare.taken` for what it would be without any tare."""
    duplicate, square, bad, line = True, 0.0, 0, stream.timeline
    for i in range(WRENCH):
        duplicate, stream.received[i] = duplicate and wrench[i] == stream.received[i], wrench[i]
        square, bad = square + wrench[i] ** 2, bad | (not abs(wrench[i]) < _RANGE / 3) << i
    if not stamps.place(line, stamp, duplicate):
        return False
    stream.bad = 0 if square < _RANGE**2 else bad
    if stream.bad or (stream.dithers and (duplicate or square == 0)):
        return False
    # However long the gap, a step to zero across it may be a tare.
    elapsed, gate, at_zero = (
        line.time - stream.passed if stream.passed > -math.inf else 0.0,
        stream.gate,
        True,
    )
    for i in range(WRENCH):
        stream.before[i], stream.beside[0, i] = gate[outliers.LAST, i], gate[outliers.RAMP, i]
        stream.beside[1, i] = wrench[i] - stream.before[i] - gate[outliers.SUSPECT, i]
        at_zero &= abs(wrench[i]) < tare.noise_of(gate[outliers.TYPICAL, i])
    periods = min(elapsed, stale_after(stream.period)) / (stream.period if stream.period else 1.0)
    verdict = outliers.screen(gate, wrench, 0, elapsed, periods)
    values = stream.watch[liveness.VALUE] if verdict == outliers.WITHHELD else wrench
    _, stream.dithers, stream.dead = liveness.listen(stream.watch, values, elapsed)
    tick(stream.freshness, line.time)
    stream.period = max(line.period, stream.freshness.period)
    if verdict == outliers.WITHHELD:
        return False
    stream.tared, paused = tare.NONE, elapsed > stale_after(stream.period)
    if verdict != outliers.PLAIN:
        step, typical = gate[outliers.SUSPECT], gate[outliers.TYPICAL]
        stream.tared = tare.judge(stream.tare, stream.before, step, typical, stream.beside, paused, touched)
    stream.passed, stream.jumped = line.time, verdict == outliers.JUMP and not stream.tared
    tare.note(stream.tare, at_zero, touched)
    return True


@c.inner_kernel
def trouble(stream: Record) -> int:
    """What is wrong with the messages that do arrive."""
    if stamps.stuck(stream.timeline):
        return faults.STUCK
    found = liveness.trouble(stream.freshness, stream.timeline)
    return faults.BAD if stream.bad and found in (faults.OVERDUE, faults.FROZEN) else found


def fault_of(trouble: int, stream: Record, said: faults.WrenchFaults) -> Fault:
    if trouble in (faults.SLOW, faults.HELD):
        held = trouble == faults.HELD
        return said.slow(rate(stream.freshness if held else stream.timeline.pace), held)
    if trouble == faults.BAD:
        return said.bad([faults.AXES[i] for i in _axes(stream.bad)])
    return {faults.STUCK: said.stuck_stamps, faults.FROZEN: said.frozen}.get(trouble, faults.SETTLING)


def dead_fault(stream: Record, said: faults.WrenchFaults) -> Fault:
    dead = _axes(stream.dead)
    return said.dead([faults.AXES[i] for i in dead], all(liveness.clips(stream.watch, i) for i in dead))


def _axes(bits: int) -> list[int]:
    return [i for i in range(WRENCH) if bits >> i & 1]
