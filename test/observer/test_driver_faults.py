"""What real drivers and real arms do, through the whole estimator."""

import re
from dataclasses import replace

import numpy as np
import pytest
from support import (
    FREE,
    TWO_PUSHES,
    assert_tracks,
    changed,
    edited_urdf,
    errors_cm,
    estimator_with,
    fault_names,
    first_moves,
    missed,
    phantoms,
    run,
    samples_of,
)

from contact_flow_filter import ContactFlowError, Fault, Payload
from contact_flow_filter.simulation.scenarios import Scenario
from contact_flow_filter.simulation.simulator import IDEAL, ROUGH, WORN


def heavier(link, factor):
    pattern = rf'(name="{link}".*?<mass value=")([\d.]+)'
    return lambda text: re.sub(pattern, lambda m: f"{m[1]}{factor * float(m[2])}", text, count=1, flags=re.S)


@pytest.mark.parametrize("velocity", [None, np.full(7, np.nan)])
def test_without_velocities(velocity):
    samples = changed(samples_of(), "velocity", lambda s: velocity)
    assert_tracks(samples, run(samples), 0.3, 0.6)


@pytest.mark.parametrize("field", ["effort", "position", "wrench"])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_a_value_that_is_not_finite_blinds_and_then_recovers(field, value):
    spoil = lambda s: np.where(np.arange(len(getattr(s, field))) == 2, value, getattr(s, field))  # noqa: E731
    samples = changed(samples_of(), field, spoil, 2.0, 2.2)
    results = run(samples)
    assert all(isinstance(result, Fault) for result in results[2050:2200])
    assert fault_names(results) == {f"bad_{field}"}
    assert field == "wrench" or "joint_3" in results[2100].message
    assert_tracks(samples[2300:], results[2300:])


@pytest.mark.parametrize("start", [0, 3400], ids=["upright", "bent"])
@pytest.mark.parametrize("tared", [False, True])
@pytest.mark.parametrize(("field", "setting"), [("effort", "effort_sign"), ("wrench", "wrench_sensor.sign")])
def test_a_reversed_sign_names_its_setting(field, setting, tared, start):
    samples = samples_of(FREE, 4)[start + 300 * bool(start) :]
    zero = samples[0].wrench * tared
    samples = changed(
        changed(samples, "wrench", lambda s: s.wrench - zero), field, lambda s: -getattr(s, field)
    )
    results = run(samples)
    assert phantoms(samples, results) == 0
    assert any(setting in result.message for result in results if isinstance(result, Fault))
    assert not fault_names(run(samples, **{setting: -1}))


@pytest.mark.parametrize("start", [0, 3700], ids=["upright", "bent"])
def test_effort_without_gravity(start):
    weightless = samples_of(FREE, 4, installation=replace(IDEAL, gravity=(0, 0, 0)))[start:]
    results = run(weightless, use_base_wrench=False)
    assert phantoms(weightless, results) == 0
    assert "no_gravity" in fault_names(results)


def test_lost_repeated_and_late_samples():
    rng, samples = np.random.default_rng(0), []
    for sample in samples_of():
        if rng.random() > 0.35:
            samples += [sample._replace(wrench=sample.wrench if rng.random() > 0.35 else None)] * (
                1 + (rng.random() < 0.03)
            )
        if len(samples) > 2 and rng.random() < 0.02:
            samples[-1], samples[-2] = samples[-2], samples[-1]
    results = run(samples)
    assert_tracks(samples, results, 0.3, 0.8)
    assert not fault_names(results)


def test_stamps_that_stand_still_are_a_fault():
    assert run(changed(samples_of()[:1000], "time", lambda s: 0.5, 0.5))[-1].name == "stuck_stamps"


@pytest.mark.parametrize("tared", [False, True])
def test_offsets_and_a_tared_sensor(tared):
    zero = samples_of()[0].wrench * tared
    samples = changed(
        changed(samples_of(), "wrench", lambda s: s.wrench - zero), "effort", lambda s: s.effort + 0.5
    )
    assert_tracks(samples, run(samples))


def test_a_slow_wrench():
    samples = samples_of(installation=replace(IDEAL, wrench_every=8))
    assert_tracks(samples, run(samples), 0.3, 0.8)


