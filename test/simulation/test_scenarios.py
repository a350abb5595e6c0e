from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from benchmarks import worn
from contact_flow_filter import Contact, Fault
from contact_flow_filter.errors import RobotError, SettingsError
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.robot.channels import channels_of, contact_residual
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.settings import Settings
from contact_flow_filter.simulation.scenarios import FRICTION, SCENARIOS
from contact_flow_filter.simulation.simulator import IDEAL, Installation, simulate, simulate_blocks
from contact_flow_filter.simulation.trials import trials

QUIET = replace(IDEAL, noise=(0, 0, 0), velocity_noise=0, encoder_step=0)


def trials_of(arm, surface, name, count):
    return list(islice(trials(arm, surface, SCENARIOS[name], np.random.default_rng(0), np.zeros(7)), count))


def torques(arm, position, contact):
    poses, body = body_poses(*arm.chain, position), arm.links[contact.link][0]
    return contact_residual(channels_of(arm, Settings()), poses, body, contact.position, contact.force)[-7:]


@pytest.mark.parametrize("name", ["touch", "two", "bump", "creep"])
def test_contacts_are_far_out_and_push_into_the_surface(arm, surface, name):
    seen = set()
    for sample in simulate(arm, surface, SCENARIOS[name], 3, 0, replace(QUIET, joint_rate=10.0)):
        for contact in sample.contacts:
            seen.add(contact.id)
            size = np.linalg.norm(contact.force)
            assert arm.links[contact.link][0] >= 3
            assert abs(torques(arm, sample.position, contact)).max() > 0.15 * size
            assert -contact.force @ contact.normal >= size * np.cos(np.arctan(FRICTION)) - 1e-5
    assert seen == set(range(3 * len(SCENARIOS[name].pushes)))


@pytest.mark.parametrize("seed", range(4))
def test_the_arm_runs_into_a_ball_stays_and_backs_away(arm, surface, seed):
    samples = list(simulate(arm, surface, SCENARIOS["bump"], 1, seed, QUIET))
    touched = [sample for sample in samples if sample.contacts]
    first, held = touched[0], samples[4400]
    assert first.time == pytest.approx(3.0, abs=0.003)
    assert 4.5 < touched[-1].time < 5.7
    assert len(touched) == round(1000 * (touched[-1].time - first.time)) + 1
    contact = first.contacts[0]
    speed = torques(arm, first.position, contact._replace(force=contact.normal)) @ first.velocity
    assert 0.029 < speed < 0.31
    assert 10 < np.linalg.norm(held.contacts[0].force) < 65
    assert abs(held.velocity).max() < 1e-4
    free = next(simulate(arm, surface, SCENARIOS["work"], 1, 0, QUIET, pose=held.position))
    assert free.effort - held.effort == pytest.approx(torques(arm, held.position, held.contacts[0]), abs=1e-2)
    assert (held.wrench - free.wrench)[:3] == pytest.approx(held.contacts[0].force, abs=1e-2)


def test_a_guiding_hand_loads_the_sensors_with_its_moment_and_the_arm_yields(arm, surface):
    samples = list(simulate(arm, surface, SCENARIOS["guide"], 1, 0, QUIET))
    held = [sample for sample in samples if sample.contacts]
    assert {contact.kind for sample in held for contact in sample.contacts} == {"grasp"}
    assert 0.4 < np.median([np.linalg.norm(sample.contacts[0].moment) for sample in held]) < 2.2
    assert sum(torques(arm, s.position, s.contacts[0]) @ s.velocity for s in held) > 0
    observer, errors = Observer(arm, Settings()), []
    for sample, lagged in zip(samples, samples[:10] + samples, strict=False):
        result = observer.add_joints(sample.time, sample.position, sample.effort, sample.velocity)
        if sample.wrench is not None:
            observer.add_wrench(sample.time, sample.wrench)
        for hand in lagged.contacts if not isinstance(result, Fault) else ():
            poses, body = body_poses(*arm.chain, lagged.position), arm.links[hand.link][0]
            at = channels_of(arm, Settings()), poses, body, hand.position
            errors.append(result.residual - contact_residual(*at, hand.force, hand.moment))
    assert np.median(np.abs(errors), axis=0).max() < 0.1


