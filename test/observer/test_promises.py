"""Untouched, no contact. Touched beyond the stated sensitivity, never an empty list."""

from dataclasses import replace
from itertools import groupby, takewhile

import numpy as np
import pytest
from support import changed, estimator_with, run, samples_of, settled

from benchmarks.common import load_arm
from benchmarks.promises import tallies
from benchmarks.taps import delays
from contact_flow_filter import Contact, Fault, reference_urdf
from contact_flow_filter.observer.correction import FAINT_TOUCH
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.robot.channels import channels_of, contact_residual
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.settings import Settings
from contact_flow_filter.simulation.scenarios import SCENARIOS, Scenario
from contact_flow_filter.simulation.simulator import Installation, simulate

WORK = replace(SCENARIOS["work"], length=10.0)


def slow_driver(seed):
    """Long runs are cheap at a low rate."""
    return replace(Installation.worn(seed), joint_rate=100.0, lost=0.0)


@pytest.mark.parametrize("seed", range(8))
def test_untouched_work_gives_no_contact(arm, surface, seed):
    samples = simulate(arm, surface, WORK, 1, seed, Installation.worn(seed), skip=seed % 3)
    for tally in tallies(reference_urdf(), samples):
        assert tally.phantoms == []
        assert tally.blind < 0.6
        assert max(tally.slow) < 30  # so the other promise is not kept by promising nothing


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("scenario", ["touch", "bump", "creep"])
def test_a_touch_beyond_the_sensitivity_is_never_an_empty_list(arm, surface, scenario, seed):
    installation = slow_driver(seed) if scenario == "creep" else Installation.worn(20 + seed)
    for tally in tallies(
        reference_urdf(), simulate(arm, surface, SCENARIOS[scenario], 1, seed, installation)
    ):
        assert tally.all_clears == tally.phantoms == []
        assert tally.felt > 0.9


def test_a_collision_is_felt_while_the_arm_still_rings(arm, surface):
    """This arm rings for 0.45 s, with swings as large as the force."""
    samples = list(simulate(arm, surface, SCENARIOS["bump"], 1, 7, Installation.worn(7)))
    results = run(samples, use_base_wrench=False)
    unfelt = [
        np.linalg.norm(c.force) for s, r in settled(samples, results, 0.2) if r == [] for c in s.contacts
    ]
    assert max(unfelt, default=0) < 8


def pushed(arm, samples, size):
    """The samples, with a push of `size(time)` newtons added to the sensors."""
    channels, link = channels_of(arm, Settings()), "link_6"
    for sample in samples:
        poses, force = body_poses(*arm.chain, sample.position), size(sample.time)
        point, direction = poses[6, :3, 3] + 0.06 * poses[6, :3, 0], -poses[6, :3, 0]
        effect = contact_residual(channels, poses, 6, point, force * direction)
        yield sample._replace(
            effort=sample.effort - effect[6:],
            wrench=None if sample.wrench is None else sample.wrench + effect[:6],
            contacts=[Contact(0, link, point, force * direction, -direction, np.zeros((3, 3)), 1.0)]
            * bool(force),
        )


def test_a_held_push_outlasts_the_drift_of_an_hour(arm, surface):
    """The doubt about drift is bounded. Time is compressed: after the onset, only 1 s in 600 is given."""
    samples = simulate(arm, surface, Scenario(pushes=(), length=13.0), 1, 0, slow_driver(0))
    held = pushed(arm, samples, lambda time: 12.0 * (5 < time < 14))
    stretched = (s._replace(time=s.time + 599 * min(max(np.floor(s.time) - 6, 0), 6)) for s in held)
    for tally in tallies(reference_urdf(), stretched):
        assert tally.seconds > 3600
        assert tally.all_clears == tally.phantoms == []
        assert tally.felt > 7


