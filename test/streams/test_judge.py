"""The judge alone: what it repairs, what it names, and what it leaves in peace."""

from copy import deepcopy
from dataclasses import replace

import numba
import numpy as np
import pytest
from support import samples_of

from benchmarks.injection import KINDS, Case
from contact_flow_filter import Settings
from contact_flow_filter.simulation.scenarios import Scenario
from contact_flow_filter.simulation.simulator import IDEAL, Installation
from contact_flow_filter.streams import wrench
from contact_flow_filter.streams.judge import Judge
from contact_flow_filter.streams.stamps import place
from contact_flow_filter.streams.stamps import timeline as new_timeline
from contact_flow_filter.streams.state import fields_of

PUSH = Scenario(pushes=((0.2, 0.7),), length=1.0, move=1.5, ramp=0.005)
FAST = replace(IDEAL, joint_rate=500)


def case_of(installation=FAST, start=0.6, end=1.2):
    return Case(samples_of(PUSH, 1, 3, installation), start, end)


def judged(arm, case, **settings):
    """The judge; the samples that it passed; and for each joint state its fault and which channels lived."""
    judge, passed, faults, live = Judge(arm, Settings(**settings)), [], [], []
    joints, wrench, count = case.joints, case.wrench, len(case.joints.time)
    for row in np.argsort(np.r_[joints.arrival, wrench.arrival], kind="stable"):
        if row >= count:
            if judge.base:
                judge.add_wrench(judge.base, wrench.stamp[row - count], wrench.values[row - count], False)
            continue
        position, velocity, effort = joints.values[row].reshape(3, -1)
        if not (fault := judge.add_joints(joints.stamp[row], position, effort, velocity)):
            passed += map(deepcopy, judge.ready())
        faults.append(fault or judge.unsettled(True))
        live.append(judge.live)
    return judge, passed, faults, np.array(live)


def named(faults):
    return {fault.name for fault in faults if fault and not fault.passing}


def assert_like(passed, sound, tolerance, since=0.3):
    """That nearly all samples pass, and measure what they did without the fault."""
    times = [s.time for s in sound]
    errors = [
        s.measured - sound[min(np.searchsorted(times, s.time - 1e-3), len(sound) - 1)].measured
        for s in passed
        if s.time > since
    ]
    assert len(passed) > 0.9 * len(sound)
    assert np.quantile(np.abs(errors).max(axis=1), 0.98) < tolerance


@pytest.mark.parametrize(
    "installation",
    [
        *map(Installation.worn, range(12)),
        replace(IDEAL, noise=(0, 0, 0), velocity_noise=0, encoder_step=0),
        replace(IDEAL, noise=(0, 0, 0), torque_step=0.01),
        replace(IDEAL, joint_rate=200, stale=0.55, torque_step=0.024, noise=(0.3, 0.03, 0.02)),
    ],
)
def test_a_sound_arm_raises_no_fault(arm, installation):
    judge, _, faults, live = judged(arm, case_of(installation))
    assert (named(faults), judge.notes, live.all()) == (set(), [], True)
    assert sum(map(bool, faults)) < 0.02 * len(faults)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("frozen joint states", "frozen_joints"),
        ("frozen efforts", "frozen_effort"),
        ("one frozen position", "frozen_position"),
        ("frozen wrench", "frozen_wrench"),
        ("wrench zero", "frozen_wrench"),
        ("brakes", "zero_effort"),
        ("joint stamps stuck", "stuck_stamps"),
        ("wrench stamps stuck", "stuck_stamps"),
        ("slow joint states", "slow_joints"),
        ("slow wrench", "slow_wrench"),
        ("axis not finite", "bad_wrench"),
    ],
)
def test_a_stream_of_no_use_is_named_and_recovers(arm, kind, name):
    KINDS[kind](case := case_of(end=1.4))
    faults, time = np.array(judged(arm, case)[2]), case.joints.time
    assert faults[time < 1.4][-1].name == name
    assert faults[(time > 0.72) & (time < 1.4)].all()
    assert not faults[time > 1.6].any()


@pytest.mark.parametrize("start", [0.0, 0.6], ids=["from the start", "later"])
@pytest.mark.parametrize("channel", [0, 4, 7, 12])
@pytest.mark.parametrize("use_wrench", [True, False])
def test_a_dead_channel_is_dropped_if_the_base_forces_live(arm, start, channel, use_wrench):
    case = case_of(start=start, end=np.inf)
    case.hold(*((case.wrench, [channel]) if channel < 6 else (case.joints, [case.efforts[channel - 6]])))
    judge, _, faults, live = judged(arm, case, use_base_wrench=use_wrench)
    assert not live[case.joints.time > start + 0.1, channel].any()
    if channel < 6 and not use_wrench:
        assert not named(faults)
    elif use_wrench and channel >= 3:
        assert (named(faults), live[-1].sum()) == (set(), 12)
        assert ("torque.y" if channel < 6 else arm.joint_names[channel - 6]) in judge.notes[0]
    else:
        assert faults[-1].name == ("frozen_wrench" if channel < 6 else "frozen_effort")


@pytest.mark.parametrize("stream", ["wrench", "efforts"])
def test_a_sensor_that_is_dead_from_the_start_is_named(arm, stream):
    KINDS[f"frozen {stream}"](case := case_of(start=0.0, end=np.inf))
    assert all(fault.name == f"frozen_{stream.rstrip('s')}" for fault in judged(arm, case)[2][60:])


def test_an_axis_at_the_end_of_its_range_is_called_saturated(arm):
    case = case_of(start=0.0, end=np.inf)
    moments = case.wrench.values[:, 4]
    moments[:] = moments.clip(-0.6 * abs(moments[-1]), 0.6 * abs(moments[-1]))
    assert "torque.y is saturated" in judged(arm, case)[0].notes[0]


