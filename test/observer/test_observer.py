from dataclasses import replace

import numpy as np
import pytest
from support import FREE, TWO_PUSHES, fault_names, samples_of, settled

from contact_flow_filter import Fault, Settings
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.robot.channels import channels_of, contact_residual
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.robot.surface_cache import load_surface
from contact_flow_filter.simulation.scenarios import SCENARIOS
from contact_flow_filter.simulation.simulator import IDEAL, ROUGH, simulate


def observe(arm, samples, settings=None):
    observer, results = Observer(arm, settings or Settings()), []
    for sample in samples:
        results.append(observer.add_joints(sample.time, sample.position, sample.effort, sample.velocity))
        if sample.wrench is not None:
            observer.add_wrench(sample.time, sample.wrench)
    return results


@pytest.mark.parametrize("installation", [IDEAL, ROUGH])
def test_the_residual_is_the_external_load_ten_milliseconds_ago(arm, installation):
    samples = samples_of(installation=installation)
    results, errors = observe(arm, samples), []
    for before, result in list(settled(samples[:-11], results[11:]))[300::7]:
        at = channels_of(arm, Settings()), body_poses(*arm.chain, before.position)
        loads = [contact_residual(*at, arm.links[c.link][0], c.position, c.force) for c in before.contacts]
        errors.append(result.residual - sum(loads))
        np.testing.assert_allclose(result.lagged_position, before.position, atol=4e-3)
    assert np.all(np.median(np.abs(errors), axis=0) < [0.25] * 3 + [0.12] * 10)


def test_the_stated_noise_covers_the_real_one_without_being_idle(arm):
    results = observe(arm, samples_of(FREE, 3))[2500:]
    squares = [
        r.residual @ np.linalg.solve(r.noise.sensor + r.noise.model, r.residual) for r in results[::10]
    ]
    assert 4 < np.mean(squares) < 15
    assert not any(result.touched for result in results)


@pytest.mark.parametrize("start", [0, 700])
def test_it_is_ready_within_300_ms_at_rest_or_moving(arm, start):
    results = observe(arm, samples_of(FREE, 3, installation=ROUGH)[start : start + 2000])
    assert isinstance(results[0], Fault)
    assert not any(isinstance(result, Fault) or result.touched for result in results[300:])


def test_a_jolt_of_the_arm_s_own_is_no_touch(arm):
    steering, samples = np.zeros(7), []
    for sample in simulate(arm, load_surface(arm), replace(FREE, length=1.5), 1, steering=steering):
        steering[:] = 0.5 * (2.003 < sample.time < 2.4)
        samples.append(sample)
    assert not any(result.touched for result in observe(arm, samples)[300:])


def test_an_arm_that_has_moved_with_no_error_is_told_to_the_filter_as_exact(arm):
    def doubt(installation):
        first = next(r for r in observe(arm, samples_of(TWO_PUSHES, 1, 3, installation))[2200:] if r.touched)
        return np.sqrt(first.noise.model.diagonal()[6:]).max()

    assert doubt(IDEAL) < 0.04
    assert doubt(replace(IDEAL, friction=0.4)) > 0.1


def test_a_ringing_arm_keeps_its_correction_whole_during_a_touch(arm, surface):
    elastic = replace(IDEAL, stiffness=10000.0, friction=0.2)
    observer, undone = Observer(arm, Settings(use_base_wrench=False)), []
    for sample in simulate(arm, surface, SCENARIOS["bump"], 2, 0, elastic):
        if not isinstance(result := sample.give(observer), Fault) and result.touched:
            undone.append(abs(result.residual - observer.correction.residual[6:]).max())
    assert 0 < max(undone) < 0.5


def test_an_exact_arm_feels_a_push_before_the_fast_band_s_lag_is_over(arm):
    samples = samples_of()
    results = observe(arm, samples)
    assert not fault_names(results)
    touched = np.array([not isinstance(result, Fault) and result.touched for result in results])
    starts = np.flatnonzero(np.diff([bool(sample.contacts) for sample in samples], prepend=False))[::2]
    assert np.median([touched[start:].argmax() for start in starts]) < 10


def test_a_sensor_that_is_turned_and_shifted_gives_the_same_residual(arm):
    pose = {"xyz": (0.02, -0.01, -0.05), "rpy": (3.1, 0.2, 1.0)}
    quiet = replace(IDEAL, noise=(1e-6, 1e-6, 0.05))
    turned = samples_of(
        TWO_PUSHES, 1, installation=replace(quiet, sensor_xyz=pose["xyz"], sensor_rpy=pose["rpy"])
    )
    expected = observe(arm, samples_of(TWO_PUSHES, 1, installation=quiet))[2600].residual
    np.testing.assert_allclose(
        observe(arm, turned, Settings(wrench_sensor=pose))[2600].residual, expected, atol=0.03
    )
