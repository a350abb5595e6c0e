"""How soon the filter answers, and how often it works."""

import numpy as np
import pytest
from scipy.signal import lfilter

from contact_flow_filter.filter.lead import Lead, sharpened
from contact_flow_filter.filter.schedule import Schedule
from contact_flow_filter.values import Observation

MS = 0.001 * np.arange(300)


def smoothed(scene, values):
    """Observations at 1 kHz through the observer's three stages, with the noise that the scene states."""
    values = values + scene.rng.normal(size=values.shape) * np.sqrt(20 * np.diag(scene.noise.sensor))
    keep = np.exp(-0.001 / (3 / 16 * scene.noise.correlation_time))
    for _ in range(3):
        values = lfilter([1 - keep], [1, -keep], values, axis=0)
    pose = scene.position
    return [Observation(t, pose, pose, row, scene.noise, True) for t, row in zip(MS, values, strict=True)]


def leads(observations):
    return np.array([sharpened(*pair).residual for pair in zip(observations[1:], observations, strict=False)])


def test_a_step_is_followed_sooner_and_overshoots_little(scene_of):
    scene = scene_of(0)
    residual = scene.push(6, 50.0).residual
    observations = smoothed(scene, np.outer(MS >= 0, residual))
    shares = leads(observations) @ residual / (residual @ residual)
    assert observations[5].residual @ residual < 0.4 * residual @ residual
    assert shares[4] > 0.8
    assert shares.max() < 1.15


def test_noise_and_a_gliding_force_get_no_lead(scene_of):
    scene = scene_of(0)
    for sizes in (0 * MS, 1 + MS):
        observations = smoothed(scene, np.outer(sizes, scene.push(6).residual))[60:]
        np.testing.assert_array_equal(leads(observations), [o.residual for o in observations[1:]])


@pytest.mark.parametrize("seed", range(4))
def test_a_quick_push_is_reported_while_the_residual_is_still_under_the_least_force(scene_of, seed):
    scene = scene_of(seed)
    contact_filter, rise = scene.filter(), np.minimum((MS + 0.001) / 0.02, 1.0)
    observations = smoothed(scene, np.outer(rise, scene.push(4 + seed).residual))
    results = [contact_filter.step(observation) for observation in observations[5:9]]
    assert np.linalg.norm(observations[8].residual[:3]) < 2.0
    assert isinstance(results[-1], list)
    assert len(results[-1]) == 1


def requests(probability, jump_at=np.inf):
    schedule, times = Schedule(gate=10.0), []
    for time in 0.001 * np.arange(4000):
        schedule.note(time, 100.0 * (time == 0 or jump_at <= time < jump_at + 0.002), 0.0, [probability])
        if schedule.request_due:
            schedule.asked()
            times.append(time)
    return np.array(times)


def test_requests_thin_out_and_more_so_once_the_belief_is_sure():
    unsure, sure = requests(0.5), requests(0.99)
    assert np.diff(unsure[unsure < 0.25]).max() < 0.08
    assert 0.2 < np.diff(unsure).max() < 0.25
    assert len(sure) < len(unsure) / 2


def test_a_surprise_brings_a_request_at_once():
    times = requests(0.99, jump_at=3.0)
    np.testing.assert_allclose(times[times >= 3.0][:2], [3.0, 3.004], atol=0.0015)


def test_a_sensor_at_half_the_rate_makes_no_flicker(scene_of):
    scene, lead = scene_of(0), Lead()
    residual = scene.push(6, 50.0).residual
    whole = smoothed(scene, np.outer(MS >= 0, residual))
    held = [own._replace(residual=whole[k - k % 2].residual) for k, own in enumerate(whole)]
    shares = np.array([lead.add(own).residual for own in held]) @ residual / (residual @ residual)
    np.testing.assert_array_equal(shares[0::2], shares[1::2])
    assert shares[6] > 0.8
    assert shares.max() < 1.15


def test_samples_far_apart_get_no_lead(scene_of):
    scene = scene_of(0)
    before, after = smoothed(scene, np.outer(MS >= 0, scene.push(6).residual))[0:13:12]
    assert sharpened(after, before) is after