def test_a_wrench_on_another_clock():
    estimator, samples = estimator_with(), samples_of()
    add_wrench = estimator.add_wrench
    estimator.add_wrench = lambda time, wrench: add_wrench(time + 4321.0, wrench)
    assert_tracks(samples, run(samples, estimator), 0.3, 0.8)


def test_a_slow_driver_that_smooths_its_efforts():
    samples, smoothed = [], samples_of()[0].effort
    for sample in samples_of()[::10]:
        smoothed = smoothed + (1 - np.exp(-2 * np.pi * 0.1)) * (sample.effort - smoothed)
        samples.append(sample._replace(effort=smoothed, velocity=None))
    assert_tracks(samples, run(samples, observer__bandwidth=80, observer__effort_cutoff=10), 0.6, 2.5)


@pytest.mark.parametrize("wrench", [True, False])
@pytest.mark.parametrize("start", [0, 3700], ids=["upright", "bent"])
def test_a_link_that_is_ten_times_too_heavy(tmp_path, start, wrench):
    samples = samples_of(FREE, 4)[start:]
    results = run(samples, urdf=edited_urdf(tmp_path, heavier("link_4", 10)), use_base_wrench=wrench)
    assert phantoms(samples, results) == 0
    assert fault_names(results) & {"model_mismatch", "wrench_mismatch"}


def test_a_urdf_without_inertias(tmp_path):
    with pytest.raises(ContactFlowError, match=r"mismatch.*inertial"):
        estimator_with(
            edited_urdf(tmp_path, lambda text: re.sub("<inertial>.*?</inertial>", "", text, flags=re.S))
        )


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """The arm with 1 kg more at its tip than the URDF has."""
    return edited_urdf(tmp_path_factory.mktemp("loaded"), heavier("link_7", 1.265331 / 0.265331))


def test_a_gripper_that_the_urdf_lacks_is_learnt(loaded):
    samples, estimator = samples_of(urdf=loaded), estimator_with()
    run(first_moves(loaded), estimator)
    assert_tracks(samples, run(samples, estimator), 0.3, 0.8)


@pytest.mark.parametrize("declared", [True, False])
def test_a_payload_that_is_picked_up_is_a_force_unless_declared(loaded, declared):
    estimator = estimator_with()
    run(samples_of(FREE, 4)[:3990], estimator)
    if declared:
        estimator.carry(Payload(mass=1.0, com=(0, 0, 0.014)))
    results = run(samples_of(FREE, 4, urdf=loaded)[3990:], estimator)
    if declared:
        assert all(result == [] for result in results[100:])
    else:
        assert np.median(
            [sum(c.force[2] for c in r) for r in results[40:140] if isinstance(r, list)]
        ) == pytest.approx(-9.8, abs=2.0)