@pytest.mark.parametrize(
    "kind",
    [kind for kind in KINDS if "spike" in kind or kind.startswith(("one bad", "one zero", "tare", "second"))],
)
def test_a_lone_wrong_message_or_a_tare_leaves_no_trace(arm, kind):
    KINDS[kind](case := case_of())
    _, passed, faults, _ = judged(arm, case)
    assert not named(faults)
    assert_like(passed, judged(arm, case_of())[1], 1.5 if "tare" in kind else 1e-9)
    assert sum(sample.after_break for sample in passed) == 1


@pytest.mark.parametrize("offset", [-4321.0, -0.1, -0.012, 0.012, 0.1, 1e9])
def test_another_clock_is_paired_by_arrival(arm, offset):
    case = case_of()
    case.wrench.stamp += offset
    judge = judged(arm, case)[0]
    assert judge.base.state.clocks.offset == pytest.approx(-offset, abs=1e-4)
    assert "clock" in judge.notes[0]


def test_a_wrench_that_is_merely_late_keeps_its_stamps(arm):
    case = case_of()
    case.wrench.arrival += 0.02
    judge, passed, faults, _ = judged(arm, case)
    assert (judge.base.state.clocks.offset, named(faults)) == (0.0, set())
    assert_like(passed, judged(arm, case_of())[1], 1e-9, since=1.0)


def test_a_wrench_that_is_too_late_is_called_that(arm):
    case = case_of()
    case.wrench.arrival += 0.15
    assert judged(arm, case)[2][-1].name == "late_wrench"


@pytest.mark.parametrize("factor", [None, 0.0, -1.0, 57.3])
def test_wrong_velocities_give_way_to_positions(arm, factor):
    case = case_of(start=0.0, end=np.inf)
    case.misreport_velocities(factor)
    judge, passed, faults, _ = judged(arm, case)
    true = next(s for s in case.samples if s.time > 0.8)
    np.testing.assert_allclose(next(s for s in passed if s.time > 0.8).velocity, true.velocity, atol=0.02)
    assert not named(faults)
    assert "velocities" in judge.notes[0]


@pytest.mark.parametrize("stamps_are_true", [False, True])
def test_positions_are_differenced_by_the_clock_that_they_were_sampled_by(arm, stamps_are_true):
    rng, judge, errors = np.random.default_rng(0), Judge(arm, Settings(use_base_wrench=False)), []
    for tick in np.flatnonzero(rng.random(1500) > 0.01):
        stamp = 0.001 * (tick + 0.6 * rng.random())
        position = np.full(7, np.sin(stamp if stamps_are_true else 0.001 * tick))
        judge.add_joints(stamp, position, 1 + 0.05 * rng.normal(size=7), None)
        errors += [s.velocity[0] - np.cos(s.time) for s in judge.ready() if s.time > 0.4]
    assert len(errors) > 1000
    assert np.abs(errors).max() < 0.02  # by the other clock it would be 0.5


def test_a_vibration_that_the_sensor_barely_resolves_keeps_its_mean(arm):
    case = case_of(replace(FAST, wrench_every=8))
    sound, ringing = judged(arm, case)[1], case.wrench.time > 1.55
    growing = 5.0 * np.minimum((case.wrench.time[ringing] - 1.55) / 0.02, 1)
    case.wrench.values[ringing, 0] += growing * (np.arange(ringing.sum()) % 2 - 0.5) * 1.2
    means = [
        np.mean([s.measured[0] for s in run if 1.6 < s.time < 1.69]) for run in (sound, judged(arm, case)[1])
    ]
    assert abs(np.diff(means)) < 0.7


def test_a_jolt_that_a_slow_sensor_follows_is_not_left_out_as_outliers():
    """Its axes swing with phases of their own, so in each sample another seems to jump."""
    rng, longest = np.random.default_rng(0), 0
    for _ in range(100):
        stream, withheld = wrench.stream(), 0
        sizes, phases = rng.uniform(2, 20, 6), rng.uniform(0, 2 * np.pi, 6)
        for time in np.arange(-0.4, 0.2, 0.008):
            jolt = sizes * np.clip(time / 0.03, 0, 1) ** 2 * np.sin(75 * time + phases)
            reading = jolt + np.repeat([0.2, 0.01], 3) * rng.normal(size=6)
            withheld = 0 if believed(stream, time + 1, reading) else withheld + 1
            longest = max(longest, withheld * (time > 0.03))
    assert longest == 1


@numba.njit
def believed(stream, time, reading):
    return wrench.believe(stream[0], time, reading, False)


def test_a_message_that_comes_twice_after_a_gap_is_no_burst():
    timeline = fields_of(new_timeline())
    for k in (*range(100), 110):
        place(timeline, 0.001 * k, False)
    assert not place(timeline, 0.110, True)
    assert place(timeline, 0.111, False)
    assert (timeline.stamp, timeline.burst) == (0.111, 0.0)


@pytest.mark.parametrize("size", [2, 3, 10, 30])
@pytest.mark.parametrize("spacing", [0.0, 1e-5])
@pytest.mark.parametrize("onset", [0, 600])
def test_bursts_are_spread_out(size, spacing, onset):
    timeline, errors = fields_of(new_timeline()), []
    for k in range(3000):
        stamp = 0.001 * k if k < onset else 0.001 * (k - k % size + size - 1) + spacing * (k % size)
        errors.append(timeline.stamp - 0.001 * k if place(timeline, stamp, False) else np.inf)
    assert np.abs(errors[onset + 500 :]).max() < 0.0005