def test_a_creeping_force_builds_slowly_on_a_still_or_creeping_arm(arm, surface):
    speeds = []
    for positions, (push,), _ in trials_of(arm, surface, "creep", 8):
        sizes = np.linalg.norm(push.forces, axis=1)
        assert 0.2 <= sizes[999] <= 5
        assert sizes[1999] == pytest.approx(2 * sizes[999])
        assert sizes.max() >= 15
        speeds.append(1000 * abs(np.diff(positions[push.start :], axis=0)).max())
    assert min(speeds) == 0
    assert 0.001 < max(speeds) <= 0.03


def test_work_is_varied_and_within_limits(arm, surface):
    positions = np.vstack([trial.positions for trial in trials_of(arm, surface, "work", 6)])
    velocities = 1000 * np.diff(positions, axis=0)
    speeds = abs(velocities).max(axis=1)
    assert np.all((arm.lower < positions) & (positions < arm.upper))
    assert 1.2 < speeds.max() <= 1.8
    assert 7 < 1000 * abs(np.diff(velocities, axis=0)).max() <= 10.01
    assert np.any((speeds[:-60] > 0.2) & (speeds[60:] < 1e-3)), "stops in 60 ms"
    assert np.mean((speeds > 0.0009) & (speeds < 0.02)) > 0.05, "creeps"
    assert np.diff(np.flatnonzero(speeds)).max() > 4000, "rests for long"
    assert np.sum(velocities[:-1] * velocities[1:] < -1e-12) > 100, "reverses"


def test_a_run_can_start_anywhere_and_in_motion(arm, surface):
    pose = np.linspace(-1, 1, 7)
    whole = list(simulate(arm, surface, SCENARIOS["free"], 1, 0, QUIET, pose=pose))
    late = next(simulate(arm, surface, SCENARIOS["free"], 1, 0, QUIET, pose=pose, skip=1.0))
    assert whole[0].position == pytest.approx(pose)
    assert late.time == 0
    assert abs(late.velocity).max() > 0.3
    assert late.effort == pytest.approx(whole[1000].effort)
    with pytest.raises(SettingsError, match="7 finite positions"):
        next(simulate(arm, surface, SCENARIOS["free"], pose=[0, 0]))


@pytest.mark.parametrize("seed", range(3))
def test_the_size_of_the_blocks_changes_nothing(arm, surface, seed):
    installation = replace(Installation.worn(seed), stale=0.3, lost=0.02, effort_smoothing=0.002, tared=True)
    large, small = (
        np.vstack(
            [
                np.column_stack([b.time, b.effort, b.wrench, b.has_wrench, b.truth.forces[:, 0]])
                for b in simulate_blocks(arm, surface, SCENARIOS["bump"], 1, seed, installation, steering)
            ]
        )
        for steering in (None, np.zeros(7))
    )
    assert np.allclose(large, small, atol=1e-6)


def test_steering_acts_within_milliseconds(arm, surface):
    steering = np.zeros(7)
    samples = simulate(
        arm, surface, replace(SCENARIOS["free"], move=0, varying=False), None, 0, QUIET, steering
    )
    assert abs(list(islice(samples, 101))[-1].velocity).max() < 1e-9
    steering[2] = 0.2
    later = list(islice(samples, 500))
    assert later[10].velocity[2] > 0.01
    assert later[-1].velocity == pytest.approx(steering, abs=1e-3)


def test_a_lever_that_the_arm_lacks_is_refused(arm, surface):
    with pytest.raises(RobotError, match="lever"):
        next(simulate(arm, surface, replace(SCENARIOS["touch"], lever=5.0, length=0.01)))


def test_the_benchmark_scores_known_answers(arm):
    def contact(x, force):
        link = list(arm.links)[4]
        return Contact(0, link, np.array([x, 0, 0]), np.array([force, 0, 0]), np.zeros(3), np.eye(3), 0.8)

    true, off = [contact(0.0, 10.0)], [contact(0.01, 12.0)]
    script = [([], Fault("zeroing", ""), 30), ([], off, 10), ([], [], 20), ([], off, 1), ([], [], 29)]
    script += [(true, [], 35), (true, off, 75), ([], off, 5), ([], [], 95)]
    pairs = [(truth, found) for truth, found, count in script for _ in range(count)]
    run = [worn.Answer((i + 0.5) * 0.0100001, *pair) for i, pair in enumerate(pairs)]
    assert list(worn.summary([worn.score(arm, run, 1)]).values()) == [
        *("1.00", "75", "75", "75", "2.00 / 0.00", "25.0", "-15", "20 / 20", "10.0"),
        *("350 / 350", "2", "10.0", "3"),
    ]