@pytest.mark.parametrize("base_sensor", [True, False])
def test_a_push_that_builds_up_by_a_fifth_of_a_newton_a_second_is_felt_whole(arm, surface, base_sensor):
    samples = simulate(arm, surface, Scenario(pushes=(), length=56.0), 1, 1, slow_driver(1))
    samples = list(pushed(arm, samples, lambda time: 0.2 * max(time - 5, 0) * (time < 55)))
    results = run(samples, use_base_wrench=base_sensor)
    assert all(r for s, r in zip(samples, results, strict=True) if 45 < s.time < 55)
    # This push passes through the wrist's axes. To the joints alone, 25 N on the forearm is just the same.
    at = (
        channels_of(arm, Settings(use_base_wrench=base_sensor)),
        body_poses(*arm.chain, samples[5490].position),
    )
    found, true = (
        contact_residual(*at, arm.links[c.link][0], c.position, c.force)
        for (c,) in (results[5490], samples[5490].contacts)
    )
    assert np.linalg.norm(found - true) < 0.2 * np.linalg.norm(true)
    assert all(r == [] for s, r in zip(samples, results, strict=True) if s.time > 55.15)


def test_a_slow_push_does_not_excuse_itself_as_stiction(arm, surface):
    """Just after a start, this arm's second joint has never turned round."""
    samples = list(simulate(arm, surface, SCENARIOS["creep"], 1, 5, slow_driver(5)))
    results = run(samples, use_base_wrench=False)
    unfelt = [np.linalg.norm(c.force) for s, r in settled(samples, results) if r == [] for c in s.contacts]
    assert max(unfelt) < 8


def test_a_hand_whose_faint_stretch_was_learnt_leaves_no_phantom(arm, surface):
    """For half a second its torques are under 2 N·m, and then it pulls harder again."""
    samples = simulate(arm, surface, SCENARIOS["guide"], 1, 3001, Installation.worn(3001))
    (tally,) = tallies(reference_urdf(), samples, ["joints"])
    assert tally.phantoms == []
    assert tally.felt > 1


def test_a_force_that_turns_round_at_once_is_no_all_clear(arm, surface):
    worn = replace(Installation.worn(1), joint_rate=500.0)
    samples = list(simulate(arm, surface, Scenario(pushes=(), length=3.0), 1, 1, worn))
    samples = list(pushed(arm, samples, lambda time: np.interp(time, [3, 3.1, 4, 4.02], [0, 20, 20, -20])))
    results = run(samples, use_base_wrench=False)
    assert (
        sum(r == [] for s, r in zip(samples, results, strict=True) if s.time > 3.2) < 15
    )  # 30 ms, about zero


def test_efforts_that_lag_by_a_tenth_of_a_second_leave_no_phantom_as_the_arm_comes_to_rest():
    smoothed = replace(Installation(), joint_rate=100.0, effort_smoothing=0.1)
    samples = samples_of(Scenario(pushes=((0.5, 1.5),), length=2.5), 2, 0, smoothed)
    results = run(samples, use_base_wrench=False)
    late = settled(samples, results, 0.2)  # the efforts themselves take that long to let go
    assert not any(r for s, r in late if not s.contacts and isinstance(r, list))


def test_gear_ripple_that_is_sampled_once_in_each_cycle_is_no_touch(arm, surface):
    worn = replace(Installation.worn(7014), joint_rate=80.0, gear_error=2e-5, stiffness=30000.0)
    steering, start = np.zeros(7), [0.0, 0.8, -2.8, -1.5, 0.0, 0.5, 0.0]
    in_step = 2 * np.pi * worn.joint_rate / worn.gear_orders(7)[2]

    def samples():
        still = Scenario(pushes=(), length=4.5, move=0.0)
        for sample in simulate(arm, surface, still, 1, 0, worn, steering, pose=start):
            steering[2] = in_step * np.interp(sample.time, [0.5, 1, 3, 3.3], [0, 0.8, 0.8, 1])
            yield sample

    for tally in tallies(reference_urdf(), samples()):
        assert tally.phantoms == []
        assert tally.blind < 0.3  # while it zeroes


def test_friction_that_turns_sooner_than_its_law_is_far_from_a_touch(arm, surface):
    """A joint has stopped, sunk back by a hair, and rested. Then it creeps on backwards."""
    worn = replace(Installation.worn(8096), joint_rate=100.0, presliding=0.0007, servo_stiffness=500.0)
    times = [0.5, 1, 2, 2.5, 3, 3.5, 3.6, 4.1, 4.2, 7, 7.5]
    speeds = [0, -0.3, 0.3, 0.3, 0, 0, -0.0015, -0.0015, 0, 0, -0.005]
    observer, steering = Observer(arm, Settings(use_base_wrench=False)), np.zeros(7)
    still = Scenario(pushes=(), length=9.0, move=0.0)
    for sample in simulate(arm, surface, still, 1, 0, worn, steering, pose=[0, 0.6, 0, -0.7, 0, 1.5, 0]):
        steering[1] = np.interp(sample.time, times, speeds)
        sample.give(observer)
        assert sample.time < 6 or observer.correction.suspicion < 0.1