def test_drift_makes_no_phantom_and_swallows_no_push():
    held = Scenario(pushes=((5.0, 65.0),), length=67.0, forces=(10.0, 10.0))
    samples = changed(
        samples_of(held, 1)[::5], "wrench", lambda s: s.wrench + np.array([4, 0, 0, 0, 0, 0]) * s.time / 300
    )
    results = run(samples)
    assert phantoms(samples, results) == missed(samples, results) == 0
    (contact,) = results[66_900 // 5]
    assert np.linalg.norm(contact.force) == pytest.approx(10, abs=1)


@pytest.mark.parametrize("when", [700, 1700, 2100], ids=["moving", "at rest", "touched"])
def test_a_tare_in_mid_run(when):
    zero = samples_of()[when].wrench
    samples = changed(samples_of(), "wrench", lambda s: s.wrench - zero, when / 1000 - 1e-6)
    results = run(samples)
    assert results[when + 20].name == "bias_step"
    assert phantoms(samples, results) == missed(samples, results) == 0
    assert np.median(errors_cm(samples[3600:], results[3600:], 1)) < 0.2


def paused_tare(start, undone):
    """At 100 Hz, the wrench pauses for 0.3 s, in which the sensor is tared or loses its tare."""
    samples = samples_of(TWO_PUSHES, 3, 3, replace(IDEAL, joint_rate=100))
    when, zero = start + 0.1, samples[round(100 * start) + (-50 if undone else 10)].wrench
    span = (start - 0.495, when) if undone else (when, np.inf)
    samples = changed(samples, "wrench", lambda s: s.wrench - zero, *span)
    return changed(samples, "wrench", lambda s: None, start, start + 0.3)


@pytest.mark.parametrize(
    ("start", "undone"),
    [(4.2, False), (6.0, False), (6.7, False), (4.2, True), (5.25, True), (6.0, True), (6.7, True)],
)
def test_a_tare_while_the_wrench_pauses(start, undone):
    """The arm is pushed from 5.4 to 6.9 s, moves on, and is pushed again from 9 s."""
    samples = paused_tare(start, undone)
    results = run(samples)
    assert phantoms(samples, results) == missed(samples, results) == 0
    assert all(isinstance(result, list) for result in results[850:])
    assert np.median(errors_cm(samples[850:], results[850:], 1)) < 0.5


def test_with_no_joint_torques_such_a_tare_asks_for_a_zero():
    samples, estimator = paused_tare(6.0, False), estimator_with(use_joint_torques=False)
    results = run(samples[:720], estimator)
    assert {result.name for result in results[640:]} == {"doubtful_zero"}
    estimator.zero()
    assert run(samples[720:800], estimator)[-1] == []


@pytest.mark.parametrize("every", [2, 8])
def test_letting_go_of_a_sensor_that_was_tared_in_this_pose_is_no_tare(every):
    taps = Scenario(pushes=((0.8, 1.2), (1.6, 2.0), (2.4, 2.8)), length=3.3, ramp=0.01, forces=(20.0, 30.0))
    samples = samples_of(taps, 1, installation=replace(IDEAL, wrench_every=every))[2200:]
    zero = np.mean([s.wrench for s in samples[:400] if s.wrench is not None], axis=0)
    samples = changed(samples, "wrench", lambda s: None if s.wrench is None else s.wrench - zero)
    results = run(samples)
    assert not any(isinstance(result, Fault) and result.name == "bias_step" for result in results)
    assert phantoms(samples, results) == missed(samples, results) == 0


def test_a_joint_that_wraps():
    assert len({s.position[0] > 0.1 for s in samples_of()}) == 2
    samples = changed(samples_of(), "position", lambda s: (s.position - 0.1) % (2 * np.pi) + 0.1)
    assert_tracks(samples, run(samples))


def test_a_bag_that_loops():
    samples = samples_of()[:2600] + samples_of()
    results = run(samples)
    assert results[2600].name == "settling"
    assert_tracks(samples[2600:], results[2600:])


@pytest.mark.parametrize("stream", ["joints", "wrench"])
def test_a_stream_that_stops_and_returns(stream):
    samples = changed(samples_of(), "wrench", lambda s: None, 2.0, 4.4)
    if stream == "joints":
        samples = [s for s in samples if s.wrench is not None]
    results = run(samples)
    assert stream == "joints" or all(result.name == "no_wrench" for result in results[2050:4400])
    assert phantoms(samples, results) == missed(samples, results) == 0
    assert np.median(errors_cm(samples[-2500:], results[-2500:], 1)) < 0.2


def test_a_push_that_outlasts_a_gap_never_seems_to_end():
    samples = changed(samples_of(), "wrench", lambda s: None, 2.0, 2.9)
    assert [] not in run(samples)[1900:3290]


@pytest.mark.parametrize("end", [5.5, 15.0])
def test_the_end_of_a_push_too_faint_to_feel_is_no_touch(end):
    samples = samples_of(Scenario(pushes=(), length=14.0), 1, 0)
    faint = lambda s: s.effort + np.eye(7)[1] * 0.5 * min((s.time - 3) / 1.5, 1)  # noqa: E731
    results = run(changed(samples, "effort", faint, 3.0, end), use_base_wrench=False)
    assert all(result == [] for result in results[300:])


@pytest.mark.parametrize("gravity", [(9.81, 0.0, 0.0), (0.0, 0.0, 9.81)], ids=["wall", "ceiling"])
def test_other_mountings(gravity):
    samples = samples_of(installation=replace(IDEAL, gravity=gravity))
    assert_tracks(samples, run(samples, gravity=gravity))


@pytest.mark.parametrize(
    ("installation", "one", "two"), [(ROUGH, 0.3, 0.8), (WORN, 1.5, 4.0)], ids=["rough", "worn"]
)
def test_an_arm_that_misses_its_urdf(installation, one, two):
    samples = samples_of(replace(TWO_PUSHES, ramp=0.05), 3, installation=installation)
    assert_tracks(samples, run(samples), one, two)