def test_between_clear_and_touched_it_says_that_it_does_not_know(arm, surface):
    samples = simulate(arm, surface, Scenario(pushes=(), length=14.0), 1, 1, slow_driver(1))
    samples = list(pushed(arm, samples, lambda time: max(time - 5, 0.0)))
    results = run(samples, use_base_wrench=False)[400:]
    answers = [kind for kind, _ in groupby("unsure" if r is FAINT_TOUCH else r != [] for r in results)]
    assert (answers[0], *answers[-2:]) == (False, "unsure", True)


@pytest.mark.parametrize("seed", range(3))
def test_a_long_calm_teaches_nothing_about_delays_and_swings(arm, surface, seed):
    observer = Observer(arm, Settings())
    first, at = observer.correction.estimate.covariance.diagonal().copy(), observer.layout
    run(
        simulate(arm, surface, Scenario(pushes=(), length=20.0, move=0.0), 1, seed, slow_driver(seed)),
        observer,
    )
    left = observer.correction.estimate.covariance.diagonal()
    assert np.all((left > 0.7 * first)[at.delay : at.gain])


def test_slow_reversals_teach_no_false_delay_for_the_next_jolt_to_meet(arm, surface):
    """This arm's friction changes its efforts far more than its motion does. It is jolted after 17 s."""
    observer, worn = Observer(arm, Settings()), Installation.worn(9099)
    for sample in simulate(arm, surface, SCENARIOS["work"], 1, 9099, worn, skip=1.3):
        sample.give(observer)
        assert not observer.correction.touched
        assert abs(observer.correction.estimate.mean[observer.layout.delay + 1] - worn.effort_lag) < 0.015
        if sample.time > 18:
            break


def test_a_start_on_an_arm_that_still_rings_learns_none_of_that(published):
    urdf = published["panda"]
    samples = simulate(*load_arm(urdf), SCENARIOS["work"], 1, 10038, Installation.worn(10038), skip=1.3)
    for tally in tallies(urdf, takewhile(lambda sample: sample.time < 1.5, samples)):
        assert tally.phantoms == []
        assert tally.blind < 0.3


@pytest.mark.parametrize("base_sensor", [True, False])
def test_a_wrong_model_does_not_latch_as_a_contact(base_sensor):
    """Two torque sensors jump. That looks like a touch, until the arm has moved and it has not changed."""
    samples = samples_of(SCENARIOS["free"], 8, 0, Installation(joint_rate=100.0))
    samples = changed(samples, "effort", lambda s: s.effort + np.array([0, 1.0, 0, 0.8, 0, 0, 0]), 7.3)
    estimator, touched = estimator_with(use_base_wrench=base_sensor), []
    for sample in samples:
        run([sample], estimator)
        touched.append(bool(estimator.observation and estimator.observation.touched))
    assert any(touched[730:1000])
    assert not any(touched[1200:])


@pytest.mark.parametrize("field", ["effort", "wrench", "velocity"])
@pytest.mark.parametrize("rate", [100.0, 1000.0])
def test_no_verdict_rests_on_one_sample(field, rate):
    samples = list(samples_of(SCENARIOS["free"], 2, 0, replace(Installation(), joint_rate=rate)))
    for index, size in zip(
        range(len(samples) // 5, len(samples), len(samples) // 5), (0.3, 1, 3, 30), strict=False
    ):
        samples[index] = samples[index]._replace(**{field: getattr(samples[index], field) + size})
    assert all(result == [] or isinstance(result, Fault) for result in run(samples))


def test_the_joints_alone_feel_most_short_taps_before_they_end(published):
    found = np.array(delays(published["panda"], "none", [1000], 7))
    assert len(found) >= 8
    assert np.mean(found < 0.03) > 0.75
